"""The built-in front end: a vector for each frame, and no download.

The raw similarity joins two distortions. One is how much closer the member's codebook lies to each frame than the
background codebook does. The other is of the frames' mean under a learnt projection that discounts the microphone.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from voicegate.audio.fitted import fitted
from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Block, Utterance
from voicegate.voice.calibration import Calibration, Traits
from voicegate.voice.channel import band_levels, dead_bands
from voicegate.voice.codebook import Codebooks, squared_distances
from voicegate.voice.comparison import Comparison, Measures, added_states, attempt_traits, measures_of, strangeness
from voicegate.voice.frontend import Identity, Voiceprint, unit
from voicegate.voice.learning import LearntVoice
from voicegate.voice.mfcc import cepstra
from voicegate.voice.mfcc.cohort import strangers_at_the_same_microphone

FITTED = Path(__file__).with_name("mfcc.npz")
SPACE = Path(__file__).with_name("space.npz")
_CELL_SOFTNESS = 3.0
_RELEVANCE = 1.0  # the frames it takes to move a codeword half way from the background to the member
_CELLS_SEARCHED = 4
_CACHE_BYTES = 1 << 18
_WORST_FRAME = -0.05  # so that a cough cannot outweigh a word
_GAIN_WEIGHT = 3.0
_CLOSEST_STRANGERS = 8
_USUAL_STRANGER_GAIN = 0.085  # through a good microphone in a quiet room
_UNTRUSTED_LIKENESS = 0.55  # keeps strangers' best scores about level over an attempt


class Mfcc:
    looks: Sequence[Seconds] = tuple(tenths / 10 for tenths in (6, *range(10, 60, 2)))
    least_speech: Seconds = 1.0
    costly = False
    learns = False

    def __init__(self) -> None:
        self._fit = fitted(FITTED)
        self._background = self._fit["background"]
        self.space = fitted(SPACE)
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
        moves = self.moves([[voiceprint]])
        stranger_gains = [
            self.gains(cepstra.describe(speech)[0] * self._fit["scale"], moves).mean()
            for speech in strangers_at_the_same_microphone(utterances)
        ]
        channel = {"stranger_gains": np.sort(stranger_gains), "band_levels": band_levels(utterances)}
        return voiceprint | channel | {"means": projected[None]}

    def prepare(self, members: Sequence[Sequence[Voiceprint]], learnt: Sequence[LearntVoice | None]) -> "_Codebooks":
        return _Codebooks(self, members)

    def moves(self, members: Sequence[Sequence[Voiceprint]]) -> Vectors:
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


class _Codebooks:
    """A member with added states gets a second codebook, of all states, so that adding never hurts the first."""

    def __init__(self, frontend: Mfcc, members: Sequence[Sequence[Voiceprint]]) -> None:
        self._frontend = frontend
        books = [[prints[:1], prints] if len(prints) > 1 else [prints] for prints in members]
        self.owners = np.repeat(np.arange(len(members)), [len(book) for book in books])
        columns = [prints for book in books for prints in book]
        self.added_states = np.array([added_states(len(prints)) for prints in columns], np.float32)
        self._moves = frontend.moves(columns)
        states = [np.concatenate([part["means"] for part in prints]) for prints in columns]
        self.centres = unit(np.array([means.sum(axis=0) for means in states]))
        self._means = Codebooks(
            [np.vstack((unit(means), centre)) for means, centre in zip(states, self.centres, strict=True)]
        )
        traits = _enrolment_traits([part for prints in columns for part in prints], frontend.space)
        starts = np.cumsum([0, *map(len, columns[:-1])])
        self.traits = {name: np.maximum.reduceat(values, starts) for name, values in traits.items()}

    def begin(self) -> Callable[[Utterance], Measures]:
        return _Accumulator(self._frontend, self._moves).measure

    def compare(self, measures: Measures) -> Comparison:
        placed = unit(measures["vector"])
        likeness = 1 - self._means.distortion(placed) / 2
        # A mean over one or two words says more about the words than about the speaker.
        trust = ((measures["seconds"][:, None] - 0.5) / 1.5).clip(0.1, 1)
        similarity = trust * likeness + (1 - trust) * _UNTRUSTED_LIKENESS + _GAIN_WEIGHT * measures["gains"]
        return Comparison(similarity, placed, attempt_traits(measures, self._frontend.least_speech))


def _enrolment_traits(states: Sequence[Voiceprint], space: dict[str, Vectors]) -> Traits:
    means = unit(np.concatenate([state["means"] for state in states]))
    strangers = np.array([state["stranger_gains"][-_CLOSEST_STRANGERS:].mean() for state in states])
    return {
        "channel": _GAIN_WEIGHT * np.maximum(strangers - _USUAL_STRANGER_GAIN, 0),
        "dead_bands": np.array([dead_bands(state["band_levels"]) for state in states], np.float32),
        "strangeness": strangeness(means, space),
        "displacement": np.array([_displacement(state) for state in states], np.float32),
    }


def _displacement(state: Voiceprint) -> float:
    """How far the enrolment's frames moved their codewords. Strangers like the member gain from the same moves."""
    moves = state["residuals"] / (state["counts"] + _RELEVANCE)
    return float(np.average(np.vecdot(moves, moves), weights=state["counts"][:, 0]))


class _Accumulator:
    """Sums distortion frame by frame. No frame is scored twice."""

    def __init__(self, frontend: Mfcc, moves: Vectors) -> None:
        self._frontend, self._moves = frontend, moves
        self._blocks_seen = 0
        self._frames = 0
        self._gains = np.zeros(moves.shape[1], np.float32)
        self._projected: Vectors = np.zeros(1, np.float32)

    def measure(self, utterance: Utterance) -> Measures:
        if found := self._frontend.vectors(utterance.blocks[self._blocks_seen :]):
            frames, projected = found
            self._gains += self._frontend.gains(frames, self._moves).sum(axis=0)
            self._frames += len(frames)
            self._projected = self._projected + projected
        self._blocks_seen = len(utterance.blocks)
        return measures_of(utterance, vector=self._projected, gains=self._gains / np.float32(max(self._frames, 1)))
