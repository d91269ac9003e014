"""The built-in front end: a vector for each frame, and no download.

The raw similarity joins two distortions. One is how much closer the member's codebook lies to each frame than the
background codebook does. The other is of the frames' mean under a learnt projection that discounts the microphone.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.fitted import fitted
from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Block, Utterance
from voicegate.voice.calibration import Calibration
from voicegate.voice.channel import band_levels, dead_bands
from voicegate.voice.codebook import Codebooks, squared_distances
from voicegate.voice.frontend import Evidence, Identity, Voiceprint, added_states, unit
from voicegate.voice.mfcc import cepstra
from voicegate.voice.mfcc.cohort import strangers_at_the_same_microphone

FITTED = Path(__file__).with_name("mfcc.npz")
_CELL_SOFTNESS = 3.0
_RELEVANCE = 1.0  # the frames it takes to move a codeword half way from the background to the member
_CELLS_SEARCHED = 4
_CACHE_BYTES = 1 << 18
_WORST_FRAME = -0.05  # so that a cough cannot outweigh a word
_GAIN_WEIGHT = 2.5
_CLOSEST_STRANGERS = 8
_USUAL_STRANGER_GAIN = 0.085  # through a good microphone in a quiet room
_EXCESS_WEIGHT = 1.45 * _GAIN_WEIGHT  # real strangers share more of the room than the cohort can
_DEAD_BAND_HANDICAP = 0.015
_UNTRUSTED_LIKENESS = 0.55  # keeps strangers' best scores about level over an attempt
_ADDED_STATE_HANDICAP = 0.06  # a wider voiceprint fits more strangers too


class Mfcc:
    looks: Sequence[Seconds] = tuple(tenths / 10 for tenths in (6, *range(10, 60, 2)))
    least_speech: Seconds = 1.0
    costly = False

    def __init__(self) -> None:
        self._fit = fitted(FITTED)
        self._background = self._fit["background"]
        self.calibration: Calibration | None = Calibration.shipped("mfcc")
        self.identity = Identity("mfcc", np.concatenate((self._background[0], 100 * self._fit["output"][0])))

    def vectors(self, blocks: Iterable[Block]) -> tuple[Vectors, Vectors] | None:
        """The scaled MFCCs of the usable frames, and the sum of their projections."""
        speech = [block.speech for block in blocks if block.speech]
        if not speech:
            return None
        fit = self._fit
        mfcc, inputs = cepstra.describe(speech)
        hidden = np.maximum(cepstra.compress(inputs) @ fit["first"] + fit["first_bias"], 0)
        hidden = np.maximum(hidden @ fit["second"] + fit["second_bias"], 0)
        return mfcc * fit["scale"], hidden.sum(axis=0) @ fit["output"] + len(hidden) * fit["output_bias"]

    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint:
        found = self.vectors(block for utterance in utterances for block in utterance.blocks)
        assert found is not None
        frames, projected = found
        distances = squared_distances(frames, self._background)
        shares = np.exp((distances.min(axis=1, keepdims=True) - distances) / _CELL_SOFTNESS)
        shares /= shares.sum(axis=1, keepdims=True)
        counts = shares.sum(axis=0)[:, None]
        voiceprint = {"counts": counts, "residuals": shares.T @ frames - counts * self._background}
        moves = self._moves([[voiceprint]])
        stranger_gains = [
            self.gains(cepstra.describe(speech)[0] * self._fit["scale"], moves).mean()
            for speech in strangers_at_the_same_microphone(utterances)
        ]
        channel = {"stranger_gains": np.sort(stranger_gains), "band_levels": band_levels(utterances)}
        return voiceprint | channel | {"means": projected[None]}

    def prepare(self, members: Sequence[Sequence[Voiceprint]]) -> Callable[[], Evidence]:
        """A member with added states gets a second codebook, of all states, so that adding never hurts the first."""
        books = [[prints[:1], prints] if len(prints) > 1 else [prints] for prints in members]
        starts = np.cumsum([0, *map(len, books[:-1])])
        columns = [prints for book in books for prints in book]
        means, handicaps = [], []
        for prints in columns:
            states = np.concatenate([part["means"] for part in prints])
            means.append(unit(np.concatenate((states, states.sum(axis=0, keepdims=True)))))
            handicaps.append(max(map(_channel_handicap, prints)) + _ADDED_STATE_HANDICAP * added_states(prints))
        prepared = _Prepared(self._moves(columns), Codebooks(means), np.array(handicaps, np.float32), starts)
        return lambda: _Accumulator(self, prepared)

    def _moves(self, members: Sequence[Sequence[Voiceprint]]) -> Vectors:
        """A member's codebook is the background one, moved. Laid out by cell, a frame's search reads one short run."""
        cells, size = self._background.shape
        moves = np.empty((cells, len(members), size + 1), np.float32)
        for index, prints in enumerate(members):
            move = sum(part["residuals"] for part in prints) / (sum(part["counts"] for part in prints) + _RELEVANCE)
            moves[:, index, :-1], moves[:, index, -1] = -2 * move, np.vecdot(move, move)
        return moves

    def gains(self, frames: Vectors, moves: Vectors) -> Vectors:
        """The share of each frame's (row) background distortion that each member's (column) codebook takes away."""
        distances = squared_distances(frames, self._background)
        cells = np.empty((len(frames), _CELLS_SEARCHED), np.intp)
        for turn in range(_CELLS_SEARCHED):  # several times faster than argpartition
            cells[:, turn] = distances.argmin(axis=1)
            distances[np.arange(len(frames)), cells[:, turn]] = np.inf
        residuals = np.ones((*cells.shape, frames.shape[1] + 1), np.float32)
        residuals[..., :-1] = frames[:, None] - self._background[cells]
        to_background = np.vecdot(residuals, residuals) - 1
        # A few frames at a time, so that a large roster's codewords stay in the cache.
        step = max(_CACHE_BYTES // (_CELLS_SEARCHED * moves[0].nbytes), 1)
        changes = [
            moves[cells[at : at + step]] @ residuals[at : at + step, ..., None] for at in range(0, len(cells), step)
        ]
        to_members = to_background[..., None] + np.concatenate(changes)[..., 0]
        return np.asarray(np.maximum(1 - to_members.min(axis=1) / to_background[:, :1], _WORST_FRAME))


def _channel_handicap(voiceprint: Voiceprint) -> float:
    excess = max(float(voiceprint["stranger_gains"][-_CLOSEST_STRANGERS:].mean()) - _USUAL_STRANGER_GAIN, 0)
    return _EXCESS_WEIGHT * excess + _DEAD_BAND_HANDICAP * dead_bands(voiceprint["band_levels"])


@dataclass(frozen=True)
class _Prepared:
    moves: Vectors
    means: Codebooks
    handicaps: Vectors
    starts: NDArray[np.intp]
    """Where each member's columns begin."""


