"""This module works out when a network stream's audio was captured, and which of it cannot be trusted to be fresh.

A stream's own timestamps have no fixed origin. So the audio that arrives with the least delay is taken to be fresh, and
all other audio is dated from that. A delay that never changes cannot be seen in this way.
"""

import math

from voicegate.audio.units import Seconds
from voicegate.daemon.sources import OLDEST_AUDIO, Gap

# These limits were chosen, not measured on real doorbells.
_MOST_LEAD: Seconds = 0.5
"""Audio may run this far ahead of the clock, since cameras send several frames at once."""
_MOST_JUMP: Seconds = 0.3
"""Timestamps may stray this far from the count of samples, since many cameras stamp a frame when they send it."""
_DRIFT = 0.002
"""A camera's clock may run this much faster or slower than the gate's."""
_SETTLE: Seconds = 0.5
"""After a burst, or a new connection, audio is trusted once it has kept pace for this long."""


class StreamClock:
    """A stream clock follows one connection."""

    def __init__(self) -> None:
        self._position: Seconds = 0.0
        """How much audio the stream has run through, with what it lost."""
        self._origin = math.inf
        """When the stream's first sample was captured, by `steady_time`."""
        self._skew: Seconds | None = None
        """How far the timestamps are ahead of the position."""
        self._trusted_from = math.inf
        self.late_since: Seconds | None = None
        """When the audio began to be too late, if it still is."""

    def date(self, seconds: Seconds, timestamp: Seconds | None, arrival: Seconds) -> Seconds | Gap:
        """Takes the next frame's length, and returns when its end was captured, or why it must be dropped."""
        jump = self._jump(timestamp, seconds)
        self._position += seconds + max(jump, 0)
        lateness = arrival - self._position - self._origin
        if lateness < -_MOST_LEAD:
            self._origin, self._trusted_from, lateness = arrival - self._position, arrival + _SETTLE, 0.0
        else:
            self._origin += math.copysign(min(_DRIFT * seconds, abs(lateness)), lateness)
        self.late_since = (self.late_since or arrival) if lateness > OLDEST_AUDIO else None
        if jump < 0:  # what follows was sent before, until the timestamps have caught up
            self._trusted_from = max(self._trusted_from, arrival + min(-jump, 10 * OLDEST_AUDIO))
        if jump:
            return Gap("the stream lost some audio" if jump > 0 else "the stream repeated itself")
        if self.late_since:
            return Gap("the stream's audio came late")
        if arrival < self._trusted_from:
            return Gap("the stream's audio came in a burst, or had been sent before")
        return arrival - max(lateness, 0)

    def _jump(self, timestamp: Seconds | None, seconds: Seconds) -> Seconds:
        """Returns how far the timestamps have leapt forwards or back, or 0 if they keep step with the samples."""
        if timestamp is None:
            return 0.0
        skew = timestamp - self._position
        jump = 0.0 if self._skew is None else skew - self._skew
        if self._skew is not None and abs(jump) <= _MOST_JUMP:
            self._skew += math.copysign(min(_DRIFT * seconds, abs(jump)), jump)
            return 0.0
        self._skew = skew - max(jump, 0)
        return jump
