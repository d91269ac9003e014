"""Checks that the doors of a building are in step."""

from collections.abc import Iterator

from voicegate.building.building import Building, DoorStatus
from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.system.settings import Settings
from voicegate.tools.doctor.findings import Finding


def examine_building(settings: Settings) -> Iterator[Finding]:
    """A door on its own has nothing to show."""
    try:
        with Gate(settings) as gate:
            doors = Building(gate).doors()
    except VoicegateError as error:
        yield Finding("FAIL", "building", str(error))
    else:
        yield from (_finding(door) for door in doors if door.state != "single")


def _finding(door: DoorStatus) -> Finding:
    text = f"{door.name}: {door.summary}" + (f". {door.problem}" if door.problem else "")
    if door.still_admits:
        return Finding("FAIL", "building", f"{text.removesuffix('.')}. {door.still_admits}")
    if door.here and door.state == "revoked":
        return Finding("FAIL", "building", text)
    return Finding("note" if door.problem or door.state in ("stale", "unconfirmed") else "ok", "building", text)
