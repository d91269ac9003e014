"""The entry point, and the one place where an error becomes a line and an exit code."""

import contextlib
import logging
import os
import sys

import typer

from voicegate.cli.app import app
from voicegate.errors import VoicegateError


def _exit_code() -> int:
    try:
        return int(app(prog_name="voicegate", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except typer.TyperException as error:
        message = f"{getattr(error, 'format_message', error.__str__)()} See --help."
    except VoicegateError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename or 'System error'}: {error.strerror}; check the path, permissions and free space."
    print("voicegate:", " ".join(message.splitlines()), file=sys.stderr)
    return 2


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # more threads only spin on products this small
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("voicegate").setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = _exit_code()
    if "sounddevice" in sys.modules:  # its exit handler hangs if the sound server is frozen
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(code)
    sys.exit(code)
