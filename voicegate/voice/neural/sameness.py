"""Tells one voice from two by their embeddings. docs/enrolling.md says how the constants were chosen."""

from collections.abc import Sequence

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.voice.channel import dead_bands
from voicegate.voice.frontend import Frontend, Voiceprint, unit
from voicegate.voice.mfcc.sameness import MfccSameness
from voicegate.voice.neural.embedder import FilterBanks
from voicegate.voice.neural.frontend import Neural
from voicegate.voice.pieces import Piece
from voicegate.voice.sameness import Split, best_split, log_size, rise, weights_of

_WITHIN = 0.62  # the squared distance from a piece to its speaker's mean
_BETWEEN = 0.33
_TURN_COST = 6.0
_REPEATS = (0.55, 0.85)
_LEAVE_OUT, _REFUSE = 0.8, 3.5
_LEAST_COSINE = (0.74, 0.57)  # for an added voice that is not raised, and one that is
_DEAD_BAND_HANDICAP = 0.006


class NeuralSameness:
    def __init__(self, frontend: Frontend) -> None:
        assert isinstance(frontend, Neural)
        self._embedder, self._is_known = frontend.embedder, frontend.calibration is not None

    def split(self, pieces: Sequence[Piece]) -> Split:
        if not self._is_known:  # the constants say nothing of another model's short embeddings
            return MfccSameness().split(pieces)
        embeddings = np.array([self._embed(piece) for piece in pieces])
        weights, between = weights_of(pieces, embeddings, _REPEATS), np.full_like(embeddings[0], _BETWEEN)
        first, odds = best_split(embeddings * (len(between) / _WITHIN) ** 0.5, weights, between, _TURN_COST)
        odds += log_size(first, weights)
        return Split(first, (odds - _LEAVE_OUT) / (_REFUSE - _LEAVE_OUT))

    def _embed(self, piece: Piece) -> Vectors:
        near = [it.samples for at, it in enumerate(piece) if any(by.speech for by in piece[max(at - 1, 0) : at + 2])]
        return self._embedder.embed(FilterBanks().extend(np.concatenate(near)))

    def margin(self, enrolled: Voiceprint, added: Voiceprint) -> float:
        cosine = unit(enrolled["embeddings"].mean(axis=0)) @ unit(added["embeddings"].mean(axis=0))
        needed = np.interp(rise(enrolled, added), (0, 1), _LEAST_COSINE)
        return float(cosine - needed - _DEAD_BAND_HANDICAP * dead_bands(enrolled["band_levels"]))
