"""Plays one recording at many doors through the real `Listener`, without repeating the signal processing.

Measures do not depend on who is enrolled at a door, so each look is measured once, against everyone.
"""

import copy
import functools
from collections.abc import Callable

import numpy as np

from voicegate.audio.units import Samples, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.audio.vad import Speech, VoiceDetector
from voicegate.core.listener import Listener
from voicegate.core.recording import Outcome, judge
from voicegate.core.rules import Rules
from voicegate.voice.comparison import Comparison, Measures, Voices
from voicegate.voice.frontend import Roster

NEVER = Rules(threshold=np.inf)
"""Takes every look and accepts at none."""


class _Remembering(VoiceDetector):
    """Detects in each block once, however often the recording is played."""

    def __init__(self) -> None:
        super().__init__()
        self._found: list[Speech | None] = []
        self.place = 0

    def push(self, block: Samples) -> Speech | None:
        if self.place == len(self._found):
            self._found.append(super().push(block))
        self.place += 1
        return self._found[self.place - 1]


class _RememberedVoices:
    def __init__(self, voices: Voices, looks: dict[tuple[int, int], Measures]) -> None:
        self._voices, self._looks = voices, looks
        self.owners, self.centres = voices.owners, voices.centres
        self.traits, self.added_states = voices.traits, voices.added_states

    def begin(self) -> Callable[[Utterance], Measures]:
        return self._measure

    def _measure(self, utterance: Utterance) -> Measures:
        key = next(id(block.speech) for block in utterance.blocks if block.speech), len(utterance.blocks)
        if key not in self._looks:
            self._looks[key] = self._voices.begin()(utterance)
        return self._looks[key]

    def compare(self, measures: Measures) -> Comparison:
        return self._voices.compare(measures)


class Take:
    """One recording, and its measures against everyone."""

    def __init__(self, speaker: str, samples: Samples, everyone: Roster) -> None:
        self.speaker, self.everyone = speaker, everyone
        self._samples, self._detector = samples, _Remembering()
        self._looks: dict[tuple[int, int], Measures] = {}

    def play(self, rules: Rules, door: Roster | None = None) -> Outcome:
        """`door` comes from `everyone.of`; by default it is everyone."""
        roster = copy.copy(door or self.everyone)
        roster.voices = _RememberedVoices(roster.voices, self._looks)
        self._detector.place = 0
        return judge(Listener(roster, rules, detector=self._detector), [self._samples])

    @functools.cached_property
    def measures(self) -> Measures:
        """Of every look that could accept. Empty if there is none."""
        self.play(NEVER)
        looks = [look for look in self._looks.values() if look["seconds"][0] >= self.everyone.frontend.least_speech]
        return {name: np.concatenate([look[name] for look in looks]) for name in (looks[0] if looks else ())}

    @functools.cached_property
    def _comparison(self) -> Comparison:
        return self.everyone.voices.compare(self.measures)

    def final_scores(self) -> Vectors:
        """Against everyone, at the end of the longest attempt. Minus infinity if there is no speech."""
        looks = self.play(NEVER).looks
        return np.array(looks[-1].scores if looks else [-np.inf] * len(self.everyone.names), np.float32)

    def peak_scores(self, door: Roster) -> Vectors:
        """Against each member, the highest score at any look that could accept."""
        if not self.measures:
            return np.full(len(door.names), -np.inf, np.float32)
        return np.asarray(door.door.scores(self._comparison).max(axis=0))
