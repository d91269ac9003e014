"""What a door learns. Live accepts may adapt a codebook; anything else that it hears can only make it stricter.

The constants are design limits, set by hand. `benchmarks.door` measures their effect, also under an attack.
"""

import math
from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True)
class NearMisses:
    """Two fading counts and the caution that follows from them. It is all that a door keeps of non-members."""

    attempts: float = 0.0
    count: float = 0.0
    caution: float = 0.0
    """What is added to the threshold. It never falls, or someone could lower it by making harmless attempts."""

    @property
    def excess(self) -> float | None:
        """How many times as common as they should be near misses are. None until enough has been heard."""
        return self.count / self.attempts / NEAR_MISS_RATE if self.attempts >= _LEAST_ATTEMPTS else None

    def after(self, is_near_miss: bool) -> Self:
        fade = 1 - 1 / _ATTEMPTS_REMEMBERED
        attempts, count = fade * self.attempts + 1, fade * self.count + is_near_miss
        # Two standard deviations are taken off the count, so that chance alone raises no caution.
        sure_excess = (count - 2 * math.sqrt(count)) / max(attempts, _LEAST_ATTEMPTS) / NEAR_MISS_RATE
        called_for = min(round(math.log10(max(sure_excess, 1)), 1), MOST_CAUTION)
        return type(self)(attempts, count, max(self.caution, called_for))
