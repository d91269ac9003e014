"""What a door learns. Live accepts may move a voiceprint; anything else that it hears can only make it stricter."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from voicegate.audio.units import Vectors

NEAR_MISS_RATE = 0.05
"""The share of attempts in which the second-best member should come near. That member is surely not the speaker."""
MOST_CAUTION = 1.0
"""In decades. Someone who imitates two members at once can cost the members no more than this."""
MOST_SHARE = 0.5
"""Of a codeword. The rest is the enrolment, for ever."""

_ATTEMPTS_REMEMBERED = 200
_LEAST_ATTEMPTS = 30
_LESSONS_REMEMBERED = 32
_ENROLMENT_WORTH = 4  # in lessons


@dataclass(frozen=True, eq=False)
class Lesson:
    """What one verdict can teach."""

    near_miss: bool | None
    """None at a door of one."""
    voice: Vectors | None
    """Only of a clear accept."""


@dataclass(frozen=True, eq=False)
class LearntVoice:
    """The mean of a member's recent clear, live accepts."""

    mean: Vectors
    lessons: int = 1

    @property
    def share(self) -> float:
        return min(self.lessons / (self.lessons + _ENROLMENT_WORTH), MOST_SHARE)

    def after(self, voice: Vectors) -> Self:
        step = 1 / min(self.lessons + 1, _LESSONS_REMEMBERED)
        return type(self)(np.asarray(self.mean + step * (voice - self.mean), np.float32), self.lessons + 1)


@dataclass(frozen=True)
class Wariness:
    """Two fading counts, which is all that a door keeps of people who are not members."""

    attempts: float = 0.0
    near_misses: float = 0.0
    caution: float = 0.0
    """In decades. It never falls, or someone could talk it down."""

    @property
    def excess(self) -> float | None:
        """How many times as common as they should be near misses are. None until enough has been heard."""
        return self.near_misses / self.attempts / NEAR_MISS_RATE if self.attempts >= _LEAST_ATTEMPTS else None

    def after(self, near_miss: bool) -> Self:
        fade = 1 - 1 / _ATTEMPTS_REMEMBERED
        attempts, near_misses = fade * self.attempts + 1, fade * self.near_misses + near_miss
        surely = (near_misses - 2 * math.sqrt(near_misses)) / max(attempts, _LEAST_ATTEMPTS) / NEAR_MISS_RATE
        called_for = min(round(math.log10(max(surely, 1)), 1), MOST_CAUTION)
        return type(self)(attempts, near_misses, max(self.caution, called_for))
