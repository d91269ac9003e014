"""The clock that measures waits and ages, and the system's time zone."""

import time
from typing import NamedTuple, Self


def steady_time() -> float:
    """Never steps, and goes on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def follow_time_zone() -> None:
    """Takes up a change of the system's time zone. Call it before working with local time.

    The C library otherwise keeps the zone that the process started with. This costs one `stat` of /etc/localtime.
    """
    time.tzset()


class Moment(NamedTuple):
    """One instant by both clocks."""

    wall: float
    steady: float

    @classmethod
    def now(cls) -> Self:
        return cls(time.time(), steady_time())
