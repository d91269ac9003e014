"""This is the program's entry point, and the one place where an error becomes a line of text and an exit code."""

import contextlib
import logging
import os
import sys

import click

from voicegate.cli.app import EXIT_INTERRUPTED, app
from voicegate.errors import VoicegateError


def _run_command() -> int:
    try:
        return int(app.main(prog_name="voicegate", standalone_mode=False) or 0)
    except (KeyboardInterrupt, click.Abort):
        return EXIT_INTERRUPTED
    except click.ClickException as error:
        message = f"{error.format_message()} See --help."
    except VoicegateError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename or 'System error'}: {error.strerror}; check the path, permissions and free space."
    print("voicegate:", " ".join(message.splitlines()), file=sys.stderr)
    return 2


def main() -> None:
    """Sets up the process, runs the command that `sys.argv` names, and exits with its code."""
    # The matrices are so small that more threads would only burn CPU. This must be set before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("voicegate").setLevel(logging.INFO)
    # A name that the terminal's encoding cannot show is escaped, and does not end the command.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = _run_command()
    if "sounddevice" in sys.modules:
        # The exit handler of sounddevice hangs if the sound server is frozen, so exit handlers are skipped.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(code)
    sys.exit(code)
