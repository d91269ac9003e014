"""The newest time on record. A board without a clock battery can boot in the past, and this shows it."""

import time

from voicegate.errors import Fault
from voicegate.store.database import Database

SLACK = 60.0
TICK = 0.001


def newest_time(database: Database) -> float:
    return float(database.query("SELECT total(value) FROM meta WHERE key = 'newest'")[0][0])


def note_time(database: Database, when: float) -> None:
    if when > newest_time(database):
        database.set_setting("newest", repr(when))


def stamp_after(previous: float) -> float:
    """The time of a change. It follows the change before it, whatever the clock says."""
    return max(time.time(), previous + TICK)


def trust_clock(database: Database) -> None:
    """For a clock that once ran ahead, and is right now."""
    database.set_setting("newest", repr(time.time()))


def clock_fault(database: Database) -> Fault | None:
    if time.time() >= (newest := newest_time(database)) - SLACK:
        return None
    return Fault(
        "clock_behind",
        f"The clock is behind the newest record, {time.ctime(newest)}, so members with dates or hours stay out; "
        "run `timedatectl set-ntp true`, or `voicegate trust-clock` if it is the record that is wrong.",
    )
