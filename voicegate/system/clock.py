"""This module provides the clock that measures waits and ages, and follows the system's time zone."""

import time
from typing import NamedTuple, Self


def steady_time() -> float:
    """Returns the seconds since boot. This clock never steps, and unlike `time.monotonic` it counts time in suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def follow_time_zone() -> None:
    """Takes up a change of the system's time zone. Call it before working with local time.

    The C library otherwise keeps the zone that the process started with. This costs one `stat` of /etc/localtime.
    """
    time.tzset()


class Moment(NamedTuple):
    """A moment is one instant, as read from both the wall clock and `steady_time`."""

    wall: float
    steady: float

    @classmethod
    def now(cls) -> Self:
        return cls(time.time(), steady_time())
