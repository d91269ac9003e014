"""What a front end hands to the door: an attempt's measures, and their comparison with each codebook."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.voice.calibration import Traits

Measures: TypeAlias = dict[str, Vectors]
"""What was taken from the speech so far, before any fitted constant is applied. Each array has a row for each look."""

_CLARITY = (15.0, 30.0)  # in dB. The range is narrow, because anyone can make a noise


@dataclass(frozen=True)
class Comparison:
    """A row for each look."""

    similarity: Vectors
    """With each codebook."""
    placed: Vectors
    """Unit vectors, to compare with `Voices.centres`."""
    traits: Traits


class Voices(Protocol):
    """The members' codebooks. Nothing here depends on who else is enrolled."""

    owners: NDArray[np.intp]
    """The member of each codebook, in rising order."""
    centres: Vectors
    traits: Traits
    added_states: Vectors

    def begin(self) -> Callable[[Utterance], Measures]:
        """Starts an attempt. The utterance may only grow from one call of the result to the next."""

    def compare(self, measures: Measures) -> Comparison: ...


def measures_of(utterance: Utterance, **vectors: Vectors) -> Measures:
    values = {"seconds": utterance.speech_seconds, "snr": utterance.snr, **vectors}
    return {name: np.asarray(value, np.float32)[None] for name, value in values.items()}


def attempt_traits(measures: Measures, least_speech: Seconds) -> Traits:
    """Short or noisy speech resembles every voiceprint less, the speaker's own included."""
    return {"brevity": 1 / np.maximum(measures["seconds"], least_speech), "clarity": measures["snr"].clip(*_CLARITY)}


def strangeness(vectors: Vectors, space: Mapping[str, Vectors]) -> Vectors:
    """The Mahalanobis distance from ordinary adult voices. Far from those, a front end tells people apart less well."""
    return np.asarray(np.linalg.norm((vectors - space["usual"]) @ space["whitening"], axis=-1))


def added_states(count: int) -> float:
    """How much `enroll --add` has widened a voiceprint: 0 for none, 1 for one state, and slowly more after that."""
    return 1 + math.log10(count - 1) if count > 1 else 0.0


def unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9), np.float32)
