"""Lets `python -m voicegate` run the command."""

from voicegate.cli.main import main

main()
