"""Tells one voice from two by their cepstra.

The constants were chosen by hand on the mixtures of `benchmarks.second_voice`, so that no speaker alone is refused.
"""

from collections.abc import Sequence

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.audio.voice_activity import Mask
from voicegate.recognition.voice.channel import dead_bands
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.mfcc.features import CEPSTRA, cell_statistics, frames_and_embedding
from voicegate.recognition.voice.model import MFCC, Voiceprint
from voicegate.recognition.voice.speaker_change import Segment, Split, best_split, log_size, pitch_rise, weights_of

_CHANGE_COST = 4.0
_REPEATS = (0.8, 0.97)
_AGREEMENT_WEIGHT, _SIZE_WEIGHT = 20.0, 3.4
_LEAVE_OUT, _REFUSE = -4.8, 7.0
"""The log odds of two voices at which one side is left out, and at which the enrolment is refused."""
_LEAST_SIMILARITY = (1.27, 0.78)
"""For an added voice that is not raised, and for one that is."""
_PER_DEAD_BAND = 0.012


class SegmentFeatures:
    """The embedding and the cell statistics of some segments. Each array has a row for each segment."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        found = list(filter(None, map(frames_and_embedding, segments)))
        statistics = [cell_statistics(frames) for frames, _ in found]
        self._counts = np.array([each["counts"] for each in statistics])
        self._residuals = np.array([each["residuals"][:, :CEPSTRA] for each in statistics])
        embeddings = np.array([unit(embedding) for _, embedding in found])
        mean_residuals = self._residuals.sum(axis=1) / self._counts.sum(axis=1)
        self.vectors: Vectors = np.concatenate((embeddings, mean_residuals), axis=1)
        self.weights = weights_of(segments, embeddings, _REPEATS)

    def side(self, chosen: Mask) -> Voiceprint:
        """The cell statistics of the chosen segments together."""
        return {"counts": self._counts[chosen].sum(axis=0), "residuals": self._residuals[chosen].sum(axis=0)}


def _agreement(*pair: Voiceprint) -> float:
    """The cosine between how two voices depart from the background, on the sounds that both of them made."""
    counts = np.array([each["counts"] for each in pair])
    shifts = np.array([each["residuals"][:, :CEPSTRA] for each in pair]) / (counts + 1)
    one, other = unit((shifts * (counts / (counts + 1)).prod(axis=0) ** 0.25).reshape(2, -1))
    return float(one @ other)


def split(segments: Sequence[Segment]) -> Split:
    fit, features = MFCC.arrays("speaker_change"), SegmentFeatures(segments)
    first, odds = best_split(features.vectors @ fit["whitening"], features.weights, fit["between"], _CHANGE_COST)
    odds += _SIZE_WEIGHT * log_size(first, features.weights)
    odds -= _AGREEMENT_WEIGHT * _agreement(features.side(first), features.side(~first))
    return Split(first, (odds - _LEAVE_OUT) / (_REFUSE - _LEAVE_OUT))


def same_speaker_margin(enrolled: Voiceprint, added: Voiceprint) -> float:
    similarity = unit(enrolled["means"][0]) @ unit(added["means"][0]) + _agreement(enrolled, added)
    needed = np.interp(pitch_rise(enrolled, added), (0, 1), _LEAST_SIMILARITY)
    return float(similarity - needed - _PER_DEAD_BAND * dead_bands(enrolled["band_levels"]))
