"""What a speaker model must offer: voiceprints from an enrolment, and similarities that grow with an utterance."""

import copy
import functools
import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from voicegate.audio.parameters import load_parameters
from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.recognition.playback.reference import Reference
from voicegate.recognition.voice.calibration import Calibration, Quality
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.learning import LearntVoice
from voicegate.recognition.voice.speaker_change import Segment, Split

Voiceprint: TypeAlias = dict[str, Vectors]
"""The named arrays that one enrolment leaves. Each `enroll --add` gives the member another."""
Measurements: TypeAlias = dict[str, Vectors]
"""What a model took from an attempt's speech, before any calibration. Each array has a row for each look."""

_PROBE_TOLERANCE = 0.02
"""How much two runs of one model may differ. Processors differ by far less, and models by far more."""
_SNR_RANGE = (15.0, 30.0)
"""In dB. Chosen narrow, so that someone who makes a noise can hardly lower the offset that they must beat."""


@dataclass(frozen=True, eq=False)
class ModelId:
    """Names a speaker model, and recognises it by its output on a fixed input, the probe.

    A file's hash would not do, since the same weights can be exported to different bytes.
    """

    name: str
    """The name of a shipped bundle, or `onnx-` and a hash for any other model."""
    frontend: str
    probe: Vectors

    @classmethod
    def of_unknown(cls, frontend: str, probe: Vectors) -> Self:
        """The id of a model that has no bundle. Two machines may name it differently, so compare with `matches`."""
        return cls(f"onnx-{hashlib.sha256(probe.tobytes()).hexdigest()[:8]}", frontend, probe)

    def matches(self, other: "ModelId") -> bool:
        if (self.frontend, self.probe.shape) != (other.frontend, other.probe.shape):
            return False
        return bool(np.linalg.norm(self.probe - other.probe) <= _PROBE_TOLERANCE * np.linalg.norm(self.probe))


@dataclass(frozen=True)
class Bundle:
    """The folder of all that was fitted for one shipped model.

    Its `model.json` holds the front end, the calibration and where to download the network. Its `.npz` files hold the
    probe, the projection and any other arrays. The scripts in `fitting/` write them.
    """

    name: str

    @functools.cached_property
    def folder(self) -> Path:
        return Path(__file__).with_name("bundles") / self.name

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = json.loads((self.folder / "model.json").read_text())
        return config

    @property
    def id(self) -> ModelId:
        return ModelId(self.name, self.config["frontend"], self.arrays("probe")["probe"])

    @property
    def calibration(self) -> Calibration:
        return Calibration(**self.config["calibration"])

    @property
    def digit_fusion(self) -> dict[str, float]:
        return dict(self.config["digit_fusion"])

    def arrays(self, file: str) -> dict[str, Vectors]:
        """The arrays of one of its `.npz` files. They are read once."""
        return _arrays(self.folder, file)


@functools.cache
def _arrays(folder: Path, file: str) -> dict[str, Vectors]:
    return load_parameters(folder / f"{file}.npz")


MFCC, CAMPPLUS = Bundle("mfcc"), Bundle("campplus")


@dataclass(eq=False)
class Codebook:
    """One or more of a member's voiceprints, in the form in which speech is scored against them."""

    codewords: Vectors
    """Laid out as its model needs them."""
    means: Vectors
    """Unit vectors that sum up the voice, a row each. The last is the centre, by which members are compared."""
    quality: dict[str, float]
    """The enrolment's quality measures."""
    voiceprints: int
    """How many voiceprints a stranger gets a chance against through this codebook and those before it."""
    reference: Reference
    """What the playback check expects of speech that matches this codebook."""
    offset: float = 0.0
    """What is taken off every similarity to this codebook."""

    @property
    def further_chances(self) -> float:
        """What an added voiceprint costs in score. Together, all of them give a stranger a quarter more chances."""
        return 0.6 + math.log10(self.voiceprints - 1) if self.voiceprints > 1 else 0.0


@dataclass(frozen=True)
class Comparison:
    """An attempt set against every codebook. Each array has a row for each look."""

    similarity: Vectors
    """A column for each codebook."""
    embedding: Vectors
    """Unit vectors, in the space of the codebooks' centres."""
    quality: Quality
    """The attempt's quality measures."""


