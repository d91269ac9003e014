"""What a door learns. Live accepts may adapt a codebook; anything else that it hears can only make it stricter.

The constants are design limits, set by hand. `benchmarks.door` measures their effect, also under an attack.
"""

import math
from collections import defaultdict
from collections.abc import Sequence, Set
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
_PAIRS_REMEMBERED, _CAUSES_REMEMBERED = 32, 8
"""These bound what is written at each attempt. Rarer pairs go into one total, which no removal reduces."""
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
    def commonest_pair(self) -> frozenset[str]:
        """The uids of the two members who were most often confused. It is empty if none are known."""
        return next((pair.uids for pair in self.pairs if pair.uids), frozenset())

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

    def without(self, uids: Set[str]) -> Self:
        """The counts as if the attempts that came near any of these members had never been made."""
        dropped = sum(pair.total for pair in self.pairs if pair.uids & uids)
        return type(self)(max(self.attempts - dropped, 0), tuple(pair for pair in self.pairs if not pair.uids & uids))


@dataclass(frozen=True)
class NearMisses:
    """A door's near misses, and the caution that follows from them.

    Nothing that the door hears lowers its caution, or someone could do that by making harmless attempts. So the counts
    are also kept as they stood at their peaks. When a member is removed, each peak is worked out again without them.
    """

    recent: NearMissCount = NearMissCount()
    peaks: tuple[NearMissCount, ...] = ()
    least_caution: float = 0.0
    """Caution whose cause is not on record, as in a store of format 2."""

    @property
    def caution(self) -> float:
        """What is added to the threshold."""
        return max([self.least_caution, *(peak.caution for peak in self.peaks)])

    def after(self, near_both: frozenset[str] | None) -> Self:
        recent = self.recent.after(near_both)
        return replace(
            self, recent=recent, peaks=_highest_peaks((*self.peaks, recent)) if recent.caution else self.peaks
        )

    def without(self, uid: str) -> Self:
        """What is left once that member has been removed."""
        peaks = tuple(kept for peak in self.peaks if (kept := peak.without({uid})).caution)
        return replace(self, recent=self.recent.without({uid}), peaks=peaks)


def _highest_peaks(counts: Sequence[NearMissCount]) -> tuple[NearMissCount, ...]:
    """The counts that call for most caution, then those that would without their commonest pair, and so on.

    So a double enrolment cannot hide another cause that lasts after it has been mended.
    """
    peaks: list[NearMissCount] = []
    removed: set[str] = set()
    for _ in range(_CAUSES_REMEMBERED):
        highest = max(counts, key=lambda each: each.without(removed).caution)
        if not (rest := highest.without(removed)).caution:
            break
        peaks += [highest] * (highest not in peaks)
        if not rest.commonest_pair:
            break
        removed |= rest.commonest_pair
    return tuple(peaks)
