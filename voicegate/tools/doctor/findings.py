"""What a check can find. It returns a line if all is well, and raises `VoicegateError` if the gate cannot work."""

from collections.abc import Callable, Generator
from typing import Literal

from msgspec import Struct

from voicegate.errors import VoicegateError


class Notice(VoicegateError):
    """Worth knowing, but the gate works."""


class Finding(Struct, frozen=True):
    mark: Literal["ok", "note", "FAIL", ""]
    """Empty for a listing, or for what the owner should do now."""
    title: str
    text: str


def check(title: str, test: Callable[[], str]) -> Generator[Finding, None, bool]:
    """Yields the one finding, and returns whether the checks that rest on it can go on."""
    try:
        finding = Finding("ok", title, test())
    except Notice as caution:
        finding = Finding("note", title, str(caution))
    except VoicegateError as error:
        finding = Finding("FAIL", title, str(error))
    except OSError as error:
        finding = Finding("FAIL", title, f"{error.filename}: {error.strerror}; check its owner and mode, or use sudo.")
    yield finding
    return finding.mark != "FAIL"
