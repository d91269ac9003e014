"""This module edits a Raspberry Pi's config.txt, so that the firmware idles the relay's pin before Linux starts."""

import re
from pathlib import Path

from voicegate.consumers.relay.wiring import HEADER_POSITIONS, Wiring

_HEADING = "# voicegate: keeps the relay open during boot\n[all]\n"
_BLOCK = re.compile(_HEADING.replace("[", r"\[").replace("\n", r"\r?\n") + r"((?:gpio=.*\n)*?)# voicegate: end\r?\n?")
"""This matches the lines that voicegate has added, with either kind of line ending, and captures the `gpio=` lines."""
_PIN_AND_PULL = re.compile(r"gpio=(\d+)=.*(p[ud])")


def boot_file(root: Path = Path("/")) -> Path | None:
    """Returns the path of a Raspberry Pi's config.txt, or None on another board.

    The one in /boot/firmware comes first, because where both exist, the one in /boot only says that the file has moved.
    """
    return next(
        (path for path in (root / "boot/firmware/config.txt", root / "boot/config.txt") if path.is_file()), None
    )


def _idle_line(wiring: Wiring) -> str:
    """Returns the line that makes the pin an output (op), driven low or high (dl, dh) and pulled the same way."""
    return f"gpio={wiring.pin}=op,{'dl,pd' if wiring.active_high else 'dh,pu'}\n"


def with_idle_level(text: bytes, wiring: Wiring | None) -> bytes:
    """Returns config.txt with voicegate's lines at the end, where they override the others.

    A pin that was used before keeps its pull, because a relay may still be wired to it. It is no longer driven, because
    something else may be wired to it now. The line of a pin that is not on the header is dropped.
    """
    before = text.decode("latin-1")
    pulls = {int(pin): pull for block in _BLOCK.findall(before) for pin, pull in _PIN_AND_PULL.findall(block)}
    lines = {pin: f"gpio={pin}=ip,{pull}\n" for pin, pull in pulls.items() if pin in HEADER_POSITIONS}
    if wiring and wiring.is_on_pi:
        lines[wiring.pin] = _idle_line(wiring)
    rest = _BLOCK.sub("", before)
    if not lines:
        return rest.encode("latin-1")
    ending = "\n" if rest and not rest.endswith("\n") else ""
    return f"{rest}{ending}{_HEADING}{''.join(lines.values())}# voicegate: end\n".encode("latin-1")


def is_idle_at_boot(wiring: Wiring, file: Path) -> bool:
    """Whether voicegate's lines in config.txt drive this pin to its idle level."""
    return any(_idle_line(wiring).strip() in block.split() for block in _BLOCK.findall(file.read_text("latin-1")))


def boot_problem(wiring: Wiring, file: Path | None) -> str | None:
    """Returns what the owner must do to keep the relay open during boot, or None if config.txt sees to it."""
    if file is None or not wiring.is_on_pi:
        rail = "ground" if wiring.active_high else "3.3 V, and power the module from that same 3.3 V"
        return f"Nothing holds the relay open while this board boots; fit 4.7 kΩ between its IN and {rail}."
    if is_idle_at_boot(wiring, file):
        return None
    return f"{file} does not hold the relay open during boot; run `sudo voicegate service install`."
