"""Measures who gets in, on a folder of recordings."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from voicegate.core.rules import Rules
from voicegate.evaluation.corpus import find_speakers
from voicegate.evaluation.doors import Trial, doors_for_all
from voicegate.evaluation.replay import Take
from voicegate.evaluation.statistics import Scores
from voicegate.evaluation.trials import Progress, enrol_speakers, frontend_of, quietly, take_in
from voicegate.library.frontends import require_on_scale
from voicegate.library.gate import Gate
from voicegate.voice.channel import dead_bands
from voicegate.voice.frontend import Roster

_NARROW = 8  # dead bands; a telephone has 14, and low-rate MP3 has 3


@dataclass
class Evaluation:
    everyone: Roster
    doors: list[Roster]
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
        return self.everyone.frontend.identity.frontend

    @property
    def threshold(self) -> float:
        return self.rules.threshold_at(self.doors[0])

    def add(self, take: Take) -> None:
        """A member counts at their first door alone, so that every attempt weighs the same."""
        own = [door for door in self.doors if take.speaker in door.names]
        for door in own[:1] + [door for door in self.doors if door not in own]:
            self.trials.append(Trial(take.speaker, door in own, take.play(self.rules, door).verdict))
        self.speakers.append(take.speaker)
        self.scores.append(take.final_scores())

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


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def evaluate(
    gate: Gate,
    folder: Path,
    *,
    frontend: str | None = None,
    door_size: int = 4,
    strangers: Iterable[str] = (),
    tell: Callable[[str], None] = lambda _: None,
    progress: Progress = quietly,
) -> Evaluation:
    """With the gate's settings and front end, and the folder's own enrolments. The store is not changed."""
    notes = []

    def note(message: str) -> None:
        notes.append(message)
        tell(message)

    speakers, chosen = find_speakers(folder, strangers, note), frontend_of(gate, frontend)
    require_on_scale(chosen.calibration is not None, gate.settings)
    prints, speakers = enrol_speakers(chosen, speakers, note, progress)
    everyone, has_strangers = Roster(chosen, prints), any(each.tests and each.name not in prints for each in speakers)
    doors = [everyone.of(names) for names in doors_for_all(everyone.names, door_size, has_strangers)]
    narrow = [name for name, (voiceprint,) in prints.items() if dead_bands(voiceprint["band_levels"]) >= _NARROW]
    evaluation = Evaluation(everyone, doors, replace(gate.membership.rules, require_claim=False), narrow, notes)
    for take in take_in(speakers, everyone, progress):
        evaluation.add(take)
    return evaluation
