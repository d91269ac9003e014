"""This module sums up whether a box and its building are working, for `voicegate status` and for monitoring.

Unlike `doctor`, it only asks the running services, so it is quick and disturbs nobody at the door.
"""

import time
from collections.abc import Iterator
from functools import partial

from voicegate.building.building import Building, DoorStatus
from voicegate.building.health import current_health
from voicegate.building.logs import without_control_characters
from voicegate.building.messages import Health
from voicegate.errors import VoicegateError
from voicegate.gate.backup_files import dated_backups, require_folder
from voicegate.gate.gate import Gate
from voicegate.gate.log import readable_time
from voicegate.gate.warnings import clock_warning
from voicegate.system.settings import Settings, StoreSettings
from voicegate.tools.doctor.findings import Finding, Notice, check

_BACKUP_OVERDUE_DAYS = 2
"""The timer runs daily, so this allows for one run that was missed."""
_REMEDIES = {
    "lock": "`voicegate lock` is not following the gate, so the door stays shut; see `journalctl -u voicegate-lock`.",
    "reader": "no badge is read; plug the reader in, or see `journalctl -u voicegate-reader`.",
}


def box_status(settings: Settings) -> Iterator[Finding]:
    """Yields a finding for each gate, lock and reader, for each door of the building, and for the backups."""
    for name in (settings.gate.name, *settings.gates):
        own = settings.for_gate(name)
        health = current_health(own)
        yield from _findings_of_gate(name, health, is_further=name in settings.gates)
        if health.loudspeaker == "absent" and (own.loudspeaker.command or own.loudspeaker.device):
            yield Finding("FAIL", "loudspeaker", f"{name}: codes are not spoken; the gate's journal says why.")
        if health.state == "down" and (own.lock.pin is not None or own.lock.command):
            yield Finding("note", "lock", f"{name}: it cannot be seen while the gate is down, and stays shut.")
    try:
        with Gate(settings) as gate:
            doors, behind = Building(gate).doors(), clock_warning(gate.store)
    except VoicegateError as error:
        yield Finding("FAIL", "store", str(error))
    else:
        yield from [Finding("FAIL", "clock", str(behind))] if behind else []
        for door in doors:
            yield from _findings_of_door(door)
    if settings.store.backups:
        yield from check("backups", partial(_check_backups, settings.store))


def _findings_of_gate(name: str, health: Health, is_further: bool = False) -> Iterator[Finding]:
    unit, doctor = (f"voicegate@{name}", f"doctor --gate {name}") if is_further else ("voicegate", "doctor")
    if health.state in ("down", "stopped"):
        yield Finding("FAIL", "gate", f"{name}: no gate answers, so nobody gets in; see `journalctl -u {unit}` there.")
        return
    if health.fault:
        yield Finding(
            "FAIL", "gate", f"{name}: {without_control_characters(health.fault)}; run `voicegate {doctor}` there."
        )
    else:
        text = f"{name}: {health.state} in {health.mode} mode, {health.members} enrolled"
        yield Finding("ok" if health.members else "note", "gate", without_control_characters(text))
    for part, presence in {"lock": health.lock, "reader": health.reader}.items():
        if presence == "present":
            yield Finding("ok", part, f"{name}: running")
        elif presence == "absent":
            yield Finding("FAIL", part, f"{name}: {_REMEDIES[part]}")


def _findings_of_door(door: DoorStatus) -> Iterator[Finding]:
    if door.state == "single" or (door.state == "revoked" and not door.here):
        return
    problems = [each for each in (door.problem, door.still_admits) if each]
    has_failed = problems or door.state == "stale"
    text = " ".join([f"{door.name}: {door.summary}" + "." * bool(problems), *problems])
    yield Finding("FAIL" if has_failed else "ok" if door.state in ("leader", "in_step") else "note", "sync", text)
    if door.health:
        yield from _findings_of_gate(door.name, door.health)


def _check_backups(store: StoreSettings) -> str:
    assert store.backups
    require_folder(store.backups)
    made = [path.stat().st_mtime for path in dated_backups(store.backups)]
    # Until the first backup, the time counts from when the folder was made.
    if time.time() - max(made, default=store.backups.stat().st_mtime) > _BACKUP_OVERDUE_DAYS * 86_400:
        raise VoicegateError(
            f"{store.backups} has no backup from the last {_BACKUP_OVERDUE_DAYS} days; "
            "see `journalctl -u voicegate-backup`."
        )
    if not made:
        raise Notice(f"{store.backups} has no backup yet.")
    return f"{len(made)} in {store.backups}, the newest from {readable_time(max(made))}"
