"""The clock that measures waits and ages."""

import time
from typing import NamedTuple, Self


def steady_time() -> float:
    """Never steps, and goes on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Moment(NamedTuple):
    """One instant by both clocks."""

    wall: float
    steady: float

    @classmethod
    def now(cls) -> Self:
        return cls(time.time(), steady_time())
