"""The neural front end: one embedding of all speech so far, against a few codewords for each member."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from voicegate.audio.fitted import fitted
from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.voice.calibration import Calibration
from voicegate.voice.channel import band_levels, dead_bands
from voicegate.voice.codebook import Codebooks
from voicegate.voice.frontend import Evidence, Identity, Voiceprint, added_states, unit
from voicegate.voice.neural.embedder import Embedder, FilterBanks, near_speech

FITTED = Path(__file__).with_name("neural.npz")
_WINDOW_FRAMES = 300
_COHORT_NEIGHBOURS = 5
_DEAD_BAND_HANDICAP = 0.009  # voices are more alike through a narrow band
_ADDED_STATE_HANDICAP = 0.08  # each further codeword is a further chance for a stranger


class Neural:
    looks: Sequence[Seconds] = (0.8, 1.4, 2.2)
    least_speech: Seconds = 0.8  # on a single word, strangers pass ten times as often
    costly = True

    def __init__(self, model: Path) -> None:
        self.embedder = Embedder(model)
        self.identity = Identity("neural", self.embedder.probe)
        self._fit = fitted(FITTED)
        known = self.identity.matches(Identity("neural", self._fit["probe"]))
        self.calibration = Calibration.shipped("neural") if known else None

    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint:
        samples = np.concatenate([part.blocks[i].samples for part in utterances for i in near_speech(part.blocks)])
        frames = FilterBanks().extend(samples)
        windows = np.array_split(frames, max(1, round(len(frames) / _WINDOW_FRAMES)))
        embeddings = np.array([self.embedder.embed(window) for window in windows])
        return {"embeddings": embeddings, "band_levels": band_levels(utterances)}

    def prepare(self, members: Sequence[Sequence[Voiceprint]]) -> Callable[[], Evidence]:
        """Each enrolment gives one codeword. Splitting it further lets more strangers in, and few more members."""
        books, handicaps = [], []
        for prints in members:
            codewords, bias = self.place(unit(np.array([part["embeddings"].mean(axis=0) for part in prints])))
            bias += _DEAD_BAND_HANDICAP * np.array([dead_bands(part["band_levels"]) for part in prints], np.float32)
            bias[1:] += _ADDED_STATE_HANDICAP * added_states(prints)
            books.append(codewords)
            handicaps.append(2 * bias)
        codebooks = Codebooks(books, handicaps)
        return lambda: _Looks(self, codebooks)

    def place(self, embeddings: Vectors) -> tuple[Vectors, Vectors]:
        """Shrinks what a room or a raised voice changes. Also returns each voice's handicap for being common."""
        if self.calibration is None:
            return unit(embeddings), np.zeros(len(embeddings), np.float32)
        placed = unit((embeddings - self._fit["mean"]) @ self._fit["projection"])
        neighbours = np.partition(placed @ self._fit["cohort"].T, -_COHORT_NEIGHBOURS)[:, -_COHORT_NEIGHBOURS:]
        return placed, neighbours.mean(axis=1) / 2


class _Looks:
    def __init__(self, frontend: Neural, codebooks: Codebooks) -> None:
        self._frontend, self._codebooks = frontend, codebooks
        self._filter_banks = FilterBanks()
        self._next_block = 0

    def scores(self, utterance: Utterance) -> Vectors:
        fresh = near_speech(utterance.blocks, self._next_block)
        self._next_block = fresh[-1] + 1
        frames = self._filter_banks.extend(np.concatenate([utterance.blocks[index].samples for index in fresh]))
        placed, bias = self._frontend.place(self._frontend.embedder.embed(frames)[None])
        raw: Vectors = 1 - self._codebooks.distortion(placed)[0] / 2 - bias
        if self._frontend.calibration is None:
            return raw
        return self._frontend.calibration.scores(raw)
