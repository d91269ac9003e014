"""This module plays one recording at many doors through a real session, without repeating the signal processing.

A look is one scoring of the speech heard so far. What a model measures at a look does not depend on who is enrolled, so
it is measured once and used at every door.
"""

import copy
import functools
from collections.abc import Callable
from typing import Self

import numpy as np

from voicegate.audio.units import Samples, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.audio.voice_activity import SpeechFrames, VoiceActivityDetector
from voicegate.decision.rules import Rules
from voicegate.gate.door import FixedDoor
from voicegate.gate.session import Outcome, RecordingSession
from voicegate.recognition.voice.model import Comparison, Measurements, Scorer
from voicegate.recognition.voice.roster import ModelGroup, Roster

NEVER = Rules(threshold=np.inf)
"""Under these rules a session accepts nobody, and so takes every look."""


class _CachingDetector(VoiceActivityDetector):
    """This detects voice activity in each block only once. Set `position` to 0 before playing the recording again."""

    def __init__(self) -> None:
        super().__init__()
        self._found: list[SpeechFrames | None] = []
        self.position = 0

    def push(self, block: Samples) -> SpeechFrames | None:
        if self.position == len(self._found):
            self._found.append(super().push(block))
        self.position += 1
        return self._found[self.position - 1]


class _CachingScorer(Scorer):
    """This measures each look at a recording only once, however often the recording is played."""

    def __init__(self, scorer: Scorer, looks: dict[tuple[int, int], Measurements]) -> None:
        self._scorer, self._looks = scorer, looks

    def begin(self) -> Callable[[Utterance], Measurements]:
        return self._measure

    def _measure(self, utterance: Utterance) -> Measurements:
        # A look is known by its first speech and its length. The detector's cache keeps that object, and so its id.
        key = next(id(block.speech) for block in utterance.blocks if block.speech), len(utterance.blocks)
        if key not in self._looks:
            self._looks[key] = self._scorer.begin()(utterance)
        return self._looks[key]

    def compare(self, measurements: Measurements) -> Comparison:
        return self._scorer.compare(measurements)


class CachedRecording:
    """This is one recording, ready to be played at any door whose members are among `everyone`."""

    def __init__(self, speaker: str, samples: Samples, everyone: ModelGroup) -> None:
        self.speaker, self.everyone = speaker, everyone
        self._samples, self._detector = samples, _CachingDetector()
        self._looks: dict[tuple[int, int], Measurements] = {}

    def play(self, rules: Rules, door: ModelGroup | None = None, caution: float = 0.0) -> Outcome:
        """Judges the recording at a door, which by default has everyone as its members.

        The door must come from `everyone.only`, or be a group of the same neural model.
        """
        group = copy.copy(door or self.everyone)
        group.scorer = _CachingScorer(group.scorer, self._looks)
        self._detector.position = 0
        session = RecordingSession(FixedDoor(Roster([group], caution), rules), detector=self._detector)
        return session.judge([self._samples])

    @functools.cached_property
    def measurements(self) -> Measurements:
        """These are the measurements of every look that has enough speech for an accept. They may be empty."""
        self.play(NEVER)
        looks = [look for look in self._looks.values() if look["seconds"][0] >= self.everyone.model.least_speech]
        return {name: np.concatenate([look[name] for look in looks]) for name in (looks[0] if looks else ())}

    @functools.cached_property
    def _comparison(self) -> Comparison:
        return self.everyone.scorer.compare(self.measurements)

    def without_audio(self) -> Self:
        """Measures the recording and drops its audio, so that thousands fit in memory. It cannot be played again."""
        _ = self.measurements
        self._samples, self._detector, self._looks = self._samples[:0].copy(), _CachingDetector(), {}
        return self

    def final_scores(self) -> Vectors:
        """Returns the score against each of `everyone` at the last look, or minus infinity if there is no speech."""
        looks = self.play(NEVER).looks
        return np.array(looks[-1].scores if looks else [-np.inf] * len(self.everyone.names), np.float32)

    def peak_scores(self, door: ModelGroup) -> Vectors:
        """Returns the highest score against each member of the door, over the looks that have enough speech."""
        return self._peaks(door, door.scores)

    def peak_similarities(self, door: ModelGroup) -> Vectors:
        """Returns what `peak_scores` does, but as similarities before calibration."""
        return self._peaks(door, lambda comparison: door.best_of_each(door.similarity(comparison)))

    def _peaks(self, door: ModelGroup, of_looks: Callable[[Comparison], Vectors]) -> Vectors:
        if not self.measurements:
            return np.full(len(door.names), -np.inf, np.float32)
        return np.asarray(of_looks(self._comparison).max(axis=0))
