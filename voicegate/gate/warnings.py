"""The lasting faults with which a door still admits members, and which its owner should be alerted of.

They are read from the store alone, so they show even when a building's sync process has died.
"""

import time

from voicegate.audio.units import Seconds
from voicegate.errors import Fault
from voicegate.gate.door import StoredDoor
from voicegate.store import doors, unheard
from voicegate.store.clock import clock_fault
from voicegate.store.database import Database
from voicegate.store.members import Members

OUT_OF_TOUCH_AFTER: Seconds = 15 * 60
"""Three times as long as a leader takes to record that a door is in step, and longer than a reboot."""
UNHEARD_FOR: Seconds = 60
"""A door that is in touch confirms a change within seconds."""
NO_LOW_END = (
    "Voices here have no low end, as through many doorbells, so the gate cannot tell them from a phone's loudspeaker. "
    "Use challenge mode, or enrol through a microphone that passes bass."
)


def lasting_warnings(door: StoredDoor, running_since: float) -> list[Fault]:
    """Everything that is wrong at this door, but does not shut it."""
    members = door.members()
    faults = [clock_warning(members), door.model_fault(), *leader_faults(members.database, running_since)]
    return list(filter(None, faults))


def clock_warning(members: Members) -> Fault | None:
    """A clock that is behind matters only if someone has dates or hours."""
    behind = clock_fault(members.database)
    return behind if behind and any(member.permit.is_limited for member in members.all()) else None


def leader_faults(database: Database, leading_since: float) -> list[Fault]:
    """A door is not blamed for the time before `leading_since`, when the leader itself may have been off."""
    if doors.role(database) != "leader":
        return []
    now, faults = time.time(), []
    missed = {each.door for each in unheard.pending(database) if now > max(each.since, leading_since) + UNHEARD_FOR}
    for door in doors.followers(database):
        is_silent = now > max(door.synced or door.changed, leading_since) + OUT_OF_TOUCH_AFTER
        if door.state != "revoked" and door.public_key and (is_silent or door.name in missed):
            effect = "still admits someone who is shut out" if door.name in missed else "would not hear of a removal"
            detail = f"The door {door.name} is out of touch, and {effect}; see `voicegate building status`."
            faults.append(Fault("door_out_of_touch", detail))
    if database.setting(doors.RIVAL):
        faults.append(Fault("two_leaders", "Another box leads this building too; see `voicegate building status`."))
    return faults
