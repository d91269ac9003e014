"""This module keeps the newest time on record, which shows when a board without a clock battery boots in the past."""

import time

from voicegate.errors import Fault
from voicegate.store.database import Database

SLACK = 60.0
"""The seconds by which a clock may be behind before that is a fault. It was chosen to be more than ordinary drift."""
TICK = 0.001
"""The least step between the times of two changes, in seconds."""


def newest_time(database: Database) -> float:
    return float(database.query("SELECT total(value) FROM meta WHERE key = 'newest'")[0][0])


def note_time(database: Database, when: float) -> None:
    """Makes `when` the newest time on record, unless a later one is already."""
    if when > newest_time(database):
        database.set_setting("newest", repr(when))


def stamp_after(previous: float) -> float:
    """Returns the time for a change: now, or just after the previous change if the clock is behind that."""
    return max(time.time(), previous + TICK)


def trust_clock(database: Database) -> None:
    """Resets the newest time on record to now. That is the remedy for a clock that once ran ahead."""
    database.set_setting("newest", repr(time.time()))


def clock_fault(database: Database) -> Fault | None:
    """Returns a fault if the clock is behind the newest time on record."""
    if time.time() >= (newest := newest_time(database)) - SLACK:
        return None
    return Fault(
        "clock_behind",
        f"The clock is behind the newest record, {time.ctime(newest)}, so members with dates or hours stay out; "
        "run `timedatectl set-ntp true`, or `voicegate trust-clock` if it is the record that is wrong.",
    )
