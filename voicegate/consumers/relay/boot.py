"""Has a Raspberry Pi's firmware put the relay's pin at its idle level, long before Linux starts."""

import re
from pathlib import Path

from voicegate.consumers.relay.wiring import HEADER_POSITIONS, Wiring

_HEADING = "# voicegate: keeps the relay open during boot\n[all]\n"
_BLOCK = re.compile(_HEADING.replace("[", r"\[").replace("\n", r"\r?\n") + r"((?:gpio=.*\n)*?)# voicegate: end\r?\n?")
_SETTING = re.compile(r"gpio=(\d+)=.*(p[ud])")


def boot_file(root: Path = Path("/")) -> Path | None:
    """None on any other board. Where both exist, the second only points to the first."""
    return next(
        (path for path in (root / "boot/firmware/config.txt", root / "boot/config.txt") if path.is_file()), None
    )


def _idle_line(wiring: Wiring) -> str:
    return f"gpio={wiring.pin}=op,{'dl,pd' if wiring.active_high else 'dh,pu'}\n"


def with_idle_level(text: bytes, wiring: Wiring | None) -> bytes:
    """The file with voicegate's lines last, where they win. A pin used before keeps its pull, since a relay may still
    be on it, but is no longer driven, since something else may be. A line for a pin off the header is dropped.
    """
    before = text.decode("latin-1")
    pulls = {int(pin): pull for block in _BLOCK.findall(before) for pin, pull in _SETTING.findall(block)}
    lines = {pin: f"gpio={pin}=ip,{pull}\n" for pin, pull in pulls.items() if pin in HEADER_POSITIONS}
    if wiring and wiring.is_on_pi:
        lines[wiring.pin] = _idle_line(wiring)
    rest = _BLOCK.sub("", before)
    if not lines:
        return rest.encode("latin-1")
    ending = "\n" if rest and not rest.endswith("\n") else ""
    return f"{rest}{ending}{_HEADING}{''.join(lines.values())}# voicegate: end\n".encode("latin-1")


def is_idle_at_boot(wiring: Wiring, file: Path) -> bool:
    return any(_idle_line(wiring).strip() in block.split() for block in _BLOCK.findall(file.read_text("latin-1")))


def boot_problem(wiring: Wiring, file: Path | None) -> str | None:
    """What the owner must do about the time before the lock starts."""
    if file is None or not wiring.is_on_pi:
        rail = "ground" if wiring.active_high else "3.3 V, and power the module from that same 3.3 V"
        return f"Nothing holds the relay open while this board boots; fit 4.7 kΩ between its IN and {rail}."
    if is_idle_at_boot(wiring, file):
        return None
    return f"{file} does not hold the relay open during boot; run `sudo voicegate service install`."
