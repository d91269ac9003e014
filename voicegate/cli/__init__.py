"""This package is the command line. A command parses its arguments, calls the library and prints the result.

`app.py` lists the commands, and the other modules hold them by topic. A command's docstring is its --help text.
"""
