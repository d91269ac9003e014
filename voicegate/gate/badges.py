"""This module limits how many unknown badges a door answers and logs."""

from collections.abc import Callable

from voicegate.audio.units import Seconds
from voicegate.errors import Fault

MOST_UNKNOWN = 10
SECONDS_PER_UNKNOWN: Seconds = 10
"""A door answers ten unknown badges in a row, and then one this often. Both were chosen above honest mistakes."""
TOO_MANY_UNKNOWN = Fault("badge_guessing", "Many unknown badges were shown; someone may be guessing a number.")


class UnknownBadgeLimit:
    """This token bucket keeps a flood of unknown badges out of the log. A member's badge is never held up by it."""

    def __init__(self, clock: Callable[[], Seconds]) -> None:
        self._clock = clock
        self._full_at: Seconds = 0.0

    @property
    def wait(self) -> Seconds:
        """The time until another unknown badge is answered."""
        return max(self._full_at - self._clock() - (MOST_UNKNOWN - 1) * SECONDS_PER_UNKNOWN, 0.0)

    def spend(self) -> None:
        self._full_at = max(self._full_at, self._clock()) + SECONDS_PER_UNKNOWN
