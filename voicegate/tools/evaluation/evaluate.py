"""Measures who gets in, on a folder of recordings."""

import math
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
from voicegate.tools.evaluation.corpus import find_speakers
from voicegate.tools.evaluation.doors import Trial, doors_for_all
from voicegate.tools.evaluation.replay import Replay
from voicegate.tools.evaluation.statistics import Scores
from voicegate.tools.evaluation.trials import ProgressBar, enrol_speakers, model_of, quietly, replays_of

_NARROW = 8  # dead bands; a telephone has 14, and low-rate MP3 has 3


@dataclass
class Evaluation:
    """Every trial of a folder's recordings at the doors that its speakers were cut into."""

    everyone: ModelGroup
    doors: list[ModelGroup]
    rules: Rules
    narrow: list[str] = field(default_factory=list)
    """Who was enrolled through a narrow band."""
    notes: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    speakers: list[str] = field(default_factory=list)
    """Of each recording."""
    scores: list[Scores] = field(default_factory=list)
    """Of each recording against each name, at the end of the attempt."""

    @property
    def names(self) -> list[str]:
        return self.everyone.names

    @property
    def frontend(self) -> str:
        return self.everyone.model.id.frontend

    @property
    def threshold(self) -> float:
        return self.rules.threshold_for(len(self.doors[0].names))

    def add(self, replay: Replay) -> None:
        """A member counts at their first door alone, so that every attempt weighs the same."""
        own = [door for door in self.doors if replay.speaker in door.names]
        for door in own[:1] + [door for door in self.doors if door not in own]:
            self.trials.append(Trial(replay.speaker, door in own, replay.play(self.rules, door).verdict))
        self.speakers.append(replay.speaker)
        self.scores.append(replay.final_scores())

    def split_scores(self) -> tuple[Scores, Scores]:
        """Against the speaker's own voiceprint, and against everyone else's."""
        own = np.array(self.speakers)[:, None] == np.array(self.names)
        return np.array(self.scores)[own], np.array(self.scores)[~own]

    def confusion(self) -> Counter[tuple[str, str]]:
        """How often each speaker's best-scoring name was each name, accepted or not."""
        heard = zip(self.speakers, self.scores, strict=True)
        return Counter((who, self.names[int(scores.argmax())]) for who, scores in heard if np.isfinite(scores).any())

    def closest_to(self, speaker: str) -> str:
        peaks = np.array(self.scores)[np.array(self.speakers) == speaker].max(axis=0)
        return max((peak, name) for peak, name in zip(peaks, self.names, strict=True) if name != speaker)[1]

    def __str__(self) -> str:
        return (
            f"{counted(len(self.speakers), 'attempt')} by {counted(len(set(self.speakers)), 'speaker')} at "
            f"{counted(len(self.doors), 'door')} of {len(self.doors[0].names)}, "
            f"with the {self.frontend} front end and a threshold of {self.threshold:.2f}."
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def evaluate(
    gate: Gate,
    folder: Path,
    *,
    frontend: str | None = None,
    door_size: int = 4,
    strangers: Iterable[str] = (),
    tell: Callable[[str], None] = lambda _: None,
    progress: ProgressBar = quietly,
) -> Evaluation:
    """With the gate's settings and front end, and the folder's own enrolments. The store is not changed."""
    notes = []

    def note(message: str) -> None:
        notes.append(message)
        tell(message)

    speakers, chosen = find_speakers(folder, strangers, note), model_of(gate, frontend)
    require_score_scale(gate.settings)
    rules = gate.door.rules if chosen.calibration.is_fitted else replace(gate.door.rules, threshold=math.inf)
    prints, speakers = enrol_speakers(chosen, speakers, note, progress)
    everyone, has_strangers = (
        ModelGroup.of_voiceprints(chosen, prints),
        any(each.tests and each.name not in prints for each in speakers),
    )
    doors = [everyone.only(names) for names in doors_for_all(everyone.names, door_size, has_strangers)]
    narrow = [name for name, (voiceprint,) in prints.items() if dead_bands(voiceprint["band_levels"]) >= _NARROW]
    evaluation = Evaluation(everyone, doors, rules, narrow, notes)
    for replay in replays_of(speakers, everyone, progress):
        evaluation.add(replay)
    return evaluation
