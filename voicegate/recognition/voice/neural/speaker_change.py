"""Tells one voice from two by their CAM++ embeddings.

The constants were chosen by hand on the mixtures of `benchmarks.second_voice`, so that no speaker alone is refused.
"""

from collections.abc import Sequence

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.recognition.voice.channel import dead_bands
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.model import Voiceprint
from voicegate.recognition.voice.neural.embedder import Embedder, FilterBanks
from voicegate.recognition.voice.speaker_change import Segment, Split, best_split, log_size, pitch_rise, weights_of

_WITHIN = 0.62
"""The squared distance from a segment's embedding to its speaker's mean."""
_BETWEEN = 0.33
"""The variance between speakers, as a multiple of that within one."""
_CHANGE_COST = 6.0
_REPEATS = (0.55, 0.85)
_LEAVE_OUT, _REFUSE = 0.8, 3.5
"""The log odds of two voices at which one side is left out, and at which the enrolment is refused."""
_LEAST_COSINE = (0.74, 0.57)
"""For an added voice that is not raised, and for one that is."""
_PER_DEAD_BAND = 0.006


def split(embedder: Embedder, segments: Sequence[Segment]) -> Split:
    embeddings = np.array([_embed(embedder, segment) for segment in segments])
    weights, between = weights_of(segments, embeddings, _REPEATS), np.full_like(embeddings[0], _BETWEEN)
    first, odds = best_split(embeddings * (len(between) / _WITHIN) ** 0.5, weights, between, _CHANGE_COST)
    odds += log_size(first, weights)
    return Split(first, (odds - _LEAVE_OUT) / (_REFUSE - _LEAVE_OUT))


def _embed(embedder: Embedder, segment: Segment) -> Vectors:
    """Embeds the segment's speech, with one block of the room on each side of it."""
    near = [it.samples for at, it in enumerate(segment) if any(by.speech for by in segment[max(at - 1, 0) : at + 2])]
    return embedder.embed(FilterBanks().extend(np.concatenate(near)))


def same_speaker_margin(enrolled: Voiceprint, added: Voiceprint) -> float:
    cosine = unit(enrolled["embeddings"].mean(axis=0)) @ unit(added["embeddings"].mean(axis=0))
    needed = np.interp(pitch_rise(enrolled, added), (0, 1), _LEAST_COSINE)
    return float(cosine - needed - _PER_DEAD_BAND * dead_bands(enrolled["band_levels"]))
