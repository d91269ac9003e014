"""This module reads a door's lockouts and allowances from its store, as they stand now."""

from voicegate.audio.units import Seconds
from voicegate.decision.allowances import AllowanceState
from voicegate.decision.lockout import wait_after
from voicegate.store import lockouts
from voicegate.store.database import Database
from voicegate.store.members import Members


def stored_allowances(database: Database) -> AllowanceState:
    """The door's allowances as they stand now."""
    saved, age, clearing = lockouts.allowances(database, AllowanceState)
    # A gate may save once more before it sees that the owner has cleared them.
    return saved.after(age) if saved and saved.clearing == clearing else AllowanceState(clearing=clearing)


def lockout_waits(members: Members) -> dict[str | None, Seconds]:
    """The wait that is left for each claimed name. None stands for attempts without a claim, and for the whole door."""
    left = {key: wait_after(failures) - age for key, (failures, age) in lockouts.stored(members.database).items()}
    waits: dict[str | None, Seconds] = {None: max(left.pop("", 0.0), stored_allowances(members.database).wait)}
    waits |= {member.name: wait for key, wait in left.items() if (member := members.find(key))}
    return {name: wait for name, wait in waits.items() if wait > 0}
