"""This is `voicegate evaluate`, which measures who gets in on a folder of recordings."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from voicegate.decision.rules import Rules
from voicegate.gate.door import require_score_scale
from voicegate.gate.gate import Gate
from voicegate.recognition.voice.channel import dead_bands
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.system.settings import Mode
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.corpus import find_speakers
from voicegate.tools.evaluation.doors import Trial, doors_for_all
from voicegate.tools.evaluation.statistics import Scores
from voicegate.tools.evaluation.trials import (
    ProgressBar,
    cached_recordings,
    enrol_speakers,
    model_to_measure,
    no_progress,
)

_NARROW_BAND_DEAD_BANDS = 8
"""An enrolment with this many dead bands is narrow-band. It lies between low-rate MP3's 3 and a telephone's 14."""


@dataclass
class Evaluation:
    """An evaluation holds every trial of a folder's recordings, at the doors that its speakers were grouped into."""

    everyone: ModelGroup
    doors: list[ModelGroup]
    rules: Rules
    narrow: list[str] = field(default_factory=list)
    """These speakers have a narrow-band enrolment, such as one made over a telephone."""
    notes: list[str] = field(default_factory=list)
    not_enrolled: dict[str, str] = field(default_factory=dict)
    """These speakers were meant to be members, and could not be enrolled for this reason."""
    door_mode: Mode = "listen"
    """This is the mode of the gate whose settings were used. The trials are in listen mode, whatever it is."""
    trials: list[Trial] = field(default_factory=list)
    speakers: list[str] = field(default_factory=list)
    """This names the speaker of each recording."""
    scores: list[Scores] = field(default_factory=list)
    """For each recording, this holds the score against each of `names` at the end of the attempt."""

    @property
    def names(self) -> list[str]:
        return self.everyone.names

    @property
    def frontend(self) -> str:
        return self.everyone.model.id.frontend

    @property
    def threshold(self) -> float:
        return self.rules.threshold_for(len(self.doors[0].names))

    def add(self, recording: CachedRecording, file: str = "") -> None:
        """Plays a recording at the doors. A member of two doors counts only at the first, so none counts twice."""
        own = [door for door in self.doors if recording.speaker in door.names]
        for door in own[:1] + [door for door in self.doors if door not in own]:
            self.trials.append(Trial(recording.speaker, door in own, recording.play(self.rules, door).verdict, file))
        self.speakers.append(recording.speaker)
        self.scores.append(recording.final_scores())

    def split_scores(self) -> tuple[Scores, Scores]:
        """Returns the scores against the speaker's own voiceprint, and those against everyone else's."""
        own = np.array(self.speakers)[:, None] == np.array(self.names)
        return np.array(self.scores)[own], np.array(self.scores)[~own]

    def confusion(self) -> Counter[tuple[str, str]]:
        """Counts the recordings by speaker and best-scoring name, whether or not they were accepted."""
        heard = zip(self.speakers, self.scores, strict=True)
        return Counter((who, self.names[int(scores.argmax())]) for who, scores in heard if np.isfinite(scores).any())

    def closest_to(self, speaker: str) -> str:
        """Returns the other member against whom any of this speaker's recordings scored highest."""
        peaks = np.array(self.scores)[np.array(self.speakers) == speaker].max(axis=0)
        return max((peak, name) for peak, name in zip(peaks, self.names, strict=True) if name != speaker)[1]

    def __str__(self) -> str:
        return (
            f"{counted(len(self.speakers), 'attempt')} by {counted(len(set(self.speakers)), 'speaker')} at "
            f"{counted(len(self.doors), 'door')} of {len(self.doors[0].names)}, "
            f"in listen mode, with the {self.frontend} front end and a threshold of {self.threshold:.2f}."
        ) + " Your gate is in challenge mode, whose codes were not tried." * (self.door_mode == "challenge")


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun in the singular or the plural, such as "1 door" or "1,200 attempts"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def evaluate(
    gate: Gate,
    folder: Path,
    *,
    frontend: str | None = None,
    door_size: int = 4,
    strangers: Iterable[str] = (),
    tell: Callable[[str], None] = lambda _: None,
    progress: ProgressBar = no_progress,
) -> Evaluation:
    """Enrols a folder's speakers in memory, and plays their other recordings at doors of `door_size` members.

    It uses the gate's settings and, unless `frontend` is given, its model. The store is not changed.
    """
    notes: list[str] = []
    speakers, model = find_speakers(folder, strangers, notes.append), model_to_measure(gate, frontend)
    for note in notes:
        tell(note)
    require_score_scale(gate.settings)
    rules = gate.door.rules if model.calibration.is_fitted else replace(gate.door.rules, threshold=math.inf)
    voiceprints, speakers = enrol_speakers(model, speakers, tell, progress)
    everyone = ModelGroup.of_voiceprints(model, voiceprints)
    has_strangers = any(each.tests and each.name not in voiceprints for each in speakers)
    doors = [everyone.only(names) for names in doors_for_all(everyone.names, door_size, has_strangers)]
    narrow = [
        name
        for name, (voiceprint,) in voiceprints.items()
        if dead_bands(voiceprint["band_levels"]) >= _NARROW_BAND_DEAD_BANDS
    ]
    not_enrolled = {each.name: each.refusal for each in speakers if each.refusal}
    evaluation = Evaluation(everyone, doors, rules, narrow, notes, not_enrolled, gate.settings.gate.mode)
    files = (os.path.relpath(str(path), folder) for speaker in speakers for path in speaker.tests)
    for recording, file in zip(cached_recordings(speakers, everyone, progress), files, strict=True):
        evaluation.add(recording, file)
    return evaluation