class _Accumulator:
    """Sums distortion frame by frame. No frame is scored twice."""

    def __init__(self, frontend: Mfcc, prepared: _Prepared) -> None:
        self._frontend, self._prepared = frontend, prepared
        self._blocks_seen = 0
        self._frames = 0
        self._gains = np.zeros_like(prepared.handicaps)
        self._projected: Vectors = np.zeros(1, np.float32)

    def scores(self, utterance: Utterance) -> Vectors:
        if found := self._frontend.vectors(utterance.blocks[self._blocks_seen :]):
            frames, projected = found
            self._gains += self._frontend.gains(frames, self._prepared.moves).sum(axis=0)
            self._frames += len(frames)
            self._projected = self._projected + projected
        self._blocks_seen = len(utterance.blocks)
        likeness = 1 - self._prepared.means.distortion(unit(self._projected)[None])[0] / 2
        # A mean over one or two words says more about the words than about the speaker.
        trust = min(max((utterance.speech_seconds - 0.5) / 1.5, 0.1), 1.0)
        raw = trust * likeness + (1 - trust) * _UNTRUSTED_LIKENESS + _GAIN_WEIGHT * self._gains / max(self._frames, 1)
        assert self._frontend.calibration
        # The handicap is sized for accepting. While it is too early for that, a part of it ranks the members better.
        share = 1.0 if utterance.speech_seconds >= self._frontend.least_speech else 0.25
        best = np.maximum.reduceat(raw - share * self._prepared.handicaps, self._prepared.starts)
        return self._frontend.calibration.scores(best)
