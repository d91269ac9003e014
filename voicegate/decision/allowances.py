"""The allowances are the two limits on guessing that hold for a whole door.

All claims share them, and an accept gives back only what its own attempt took. Their values were chosen, not measured.
docs/challenge.md derives the daily bounds from them, and tests/test_guessing.py checks those with simulated attackers.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from voicegate.audio.units import Seconds

DAY: Seconds = 24 * 3600

MOST_TRIES = 10.0
SECONDS_PER_TRY: Seconds = 15 * 60
"""A door gains a try this often. With the ten that it can hold, a stranger has at most 106 tries in a day."""
_TRIES_HELD_BACK = 2.0
"""With fewer left than this, a voice gets only a part of a try."""

DAILY_CHANCE = 8e-4
"""This limits the chance, summed over a day's codes, that a recording gets in on a single code.

It leaves room under 1 in 1,000 for the chance of passing two codes in a row.
"""
_CHANCE_WITH_ALL_READINGS = 3e-4
"""Until this much of the daily chance is used, a code allows every reading. That lasts for three codes."""
_CODES_PER_READING = 1_000_000
"""After that, a code allows one reading for so many possible codes, and at least one."""
_RATE_LIMIT_SPAN: Seconds = 60
"""The limit on codes a minute counts the charges of this long, so even those of no chance are kept for it."""


class VoiceAllowance:
    """This is a token bucket of tries at the voice check. One try is worth the whole false accept rate."""

    def __init__(self, clock: Callable[[], Seconds], left: float = MOST_TRIES, as_of: Seconds = 0.0) -> None:
        self._clock, self._left, self._as_of = clock, left, as_of

    @property
    def left(self) -> float:
        return min(self._left + (self._clock() - self._as_of) / SECONDS_PER_TRY, MOST_TRIES)

    @property
    def share(self) -> float:
        """The part of a try that the next voice may use. It is never zero, so a clear voice always has a chance."""
        return min(self.left / _TRIES_HELD_BACK, 1.0)

    @property
    def wait(self) -> Seconds:
        """The time until a voice gets a whole try again."""
        return max(_TRIES_HELD_BACK - self.left, 0.0) * SECONDS_PER_TRY

    def spend(self, share: float) -> None:
        self._left, self._as_of = max(self.left - share, 0.0), self._clock()

    def give_back(self, share: float) -> None:
        self._left, self._as_of = self.left + share, self._clock()


class Charge(NamedTuple):
    """A charge is what one code took from the door's allowance."""

    drawn: Seconds
    chance: float
    """The chance that a sound which was not made for the code gets in on it alone."""
    readings: int = 0
    """An answer needs no second code if the code is among this many of its first readings."""


class CodeAllowance:
    """This is the allowance for codes. It holds the charges of the last day's codes that let nobody in.

    Each such code was a chance for someone who waits with a recorded answer until its code comes up.
    """

    def __init__(self, clock: Callable[[], Seconds], charges: Iterable[Charge] = ()) -> None:
        self._clock = clock
        self.charges = list(charges)
        """The oldest comes first."""

    def charge(self, possible_codes: int, most_readings: int) -> Charge:
        """Charges a code as it is drawn, since whoever sees it can tell at once whether their recording fits."""
        now = self._clock()
        self.charges = [each for each in self.charges if now - each.drawn < (DAY if each.chance else _RATE_LIMIT_SPAN)]
        spent = sum(each.chance for each in self.charges)
        few_readings = max(possible_codes // _CODES_PER_READING, 1)
        if spent + most_readings / possible_codes <= _CHANCE_WITH_ALL_READINGS:
            readings = most_readings
        elif spent + few_readings / possible_codes <= DAILY_CHANCE:
            readings = few_readings
        else:
            readings = 0
        self.charges.append(Charge(now, readings / possible_codes, readings))
        return self.charges[-1]

    def give_back(self, charge: Charge) -> None:
        """Refunds the charge of a code on which a member got in."""
        # The owner may have cleared the allowance since the code was drawn.
        if charge in self.charges:
            self.charges[self.charges.index(charge)] = Charge(charge.drawn, 0.0)


class AllowanceState(NamedTuple):
    """This is the state of both allowances at one moment. It holds ages, not times, so it is valid after a restart."""

    tries_left: float = MOST_TRIES
    codes: tuple[tuple[Seconds, float], ...] = ()
    """The age and the chance of each charge."""
    clearing: str = ""
    """This identifies the owner's last `clear-lockout`. What was spent before that no longer counts."""

    def after(self, seconds: Seconds) -> "AllowanceState":
        """Returns the state that so many seconds without attempts would lead to."""
        tries_left = min(self.tries_left + seconds / SECONDS_PER_TRY, MOST_TRIES)
        return AllowanceState(tries_left, tuple((age + seconds, chance) for age, chance in self.codes), self.clearing)

    @property
    def wait(self) -> Seconds:
        """The time until a voice gets a whole try again."""
        return VoiceAllowance(lambda: 0.0, self.tries_left).wait
