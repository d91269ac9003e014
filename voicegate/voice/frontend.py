"""What a front end offers: voiceprints from enrolment, and scores that grow with an utterance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.voice.calibration import Calibration

Voiceprint: TypeAlias = dict[str, Vectors]
"""What one enrolment leaves. Each `enroll --add` gives the member another."""


@dataclass(frozen=True, eq=False)
class Identity:
    """Recognises a front end and model by its output on a fixed probe, since equal weights can differ in bytes."""

    frontend: str
    probe: Vectors

    def matches(self, other: "Identity") -> bool:
        return (
            self.frontend == other.frontend
            and self.probe.shape == other.probe.shape
            and bool(np.linalg.norm(self.probe - other.probe) <= 0.02 * np.linalg.norm(self.probe))
        )


class Evidence(Protocol):
    def scores(self, utterance: Utterance) -> Vectors:
        """One score for each member, on all speech so far. The utterance may only have grown since the last call."""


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

    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint: ...

    def prepare(self, members: Sequence[Sequence[Voiceprint]]) -> Callable[[], Evidence]:
        """Builds the members' codebooks. Each call of the result starts an attempt."""


class Roster:
    """The members, ready to be scored."""

    def __init__(self, frontend: Frontend, members: dict[str, list[Voiceprint]]) -> None:
        self.frontend = frontend
        self.names = list(members)
        self.begin = frontend.prepare(list(members.values()))


def added_states(prints: Sequence[Voiceprint]) -> float:
    """How much `enroll --add` has widened a voiceprint: 0 for none, 1 for one state, and slowly more after that."""
    return 1 + math.log10(len(prints) - 1) if len(prints) > 1 else 0.0


def unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9), np.float32)
