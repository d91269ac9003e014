"""run."""

from pathlib import Path
from typing import Annotated

import typer

from voicegate.cli.common import config_of
from voicegate.daemon.main import run_gate
from voicegate.protocol.events import Mode
from voicegate.system.config_file import load_settings


def run(
    context: typer.Context,
    input_path: Annotated[
        Path | None,
        typer.Option("--input", metavar="FILE", help="Read this, not the microphone. - is 16 kHz mono s16le on stdin."),
    ] = None,
    realtime: Annotated[bool, typer.Option("--realtime", help="Read the input at the speed of speech.")] = False,
    default_mode: Annotated[Mode, typer.Option(help="The mode if the config names none.")] = "listen",
) -> None:
    """Run the gate."""
    path = config_of(context)
    run_gate(lambda: load_settings(path, default_mode), input_path, realtime)
