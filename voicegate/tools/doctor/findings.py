"""This module defines what a check can find.

A check is a function without arguments. It returns a line of text if all is well, raises `Notice` if there is something
that the owner should know, and raises any other `VoicegateError` if the gate cannot work.
"""

from collections.abc import Callable, Generator
from typing import Literal

from msgspec import Struct

from voicegate.errors import VoicegateError


class Notice(VoicegateError):
    """A check raises this for something that the owner should know, but that does not stop the gate from working."""


class Finding(Struct, frozen=True):
    """A finding is one line of doctor's output. `doctor --json` prints its fields under these names."""

    mark: Literal["ok", "note", "FAIL", ""]
    """The mark is empty on a line that only lists a device, or tells the owner what to do now."""
    title: str
    text: str


def check(title: str, test: Callable[[], str]) -> Generator[Finding, None, bool]:
    """Runs one check and yields its finding. Returns False if it failed, so that checks that need it are skipped."""
    try:
        finding = Finding("ok", title, test())
    except Notice as notice:
        finding = Finding("note", title, str(notice))
    except VoicegateError as error:
        finding = Finding("FAIL", title, str(error))
    except OSError as error:
        finding = Finding("FAIL", title, f"{error.filename}: {error.strerror}; check its owner and mode, or use sudo.")
    yield finding
    return finding.mark != "FAIL"
