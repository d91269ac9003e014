"""Speaker change detection: cuts an enrolment into short segments, and finds how two people could have shared them.

Each model supplies the vectors and its own limits. The constants here were chosen by hand on the mixtures of
`benchmarks.second_voice`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.voice_activity import VOICED, Mask
from voicegate.recognition.voice.codebook import unit

Segment: TypeAlias = list[Block]
"""Under a second of speech with the pauses around it, which is short enough to be one person's."""

_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 10
"""Of speech, in one segment."""
_LONG_PAUSE_BLOCKS = 4
_USUAL_FRAMES = 60
"""A segment with this much speech has a weight of 1."""
_USUAL_SIZE, _AMPLE_SIZE = 3.5, 10.0
_STARTS = 3
"""The principal axes along which the search starts, besides the order in time."""
_FULLY_RAISED = 1.45
"""The pitch of a raised voice, as a multiple of the calm one."""


@dataclass(frozen=True)
class Split:
    """The likeliest way for two people to have shared some segments."""

    first: Mask
    """The segments of whoever speaks first."""
    doubt: float
    """How much the split suggests two people. Over 0, one side is best left out; over 1, the enrolment is refused."""


def segments_of(utterances: Sequence[Utterance]) -> list[Segment]:
    """Cuts utterances into segments. Cuts fall in the longest pauses, or else where the speech is weakest."""
    segments = []
    for blocks in (utterance.blocks for utterance in utterances):
        spoken = np.flatnonzero([block.speech is not None for block in blocks])
        levels = np.log([it.frames.bands[it.usable].sum(axis=1).max() for block in blocks if (it := block.speech)])
        pauses = np.diff(spoken) - 1
        cuts = _cuts(pauses, 100 * pauses - levels[1:] - levels[:-1], 0, len(spoken))
        edges = [0, *(int(spoken[cut - 1] + spoken[cut] + 1) // 2 for cut in cuts), len(blocks)]
        segments += [blocks[start:end] for start, end in pairwise(edges)]
    return segments


def _cuts(pauses: NDArray[np.intp], merits: NDArray[np.float64], start: int, end: int) -> list[int]:
    if end - start < 2 * _FEWEST_BLOCKS:
        return []
    cut = start + _FEWEST_BLOCKS + int(merits[start + _FEWEST_BLOCKS - 1 : end - _FEWEST_BLOCKS].argmax())
    if end - start <= _MOST_BLOCKS and pauses[cut - 1] < _LONG_PAUSE_BLOCKS:
        return []
    return [*_cuts(pauses, merits, start, cut), cut, *_cuts(pauses, merits, cut, end)]


def keep_only(utterances: Sequence[Utterance], wanted: Iterable[Block]) -> list[Utterance]:
    """The utterances with only the wanted blocks. One comes apart wherever some of it is left out."""
    kept = set(map(id, wanted))
    runs = (
        Utterance(run)
        for utterance in utterances
        for is_kept, run in groupby(utterance.blocks, lambda block: id(block) in kept)
        if is_kept
    )
    return [run for run in runs if run.speech_seconds]


def pitch_of(utterances: Sequence[Utterance]) -> dict[str, Vectors]:
    """The median pitch, which a voiceprint keeps for `pitch_rise`."""
    frames = [block.speech for utterance in utterances for block in utterance.blocks if block.speech]
    pitches = np.concatenate([it.frames.log_pitch[it.usable & (it.frames.periodicity > VOICED)] for it in frames])
    return {"log_pitch": np.median(pitches, keepdims=True)} if len(pitches) else {}


def pitch_rise(enrolled: dict[str, Vectors], added: dict[str, Vectors]) -> float:
    """How far the added voice is raised: 0 for not at all, to 1. A raised voice may be less like the enrolled one."""
    if "log_pitch" not in enrolled or "log_pitch" not in added:  # format 1 kept none
        return 0.5
    return float(np.clip((added["log_pitch"][0] - enrolled["log_pitch"][0]) / np.log(_FULLY_RAISED), 0, 1))


def weights_of(segments: Sequence[Segment], vectors: Vectors, repeats: tuple[float, float]) -> Vectors:
    """How much each segment tells. Words that are said again tell little more, and would pass for a voice of their own.

    Between the two cosines of `repeats`, a pair of segments goes from counting as two to counting as one.
    """
    frames = np.array([sum(block.speech.count for block in segment if block.speech) for segment in segments])
    copies = np.interp(unit(vectors) @ unit(vectors).T, repeats, (0, 1)).sum(axis=1)
    return np.asarray(frames / _USUAL_FRAMES / np.maximum(copies, 1), np.float32)


def log_size(first: Mask, weights: Vectors) -> float:
    """How much a comparison of the two sides rests on; 0 for about 4 s on each. Words alone make short sides differ."""
    size = 1 / (1 / weights[first].sum() + 1 / weights[~first].sum())
    return float(np.log(np.minimum(size, _AMPLE_SIZE) / _USUAL_SIZE))


def best_split(vectors: Vectors, weights: Vectors, between: Vectors, change_cost: float) -> tuple[Mask, float]:
    """Returns the first speaker's segments, and the log odds of two voices against one for each unit of weight.

    In each column, one voice has a variance of 1 / weight, and voices differ with a variance of `between`. Only
    differences within the recording count, so it does not matter what its voices and its microphone have in common.
    """
    total = float(weights.sum())
    centred = vectors - weights @ vectors / total
    order = np.arange(len(vectors))

    def odds(sides: Mask) -> Vectors:
        taken = sides @ weights
        size = np.maximum(taken * (total - taken) / total, 1e-6)[:, None]
        ratio = 2 * between * size
        gain = (sides @ (weights[:, None] * centred)) ** 2 / size * ratio / (1 + ratio) - np.log1p(ratio)
        changes = np.count_nonzero(np.diff(sides), axis=1)
        return np.asarray(np.where(changes, gain.sum(axis=1) / 2 - change_cost * changes, -np.inf))

    def climb(ranks: NDArray[np.intp]) -> Mask:
        """From the best cut of a ranking, moves one segment at a time while that helps."""
        sides = ranks >= order[1:, None]
        best = -np.inf
        while (found := odds(sides)).max() > best + 1e-3:
            best, side = float(found.max()), sides[found.argmax()]
            sides = side ^ np.eye(len(side), dtype=bool)
        return np.asarray(side)

    axes = np.linalg.svd(centred * np.sqrt(np.outer(weights, between / (1 + between))), full_matrices=False).U
    sides = np.array([climb(ranks) for ranks in (order, *axes.T[:_STARTS].argsort().argsort())])
    side = sides[(found := odds(sides)).argmax()]
    return side == side[0], float(found.max()) / total
