"""Tells one voice from two by their cepstra. docs/enrolling.md says how the constants were chosen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from voicegate.audio.fitted import fitted
from voicegate.audio.units import Vectors
from voicegate.audio.vad import Mask
from voicegate.voice.channel import dead_bands
from voicegate.voice.codebook import squared_distances
from voicegate.voice.frontend import Voiceprint, unit
from voicegate.voice.mfcc import frontend
from voicegate.voice.pieces import Piece
from voicegate.voice.sameness import Split, best_split, log_size, rise, weights_of

FITTED = Path(__file__).with_name("sameness.npz")
_CEPSTRA = 30
_CELL_SOFTNESS = 3.0
_TURN_COST = 4.0
_REPEATS = (0.8, 0.97)
_AGREEMENT_WEIGHT, _SIZE_WEIGHT = 20.0, 3.4
_LEAVE_OUT, _REFUSE = -4.8, 7.0
_LEAST_LIKENESS = (1.27, 0.78)  # for an added voice that is not raised, and one that is
_DEAD_BAND_HANDICAP = 0.012


class Described:
    """A row for each piece."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        mfcc, background = frontend.Mfcc(), fitted(frontend.FITTED)["background"]
        projections, counts, residuals = [], [], []
        for frames, projected in filter(None, map(mfcc.vectors, pieces)):
            distances = squared_distances(frames, background)
            shares = np.exp((distances.min(axis=1, keepdims=True) - distances) / _CELL_SOFTNESS)
            shares /= shares.sum(axis=1, keepdims=True)
            projections.append(unit(projected))
            counts.append(shares.sum(axis=0)[:, None])
            residuals.append(shares.T @ frames[:, :_CEPSTRA] - counts[-1] * background[:, :_CEPSTRA])
        self.projections: Vectors = np.array(projections)
        self._counts, self._residuals = np.array(counts), np.array(residuals)
        self.mean_residuals: Vectors = self._residuals.sum(axis=1) / self._counts.sum(axis=1)
        self.weights = weights_of(pieces, self.projections, _REPEATS)

    def side(self, chosen: Mask) -> Voiceprint:
        return {"counts": self._counts[chosen].sum(axis=0), "residuals": self._residuals[chosen].sum(axis=0)}


def _agreement(*pair: Voiceprint) -> float:
    """The cosine between how two voices depart from the background, on the sounds that both of them made."""
    counts = np.array([each["counts"] for each in pair])
    moves = np.array([each["residuals"][:, :_CEPSTRA] for each in pair]) / (counts + 1)
    one, other = unit((moves * (counts / (counts + 1)).prod(axis=0) ** 0.25).reshape(2, -1))
    return float(one @ other)


class MfccSameness:
    def split(self, pieces: Sequence[Piece]) -> Split:
        fit, described = fitted(FITTED), Described(pieces)
        vectors = np.concatenate((described.projections, described.mean_residuals), axis=1) @ fit["whitening"]
        first, odds = best_split(vectors, described.weights, fit["between"], _TURN_COST)
        odds += _SIZE_WEIGHT * log_size(first, described.weights)
        odds -= _AGREEMENT_WEIGHT * _agreement(described.side(first), described.side(~first))
        return Split(first, (odds - _LEAVE_OUT) / (_REFUSE - _LEAVE_OUT))

    def margin(self, enrolled: Voiceprint, added: Voiceprint) -> float:
        likeness = unit(enrolled["means"][0]) @ unit(added["means"][0]) + _agreement(enrolled, added)
        needed = np.interp(rise(enrolled, added), (0, 1), _LEAST_LIKENESS)
        return float(likeness - needed - _DEAD_BAND_HANDICAP * dead_bands(enrolled["band_levels"]))
