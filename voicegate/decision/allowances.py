"""The two limits on guessing that hold for a whole door. docs/challenge.md derives the bounds from them.

All claims share them, and an accept gives back only what its own attempt took.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from voicegate.audio.units import Seconds

DAY: Seconds = 24 * 3600

MOST_TRIES = 10.0
SECONDS_PER_TRY: Seconds = 15 * 60
_TRIES_HELD_BACK = 2.0
"""With fewer left than this, a voice gets only a part of a try."""

DAILY_CHANCE = 8e-4
"""The most that a day's codes may add up to, in the chance that a recording gets in on one of them alone."""
_CHANCE_WITH_ALL_READINGS = 3e-4
"""The part of that which goes to codes that allow every reading."""
_CODES_PER_READING = 1_000_000
"""After that, a code allows one reading for so many possible codes, and at least one."""
_RATE_LIMIT_SPAN: Seconds = 60


class VoiceTries:
    """A token bucket of tries at the voice check. One try is worth the whole false accept rate."""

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
    """What one code took from the door's allowance."""

    drawn: Seconds
    chance: float
    """The chance that a sound which was not made for the code gets in on it alone."""
    readings: int = 0
    """An answer needs no second code if the code is among this many of its first readings."""


class CodeChances:
    """The last day's codes that let nobody in. Each was a chance for someone who waits with a recorded answer."""

    def __init__(self, clock: Callable[[], Seconds], charges: Iterable[Charge] = ()) -> None:
        self._clock = clock
        self.charges = list(charges)
        """The oldest comes first. Those of no chance are kept for a minute, for the limit on codes a minute."""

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
        if charge in self.charges:  # the owner may have cleared it meanwhile
            self.charges[self.charges.index(charge)] = Charge(charge.drawn, 0.0)


class Spent(NamedTuple):
    """Both allowances as they stand at one moment, in a form that outlasts the clock of one run."""

    tries_left: float = MOST_TRIES
    codes: tuple[tuple[Seconds, float], ...] = ()
    """The age and the chance of each charge."""
    clearing: str = ""
    """Names the owner's last `clear-lockout`, after which this was spent."""

    def after(self, seconds: Seconds) -> "Spent":
        tries_left = min(self.tries_left + seconds / SECONDS_PER_TRY, MOST_TRIES)
        return Spent(tries_left, tuple((age + seconds, chance) for age, chance in self.codes), self.clearing)

    @property
    def wait(self) -> Seconds:
        return VoiceTries(lambda: 0.0, self.tries_left).wait
