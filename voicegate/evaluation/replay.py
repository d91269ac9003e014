"""Plays one recording at many doors through the real `Listener`, without repeating the signal processing.

A member's score does not depend on who else is enrolled, so each look is scored once, against everyone.
"""

import copy
from collections.abc import Sequence

import numpy as np

from voicegate.audio.units import Samples, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.audio.vad import BLOCK, Speech, VoiceDetector
from voicegate.core.listener import Listener
from voicegate.core.recording import Outcome, judge
from voicegate.core.rules import Rules
from voicegate.voice.frontend import Roster

NEVER = Rules(threshold=np.inf)
"""Takes every look and accepts at none."""


class _Replayed(VoiceDetector):
    def __init__(self, found: Sequence[Speech | None]) -> None:
        self._found = iter(found)

    def push(self, block: Samples) -> Speech | None:
        return next(self._found)


class Take:
    """One recording, and its scores against everyone."""

    def __init__(self, speaker: str, samples: Samples, everyone: Roster) -> None:
        self.speaker = speaker
        self._samples = np.pad(samples, (0, -len(samples) % BLOCK))
        self._everyone = everyone
        detector = VoiceDetector()
        self._found = [detector.push(block) for block in self._samples.reshape(-1, BLOCK)]
        self._scores: dict[tuple[int, int], Vectors] = {}

    def play(self, rules: Rules, door: Sequence[str] | None = None) -> Outcome:
        """`door` names who is enrolled; everyone, if None."""
        roster = copy.copy(self._everyone)
        roster.names = list(door or self._everyone.names)
        columns = [self._everyone.names.index(name) for name in roster.names]
        roster.begin = lambda: _Columns(self, columns)
        return judge(Listener(roster, rules, detector=_Replayed(self._found)), [self._samples])

    def scores(self, utterance: Utterance) -> Vectors:
        key = next(id(block.speech) for block in utterance.blocks if block.speech), len(utterance.blocks)
        if key not in self._scores:
            self._scores[key] = self._everyone.begin().scores(utterance)
        return self._scores[key]

    def final_scores(self) -> Vectors:
        """Against everyone, at the end of the longest attempt. Minus infinity if there is no speech."""
        looks = self.play(NEVER).looks
        return np.array(looks[-1].scores if looks else [-np.inf] * len(self._everyone.names), np.float32)

    def peak_scores(self) -> Vectors:
        """Against everyone, the highest score at any look that could accept."""
        least = self._everyone.frontend.least_speech
        looks = [look.scores for look in self.play(NEVER).every_look if look.speech_seconds >= least]
        return np.asarray(np.max([[-np.inf] * len(self._everyone.names), *looks], axis=0), np.float32)


class _Columns:
    def __init__(self, take: Take, columns: list[int]) -> None:
        self._take, self._columns = take, columns

    def scores(self, utterance: Utterance) -> Vectors:
        return self._take.scores(utterance)[self._columns]
