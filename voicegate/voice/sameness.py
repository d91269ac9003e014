"""What a front end offers for telling whether some speech is all one person's, and the search that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors
from voicegate.audio.utterance import Utterance
from voicegate.audio.vad import VOICED, Mask
from voicegate.voice.frontend import Voiceprint, unit
from voicegate.voice.pieces import Piece

_USUAL_FRAMES = 60
_USUAL_SIZE, _AMPLE_SIZE = 3.5, 10.0
_STARTS = 3
_FULLY_RAISED = 1.45  # times the pitch


@dataclass(frozen=True)
class Split:
    """The likeliest way for two people to have shared some pieces."""

    first: Mask
    """The pieces of whoever speaks first."""
    doubt: float
    """That they are one person. Over 0, one side is best left out; over 1, they are two people."""


class Sameness(Protocol):
    def split(self, pieces: Sequence[Piece]) -> Split:
        """Takes two pieces or more."""

    def margin(self, enrolled: Voiceprint, added: Voiceprint) -> float:
        """Positive if both are one person's."""


def pitch_of(utterances: Sequence[Utterance]) -> Voiceprint:
    """What a voiceprint keeps for `rise`."""
    frames = [block.speech for utterance in utterances for block in utterance.blocks if block.speech]
    pitches = np.concatenate([it.frames.log_pitch[it.usable & (it.frames.periodicity > VOICED)] for it in frames])
    return {"log_pitch": np.median(pitches, keepdims=True)} if len(pitches) else {}


def rise(enrolled: Voiceprint, added: Voiceprint) -> float:
    """How far the added voice is raised: 0 for not at all, to 1. A raised voice may be less like the enrolled one."""
    if "log_pitch" not in enrolled or "log_pitch" not in added:  # format 1 kept none
        return 0.5
    return float(np.clip((added["log_pitch"][0] - enrolled["log_pitch"][0]) / np.log(_FULLY_RAISED), 0, 1))


def weights_of(pieces: Sequence[Piece], vectors: Vectors, repeats: tuple[float, float]) -> Vectors:
    """How much each piece tells. Words that are said again tell little more, and would pass for a voice of their own.

    Between the two cosines of `repeats`, a pair of pieces goes from counting as two to counting as one.
    """
    frames = np.array([sum(block.speech.count for block in piece if block.speech) for piece in pieces])
    copies = np.interp(unit(vectors) @ unit(vectors).T, repeats, (0, 1)).sum(axis=1)
    return np.asarray(frames / _USUAL_FRAMES / np.maximum(copies, 1), np.float32)


def log_size(first: Mask, weights: Vectors) -> float:
    """How much a comparison of the two sides rests on; 0 for about 4 s on each. Words alone make short sides differ."""
    size = 1 / (1 / weights[first].sum() + 1 / weights[~first].sum())
    return float(np.log(np.minimum(size, _AMPLE_SIZE) / _USUAL_SIZE))


def best_split(vectors: Vectors, weights: Vectors, between: Vectors, turn_cost: float) -> tuple[Mask, float]:
    """Also returns the log odds of two voices against one, for each unit of weight.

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
        turns = np.count_nonzero(np.diff(sides), axis=1)
        return np.asarray(np.where(turns, gain.sum(axis=1) / 2 - turn_cost * turns, -np.inf))

    def climb(ranks: NDArray[np.intp]) -> Mask:
        """From the best cut of a ranking, moves one piece at a time while that helps."""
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
