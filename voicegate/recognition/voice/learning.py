"""What a door learns. Live accepts may adapt a codebook; anything else that it hears can only make it stricter.

The constants are design limits, set by hand. `benchmarks.door` measures their effect, also under an attack.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from voicegate.audio.units import Vectors

NEAR_MISS_RATE = 0.05
"""The share of attempts in which the second-best member should come near. That member is surely not the speaker, so a
greater share shows that strangers at this door score higher than the calibration expects."""
MOST_CAUTION = 1.0
"""In score. Someone who imitates two members at once can cost the members no more than this."""
MOST_SHARE = 0.5
"""The part of a codeword that may be learnt. The rest stays the enrolment, so it cannot drift to another person."""

_ATTEMPTS_REMEMBERED = 200
_LEAST_ATTEMPTS = 30
_PAIRS_REMEMBERED, _RISES_REMEMBERED = 32, 20
"""These bound what is written at each attempt. Rarer pairs still count, but no removal takes them back."""
_ACCEPTS_REMEMBERED = 32
_ACCEPTS_PER_ENROLMENT = 4
"""An enrolment holds about as much speech as this many answers."""


@dataclass(frozen=True, eq=False)
class LearntVoice:
    """The mean embedding of a member's recent clear, live accepts."""

    mean: Vectors
    accepts: int = 1

    @property
    def share(self) -> float:
        """The weight of the mean in the member's codeword."""
        return min(self.accepts / (self.accepts + _ACCEPTS_PER_ENROLMENT), MOST_SHARE)

    def after(self, embedding: Vectors) -> Self:
        step = 1 / min(self.accepts + 1, _ACCEPTS_REMEMBERED)
        return type(self)(np.asarray(self.mean + step * (embedding - self.mean), np.float32), self.accepts + 1)


class PairCount(NamedTuple):
    """The fading count of the attempts that came near both of two members."""

    uids: frozenset[str]
    """Empty for near misses whose members are no longer known."""
    total: float


@dataclass(frozen=True)
class NearMissCount:
    """Fading counts of attempts, and of the near misses among them. They are all that a door keeps of non-members."""

    attempts: float = 0.0
    pairs: tuple[PairCount, ...] = ()
    """The commonest first."""

    @property
    def total(self) -> float:
        return sum(pair.total for pair in self.pairs)

    @property
    def excess(self) -> float | None:
        """How many times as common as they should be near misses are. None until enough has been heard."""
        return self.total / self.attempts / NEAR_MISS_RATE if self.attempts >= _LEAST_ATTEMPTS else None

    @property
    def caution(self) -> float:
        """The caution that these counts call for. Two standard deviations are taken off, so that chance raises none."""
        sure_excess = (self.total - 2 * math.sqrt(self.total)) / max(self.attempts, _LEAST_ATTEMPTS) / NEAR_MISS_RATE
        return min(round(math.log10(max(sure_excess, 1)), 1), MOST_CAUTION)

    def after(self, near_both: frozenset[str] | None) -> Self:
        """Counts one more attempt. For a near miss, give the uids of its two members."""
        fade = 1 - 1 / _ATTEMPTS_REMEMBERED
        totals = defaultdict(float, {uids: fade * total for uids, total in self.pairs})
        if near_both is not None:
            totals[near_both] += 1
        for uids in sorted(filter(None, totals), key=totals.__getitem__)[:-_PAIRS_REMEMBERED]:
            totals[frozenset()] += totals.pop(uids)
        pairs = sorted((PairCount(*each) for each in totals.items()), key=lambda pair: -pair.total)
        return type(self)(fade * self.attempts + 1, tuple(pairs))

    def without(self, uid: str) -> Self:
        """The counts as if the attempts that came near this member had never been made."""
        dropped = sum(pair.total for pair in self.pairs if uid in pair.uids)
        return type(self)(max(self.attempts - dropped, 0), tuple(pair for pair in self.pairs if uid not in pair.uids))


@dataclass(frozen=True)
class NearMisses:
    """A door's near misses, and the caution that follows from them.

    Nothing that the door hears lowers its caution, or someone could do that by making harmless attempts. So the counts
    are kept as they stood at each rise. When a member goes, each rise is worked out again without them.
    """

    recent: NearMissCount = NearMissCount()
    rises: tuple[NearMissCount, ...] = ()
    least_caution: float = 0.0
    """Caution whose cause is not on record, as in a store of format 2."""

    @property
    def caution(self) -> float:
        """What is added to the threshold."""
        return max([self.least_caution, *(rise.caution for rise in self.rises)])

    def after(self, near_both: frozenset[str] | None) -> Self:
        return replace(self, recent=self.recent.after(near_both))._with_any_rise()

    def without(self, uid: str) -> Self:
        rises = tuple(kept for rise in self.rises if (kept := rise.without(uid)).caution)
        return replace(self, recent=self.recent.without(uid), rises=rises)._with_any_rise()

    def _with_any_rise(self) -> Self:
        if self.recent.caution <= self.caution:
            return self
        rises = sorted((*self.rises, self.recent), key=lambda rise: rise.caution)
        return replace(self, rises=tuple(rises[-_RISES_REMEMBERED:]))
