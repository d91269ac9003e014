"""Cuts an enrolment into pieces of under a second of speech, each likely to be one person's, and joins them again."""

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.utterance import Block, Utterance

Piece: TypeAlias = list[Block]

_FEWEST, _MOST = 4, 10  # blocks of speech
_LONG_PAUSE = 4


def pieces_of(utterances: Sequence[Utterance]) -> list[Piece]:
    """Every block is in one piece. Cuts fall in the longest pauses, or else where the speech is weakest."""
    pieces = []
    for blocks in (utterance.blocks for utterance in utterances):
        spoken = np.flatnonzero([block.speech is not None for block in blocks])
        levels = np.log([it.frames.bands[it.usable].sum(axis=1).max() for block in blocks if (it := block.speech)])
        pauses = np.diff(spoken) - 1
        cuts = _cuts(pauses, 100 * pauses - levels[1:] - levels[:-1], 0, len(spoken))
        edges = [0, *(int(spoken[cut - 1] + spoken[cut] + 1) // 2 for cut in cuts), len(blocks)]
        pieces += [blocks[start:end] for start, end in pairwise(edges)]
    return pieces


def _cuts(pauses: NDArray[np.intp], merits: NDArray[np.float64], start: int, end: int) -> list[int]:
    if end - start < 2 * _FEWEST:
        return []
    cut = start + _FEWEST + int(merits[start + _FEWEST - 1 : end - _FEWEST].argmax())
    if end - start <= _MOST and pauses[cut - 1] < _LONG_PAUSE:
        return []
    return [*_cuts(pauses, merits, start, cut), cut, *_cuts(pauses, merits, cut, end)]


def keep_only(utterances: Sequence[Utterance], wanted: Iterable[Block]) -> list[Utterance]:
    """An utterance comes apart wherever some of it is left out."""
    kept = set(map(id, wanted))
    runs = (
        Utterance(run)
        for utterance in utterances
        for is_kept, run in groupby(utterance.blocks, lambda block: id(block) in kept)
        if is_kept
    )
    return [run for run in runs if run.speech_seconds]
