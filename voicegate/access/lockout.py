"""Slows down guessing. Each claimed name has its own count, and attempts without a claim share one."""

from collections.abc import Callable, Mapping

from voicegate.access.names import name_key
from voicegate.audio.units import Seconds

FREE_FAILURES = 5
FIRST_WAIT: Seconds = 30
LONGEST_WAIT: Seconds = 15 * 60
FORGOTTEN_AFTER: Seconds = 24 * 3600


def wait_after(failures: int) -> Seconds:
    return 0 if failures < FREE_FAILURES else min(FIRST_WAIT * 2.0 ** min(failures - FREE_FAILURES, 10), LONGEST_WAIT)


def lockout_key(claim: str | None) -> str:
    return name_key(claim) if claim else ""


class Lockout:
    """Counts in memory by a clock that never steps, so neither a full disk nor a new date lifts or extends a wait."""

    def __init__(self, clock: Callable[[], Seconds]) -> None:
        self._clock = clock
        self._counts: dict[str, tuple[int, Seconds]] = {}

    def follow(self, stored: Mapping[str, tuple[int, Seconds]]) -> None:
        """Takes each key's failures and the age of the last. A count that is no longer stored has been cleared."""
        self._counts = {
            key: self._counts.get(key, (failures, self._clock() - age)) for key, (failures, age) in stored.items()
        }

    def failures(self, claim: str | None) -> int:
        return self._counts.get(lockout_key(claim), (0, 0.0))[0]

    def wait_for(self, claim: str | None) -> Seconds:
        failures, last = self._counts.get(lockout_key(claim), (0, 0.0))
        return max(last + wait_after(failures) - self._clock(), 0.0) if failures else 0.0

    def count(self, claim: str | None, accepted: bool) -> None:
        key = lockout_key(claim)
        failures, last = self._counts.pop(key, (0, 0.0))
        if not accepted:
            self._counts[key] = (1 + failures * (self._clock() - last < FORGOTTEN_AFTER), self._clock())
