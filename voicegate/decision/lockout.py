"""The lockout slows down guessing, yet lets a member with a clear voice in.

Each claimed name has its own count of failures, and attempts without a claim share one.

After too many failures each wait earns one try's worth of the false accept rate. Tries during the wait draw small
parts of that in advance, so they need stronger evidence, and the first try after it gets what is left. The door's
allowances apply on top of all the counts, and it is they that bound what a guesser can do in a day.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from voicegate.audio.units import Seconds
from voicegate.decision.allowances import MOST_TRIES, AllowanceState, Charge, CodeAllowance, VoiceAllowance
from voicegate.protocol.names import claim_key

# These values were chosen, not measured: a member's few bad tries should cost nothing, and persistence should cost
# much. docs/challenge.md states them.
FREE_FAILURES = 5
FIRST_WAIT: Seconds = 30
LONGEST_WAIT: Seconds = 15 * 60
FORGOTTEN_AFTER: Seconds = 24 * 3600


def wait_after(failures: int) -> Seconds:
    """Returns the wait that follows so many failures. It doubles with each failure past the free ones."""
    return 0 if failures < FREE_FAILURES else min(FIRST_WAIT * 2.0 ** min(failures - FREE_FAILURES, 10), LONGEST_WAIT)


def share_during_wait(number: int) -> float:
    """Returns the part of a try that the nth voice during a wait may draw in advance.

    The series was chosen to converge: however many voices come, the parts add up to less than 0.79 of a try.
    """
    return 0.3 / math.pow(number, 1.5)


class _FailureCount(NamedTuple):
    """This is the state of the lockout for one claim."""

    failures: int = 0
    last: Seconds = 0.0
    """The time of the last failure."""
    advances: int = 0
    """How many voices have failed during the wait that the last failure began."""


class Lockout:
    """A lockout holds one door's failure counts and its two allowances.

    It counts in memory by a clock that never steps, so neither a full disk nor a new date lifts or extends a wait.
    """

    def __init__(self, clock: Callable[[], Seconds]) -> None:
        self._clock = clock
        self._counts: dict[str, _FailureCount] = {}
        self.tries, self.codes = VoiceAllowance(clock), CodeAllowance(clock)
        self._clearing: str | None = None

    def follow_spent(self, stored: AllowanceState) -> None:
        """Takes up the stored allowances at the start, and again whenever the owner has cleared them."""
        if stored.clearing != self._clearing:
            now, self._clearing = self._clock(), stored.clearing
            self.tries = VoiceAllowance(self._clock, stored.tries_left, now)
            self.codes = CodeAllowance(self._clock, (Charge(now - age, chance) for age, chance in stored.codes))

    def spent(self) -> AllowanceState:
        """Returns the state of the allowances, to be stored."""
        now = self._clock()
        codes = tuple((now - each.drawn, each.chance) for each in self.codes.charges)
        return AllowanceState(self.tries.left, codes, self._clearing or "")

    def follow(self, stored: Mapping[str, tuple[int, Seconds]]) -> None:
        """Takes up the stored failures of each claim, with the age of the last.

        A count that is already in memory is kept. One that is no longer stored has been cleared, and is dropped.
        """
        self._counts = {
            key: self._counts.get(key, _FailureCount(failures, self._clock() - age))
            for key, (failures, age) in stored.items()
        }

    def failures(self, claim: str | None) -> int:
        return self._count(claim).failures

    def stricter_for(self, claim: str | None) -> Seconds:
        """Returns how long the threshold stays raised, by the claim's own wait or by the door's lack of tries."""
        return max(self.wait_for(claim), self.tries.wait)

    def wait_for(self, claim: str | None) -> Seconds:
        """Returns what is left of the claim's own wait."""
        failures, last, _ = self._count(claim)
        return max(last + wait_after(failures) - self._clock(), 0.0) if failures else 0.0

    def share_for(self, claim: str | None) -> float:
        """Returns the part of the false accept rate that the next try may use."""
        advances = self._count(claim).advances
        own = (
            share_during_wait(advances + 1)
            if self.wait_for(claim)
            else 1 - sum(map(share_during_wait, range(1, advances + 1)))
        )
        return min(own, self.tries.share)

    def count(self, claim: str | None, accepted: bool, voice_tried: bool = True) -> None:
        """Counts the outcome of an attempt.

        An attempt during a wait does not change the wait. So a guesser cannot lengthen it for the members, and a
        member's accept does not end it for the guesser.
        """
        key, count = claim_key(claim), self._count(claim)
        if self.wait_for(claim):
            self._counts[key] = count._replace(advances=count.advances + (voice_tried and not accepted))
        elif accepted:
            # Without a claim, the voices that failed may have been anyone's, so only time forgives them.
            unforgiven = 0 if claim else min(math.ceil(MOST_TRIES - self.tries.left), FREE_FAILURES - 1)
            self._counts[key] = _FailureCount(min(count.failures, unforgiven), count.last)
        else:
            self._counts[key] = _FailureCount(count.failures + 1, self._clock())

    def _count(self, claim: str | None) -> _FailureCount:
        count = self._counts.get(claim_key(claim), _FailureCount())
        return count if self._clock() - count.last < FORGOTTEN_AFTER else _FailureCount()
