"""One set of speakers, all enrolled at once, from which any door can be cut."""

import contextlib
import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import share
from voicegate.audio.recordings import Recording
from voicegate.audio.units import SAMPLE_RATE
from voicegate.decision.events import Verdict
from voicegate.decision.evidence import REACH
from voicegate.decision.rules import Rules
from voicegate.errors import EnrolmentError
from voicegate.gate.gate import Gate
from voicegate.gate.recorder import StoreRecorder
from voicegate.recognition.voice.model import SpeakerModel, Voiceprint
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.system.settings import Settings, VoiceSettings
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.corpus import Speaker
from voicegate.tools.evaluation.doors import Trial, admission_rate, cut_doors
from voicegate.tools.evaluation.trials import cached_recordings, enrol_speakers

RULES = Rules()
DRAWS_OF_20 = 10


class EnrolledSet:
    """The speakers' voiceprints under one model, and their test recordings, ready to be played."""

    def __init__(self, model: SpeakerModel, speakers: Sequence[Speaker], network: Path) -> None:
        self.model = model
        self.voiceprints, speakers = enrol_speakers(model, speakers, print)
        self.everyone = ModelGroup.of_voiceprints(model, self.voiceprints)
        self.recordings = list(cached_recordings(speakers, self.everyone))
        self._settings = Settings(voice=VoiceSettings(frontend=model.id.frontend, model=network))

    def doors(self, size: int) -> list[ModelGroup]:
        """Small doors are cut in order of name. Doors of 20 are seeded draws, since a set holds too few to cut."""
        names, rng = self.everyone.names, np.random.default_rng(0)
        if size < 20:
            return [self.everyone.only(door) for door in cut_doors(names, size)]
        draws = DRAWS_OF_20 if len(names) > size else 0
        return [self.everyone.only(sorted(map(str, rng.choice(names, size, replace=False)))) for _ in range(draws)]

    def play(self, doors: Iterable[ModelGroup], recordings: Sequence[CachedRecording] | None = None) -> list[Trial]:
        """Plays every recording at every door."""
        return [
            Trial(recording.speaker, recording.speaker in door.names, _verdict(recording, door))
            for door in doors
            for recording in recordings or self.recordings
        ]

    def after_adding(self, name: str, recordings: Sequence[Recording]) -> list[Voiceprint]:
        """The member's voiceprints after `enroll --add`, which may refuse."""
        with self._gate([name]) as gate:
            with contextlib.suppress(EnrolmentError):
                gate.enroll(name, recordings, SAMPLE_RATE, add=True)
            return gate.store.voiceprints(name)

    def after_learning(
        self, door: ModelGroup, attempts: Iterable[tuple[CachedRecording, bool]]
    ) -> tuple[ModelGroup, float]:
        """The door and its caution once it has heard the attempts. Each comes with whether it is a live answer."""
        as_an_answer = copy.copy(self.model)
        as_an_answer.looks = ()  # an answer to a challenge is judged only at its end
        with self._gate(door.names) as gate:
            recorder = StoreRecorder(gate.door)

            def door_now(model: SpeakerModel) -> tuple[ModelGroup, float]:
                roster = gate.door.roster()
                # Cached mfcc distortions are against everyone's codebooks, so they need the door as it was cut.
                group = copy.copy(roster.groups[0] if model.learns else door)
                group.model = model
                return group, roster.caution

            for recording, is_live in attempts:
                verdict = recording.play(RULES, *door_now(as_an_answer if is_live else self.model)).verdict
                recorder.learn_from(replace(verdict, answered=is_live))
            return door_now(self.model)

    def _gate(self, names: Iterable[str]) -> Gate:
        gate = Gate(self._settings, in_memory=True)
        for name in names:
            gate.store.enrol(name, "new", self.model.id, self.voiceprints[name][0], 0)
        return gate


def _verdict(recording: CachedRecording, door: ModelGroup) -> Verdict:
    """Streams the recording, unless none of its looks comes near enough to be accepted or kept."""
    has_second_utterance = (np.diff(recording.measurements.get("seconds", [0])) < 0).any()
    if recording.peak_scores(door).max() < RULES.threshold_for(len(door.names)) - REACH * has_second_utterance - 0.1:
        return Verdict("no_match")
    return recording.play(RULES, door).verdict


def strangers_in(trials: Iterable[Trial]) -> str:
    """A table's cell."""
    rate = admission_rate(trials, members=False)
    return share(rate.count, rate.trials) if rate.trials else ""


def members_in(trials: Iterable[Trial]) -> str:
    """A table's cell."""
    rate = admission_rate(trials, members=True)
    return f"{rate.share:.1%}" if rate.trials else ""