class Scorer(ABC):
    """Compares attempts with a fixed list of codebooks. No result depends on which other codebooks are in the list."""

    @abstractmethod
    def begin(self) -> Callable[[Utterance], Measurements]:
        """Starts an attempt. The utterance may only grow from one call of the result to the next."""

    @abstractmethod
    def compare(self, measurements: Measurements) -> Comparison:
        """Works out the similarity of each look to each codebook."""


class SpeakerModel(ABC):
    """A way to tell voices apart. It holds no state, so the gates of one process share it."""

    id: ModelId
    calibration: Calibration
    looks: Sequence[Seconds]
    """The amounts of speech at which an attempt is scored, besides its end."""
    least_speech: Seconds
    """No accept rests on less."""
    is_costly = False
    """Whether a look takes so long that one which can hardly pass should be skipped."""
    learns = False
    """Whether its codebooks gain from a member's accepted attempts."""
    bundle: Bundle | None = None
    """None for a model of the owner's own, which `voicegate tune` must calibrate."""

    @functools.cached_property
    def digit_fusion(self) -> dict[str, float]:
        """The weights for `fused_scores`. A model of the owner's own takes those of `mfcc`, which trust it less."""
        return (self.bundle or MFCC).digit_fusion

    def with_calibration(self, calibration: Calibration) -> Self:
        calibrated = copy.copy(self)
        calibrated.calibration = calibration
        return calibrated

    @abstractmethod
    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint:
        """Sums up one person's speech. The result must not allow the audio to be rebuilt."""

    @abstractmethod
    def codebooks(self, voiceprints: Sequence[Voiceprint], learnt: LearntVoice | None = None) -> list[Codebook]:
        """Prepares one member for scoring. Adding a voiceprint must not lower their score against the first."""

    @abstractmethod
    def scorer(self, codebooks: Sequence[Codebook]) -> Scorer:
        """Lays out the codebooks of a whole door, so that one product serves them all."""

    @abstractmethod
    def split(self, segments: Sequence[Segment]) -> Split:
        """Finds the likeliest way for two people to have shared two or more segments of an enrolment."""

    @abstractmethod
    def same_speaker_margin(self, enrolled: Voiceprint, added: Voiceprint) -> float:
        """Positive if both voiceprints are one person's."""


def measurements_of(utterance: Utterance, **vectors: Vectors) -> Measurements:
    """One look: a model's own vectors, with the length and the signal-to-noise ratio of the speech."""
    values = {"seconds": utterance.speech_seconds, "snr": utterance.snr, **vectors}
    return {name: np.asarray(value, np.float32)[None] for name, value in values.items()}


def pooled(earlier: Measurements, later: Measurements) -> Measurements:
    """What two utterances amount to together, row by row. Each counts by its length."""
    seconds = earlier["seconds"] + later["seconds"]

    def mean(first: Vectors, second: Vectors) -> Vectors:
        return np.asarray(((first.T * earlier["seconds"] + second.T * later["seconds"]) / seconds).T)

    # The vector keeps its usual length, because that is a quality measure.
    vectors = earlier["vector"], later["vector"]
    vector = unit(mean(*map(unit, vectors))) * mean(*(np.linalg.norm(each, axis=1) for each in vectors))[:, None]
    return {name: mean(earlier[name], later[name]) for name in later} | {"seconds": seconds, "vector": vector}


def attempt_quality(measurements: Measurements, least_speech: Seconds) -> Quality:
    """The quality measures that every model uses. Short or noisy speech resembles every voiceprint less."""
    return {
        "inverse_duration": 1 / np.maximum(measurements["seconds"], least_speech),
        "snr": measurements["snr"].clip(*_SNR_RANGE),
    }


def atypicality(vector: Vectors, population: dict[str, Vectors]) -> float:
    """The Mahalanobis distance from ordinary adult voices. Far from those, a model tells people apart less well."""
    return float(np.linalg.norm((vector - population["usual"]) @ population["whitening"]))
