"""The neural front end: one embedding of all speech so far, against a few codewords for each member."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from voicegate.audio.fitted import fitted
from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.errors import ModelError
from voicegate.voice.calibration import Calibration, Traits
from voicegate.voice.channel import band_levels, dead_bands
from voicegate.voice.comparison import Comparison, Measures, added_states, attempt_traits, measures_of, strangeness
from voicegate.voice.frontend import PROBES, Identity, Voiceprint, same_probe, unit
from voicegate.voice.learning import LearntVoice
from voicegate.voice.neural.embedder import Embedder, FilterBanks, near_speech

SPACE = Path(__file__).with_name("space.npz")
_WINDOW_FRAMES = 300
_USUAL_STEADINESS = 0.7
_LEAST_STEADINESS = 0.55
_LEARNT_HANDICAP = 0.04  # what a member's attempts share with a stranger's, the door's noise above all, is learnt too


class Neural:
    looks: Sequence[Seconds] = (0.8, 1.4, 2.2)
    least_speech: Seconds = 0.8  # on a single word, strangers pass ten times as often
    costly = True

    def __init__(self, model: Path) -> None:
        self.embedder = Embedder(model)
        self.identity = Identity("neural", self.embedder.probe)
        if self.identity.is_miscomputed:
            raise ModelError(
                "This onnxruntime computes the speaker model wrongly; run `pip install 'onnxruntime>=1.29'`."
            )
        known = same_probe(fitted(PROBES)["right"], self.embedder.probe)
        self.calibration = Calibration.shipped("neural") if known else None
        self.space = fitted(SPACE)

    @property
    def learns(self) -> bool:
        return self.calibration is not None

    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint:
        samples = np.concatenate([part.blocks[i].samples for part in utterances for i in near_speech(part.blocks)])
        frames = FilterBanks().extend(samples)
        windows = np.array_split(frames, max(1, round(len(frames) / _WINDOW_FRAMES)))
        embeddings = np.array([self.embedder.embed(window) for window in windows])
        return {"embeddings": embeddings, "band_levels": band_levels(utterances)}

    def prepare(self, members: Sequence[Sequence[Voiceprint]], learnt: Sequence[LearntVoice | None]) -> "_Codewords":
        return _Codewords(self, members, learnt)

    def project(self, embeddings: Vectors) -> Vectors:
        """Shrinks what a room or a raised voice changes, and what whole populations share."""
        return (embeddings - self.space["mean"]) @ self.space["projection"] if self.calibration else embeddings


class _Codewords:
    """Each enrolment gives one. Splitting it further lets more strangers in, and few more members."""

    def __init__(
        self, frontend: Neural, members: Sequence[Sequence[Voiceprint]], learnt: Sequence[LearntVoice | None]
    ) -> None:
        self._frontend = frontend
        states = [state for prints in members for state in prints]
        self.owners = np.repeat(np.arange(len(members)), [len(prints) for prints in members])
        added = [added_states(len(prints)) * (index > 0) for prints in members for index in range(len(prints))]
        self.added_states = np.array(added, np.float32)
        projected = [frontend.project(state["embeddings"]) for state in states]
        # Left unnormalised, a mean gives the mean cosine with its windows, which the enrolment's length does not move.
        self._codewords = np.array([unit(windows).mean(axis=0) for windows in projected])
        self.centres = unit(self._codewords)
        self._handicaps = np.zeros(len(states), np.float32)
        self.traits: Traits = {}
        if frontend.calibration is None:
            self._codewords = self.centres
            return
        self.traits = _enrolment_traits(states, projected, frontend.space)
        for first, voice in zip(np.searchsorted(self.owners, range(len(members))), learnt, strict=True):
            if voice:
                lesson = frontend.project(voice.mean) / np.linalg.norm(projected[first], axis=1).mean()
                self._codewords[first] += voice.share * (lesson - self._codewords[first])
                self._handicaps[first] = _LEARNT_HANDICAP * voice.share

    def begin(self) -> Callable[[Utterance], Measures]:
        return _Looks(self._frontend.embedder).measure

    def compare(self, measures: Measures) -> Comparison:
        placed = unit(self._frontend.project(unit(measures["vector"])))
        # The model's output grows where it has learnt few voices, and there all voices lie closer together.
        traits = {"magnitude": np.linalg.norm(measures["vector"], axis=1)}
        traits |= attempt_traits(measures, self._frontend.least_speech)
        return Comparison(placed @ self._codewords.T - self._handicaps, placed, traits)


def _enrolment_traits(states: Sequence[Voiceprint], projected: Sequence[Vectors], space: dict[str, Vectors]) -> Traits:
    means = np.array([state["embeddings"].mean(axis=0) for state in states])
    return {
        "steadiness": np.array([_steadiness(unit(windows)) for windows in projected], np.float32),
        "narrowness": np.array([dead_bands(state["band_levels"]) ** 2 / 10 for state in states], np.float32),
        "strangeness": strangeness(unit(means), space),
        "plainness": means @ unit(space["usual"]),
    }


def _steadiness(windows: Vectors) -> float:
    """The mean cosine between an enrolment's windows. What makes a population alike makes these alike too."""
    count, total = len(windows), windows.sum(axis=0)
    if count == 1:
        return _USUAL_STEADINESS
    return max(float(total @ total - count) / (count * (count - 1)), _LEAST_STEADINESS)


class _Looks:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._filter_banks = FilterBanks()
        self._next_block = 0

    def measure(self, utterance: Utterance) -> Measures:
        fresh = near_speech(utterance.blocks, self._next_block)
        self._next_block = fresh[-1] + 1
        frames = self._filter_banks.extend(np.concatenate([utterance.blocks[index].samples for index in fresh]))
        return measures_of(utterance, vector=self._embedder.output(frames))
