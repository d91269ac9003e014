"""What a front end offers: voiceprints from enrolment, and scores that grow with an utterance."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, TypeAlias

import numpy as np

from voicegate.audio.fitted import fitted
from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.voice.calibration import Calibration
from voicegate.voice.comparison import Measures, Voices
from voicegate.voice.comparison import unit as unit
from voicegate.voice.door import Door
from voicegate.voice.learning import LearntVoice, Wariness

Voiceprint: TypeAlias = dict[str, Vectors]
"""What one enrolment leaves. Each `enroll --add` gives the member another."""

PROBES = Path(__file__).with_name("probes.npz")
"""The calibrated speaker model's answer to the probe: `right`, and `miscomputed` by onnxruntime before 1.29."""


def same_probe(one: Vectors, other: Vectors) -> bool:
    return one.shape == other.shape and bool(np.linalg.norm(one - other) <= 0.02 * np.linalg.norm(one))


@dataclass(frozen=True, eq=False)
class Identity:
    """Recognises a front end and model by its output on a fixed probe, since equal weights can differ in bytes."""

    frontend: str
    probe: Vectors

    @property
    def is_miscomputed(self) -> bool:
        return same_probe(fitted(PROBES)["miscomputed"], self.probe)

    def matches(self, other: "Identity") -> bool:
        """An old runtime gets the probe far more wrong than it gets an enrolment, so its voiceprints still serve."""
        probes = (fitted(PROBES)["right"] if each.is_miscomputed else each.probe for each in (self, other))
        return self.frontend == other.frontend and same_probe(*probes)


class Frontend(Protocol):
    identity: Identity
    calibration: Calibration | None
    """None for a model that the shipped calibration does not cover. Its scores are plain cosines."""
    looks: Sequence[Seconds]
    """The amounts of speech at which the decider looks, besides the end."""
    least_speech: Seconds
    """No accept rests on less."""
    costly: bool
    """Whether a look is worth skipping."""

    @property
    def learns(self) -> bool:
        """Whether its voiceprints gain from accepted attempts."""

    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint: ...

    def prepare(self, members: Sequence[Sequence[Voiceprint]], learnt: Sequence[LearntVoice | None]) -> Voices: ...


class Roster:
    """The members, ready to be scored. A member's score depends on who else is in it."""

    def __init__(
        self,
        frontend: Frontend,
        members: Mapping[str, Sequence[Voiceprint]],
        learnt: Mapping[str, LearntVoice] | None = None,
        wariness: Wariness | None = None,
    ) -> None:
        self.frontend = frontend
        self.names = list(members)
        self.caution = wariness.caution if wariness else 0.0
        """The decades by which this door has raised its own threshold."""
        self.voices = frontend.prepare(list(members.values()), [(learnt or {}).get(name) for name in members])
        self.door = Door(self.voices, np.arange(len(members)), frontend.calibration)
        self._places = {name: index for index, name in enumerate(members)}

    def of(self, names: Sequence[str]) -> Self:
        """The roster of a door with only these members. It shares their codebooks, and so their measures."""
        part = copy.copy(self)
        part.names = list(names)
        part.door = Door(self.voices, np.array([self._places[name] for name in names]), self.frontend.calibration)
        return part

    def begin(self) -> "Evidence":
        return Evidence(self, self.voices.begin())


class Evidence:
    """One attempt against a roster."""

    def __init__(self, roster: Roster, measure: Callable[[Utterance], Measures]) -> None:
        self._roster, self._measure = roster, measure
        self.voice: Vectors | None = None
        """What a voiceprint could learn from the last look."""

    def scores(self, utterance: Utterance) -> Vectors:
        """One score for each member, on all speech so far. The utterance may only have grown since the last call."""
        roster, measures = self._roster, self._measure(utterance)
        if roster.frontend.learns:
            self.voice = unit(measures["vector"][0])
        return np.asarray(roster.door.scores(roster.voices.compare(measures))[0])
