"""Neural speaker models: one embedding of all speech so far, against a codeword for each voiceprint."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.errors import ModelError
from voicegate.recognition.playback.reference import Reference
from voicegate.recognition.voice.calibration import UNFITTED
from voicegate.recognition.voice.channel import band_levels, dead_bands
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.learning import LearntVoice
from voicegate.recognition.voice.mfcc import speaker_change as cepstral
from voicegate.recognition.voice.model import (
    CAMPPLUS,
    Codebook,
    Comparison,
    Measurements,
    ModelId,
    Scorer,
    SpeakerModel,
    Voiceprint,
    attempt_quality,
    atypicality,
    measurements_of,
)
from voicegate.recognition.voice.neural import fast_copy, speaker_change
from voicegate.recognition.voice.neural.embedder import Embedder, FilterBanks, near_speech
from voicegate.recognition.voice.speaker_change import Segment, Split

_WINDOW_FRAMES = 300
"""An enrolment is embedded in windows of 3 s, which is about as long as an attempt."""

# These were chosen by hand, with the benchmark sets in view. Run `fitting.calibrate` after changing any of them.
_SELF_SIMILARITY_RANGE = (0.55, 0.72)
"""More than this comes from words that are repeated, as in rows of digits, and says nothing about strangers."""
_LEARNT_OFFSET = 0.04
"""A codeword also learns what a member's attempts share with a stranger's, above all the door's noise."""


def load_neural_model(path: Path) -> "NeuralModel":
    """Opens an ONNX file. It counts as CAM++ if it answers the probe as CAM++ does, whatever its bytes."""
    with contextlib.suppress(OSError):  # The original's own error is the one to report.
        if (copy := fast_copy.path_for(path)).exists():
            with contextlib.suppress(ModelError):
                if _is_campplus(embedder := Embedder(copy)):
                    return CamPlusPlus(embedder)
            fast_copy.discard(copy)
    embedder = Embedder(path)
    return CamPlusPlus(embedder) if _is_campplus(embedder) else NeuralModel(embedder)


def _is_campplus(embedder: Embedder) -> bool:
    return CAMPPLUS.id.matches(ModelId.of_unknown("neural", embedder.probe))


class NeuralModel(SpeakerModel):
    """Any network that maps filter banks to an embedding. Its similarity is the plain cosine."""

    looks: Sequence[Seconds] = (0.8, 1.4, 2.2)
    least_speech: Seconds = 0.8
    """On a single word, strangers pass ten times as often."""
    is_costly = True

    def __init__(self, embedder: Embedder) -> None:
        self.embedder, self.id, self.calibration = embedder, ModelId.of_unknown("neural", embedder.probe), UNFITTED

    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint:
        samples = np.concatenate([part.blocks[i].samples for part in utterances for i in near_speech(part.blocks)])
        frames = FilterBanks().extend(samples)
        windows = np.array_split(frames, max(1, round(len(frames) / _WINDOW_FRAMES)))
        embeddings = np.array([self.embedder.embed(window) for window in windows])
        return {"embeddings": embeddings, "band_levels": band_levels(utterances)}

    def project(self, embeddings: Vectors) -> Vectors:
        """Maps embeddings to the space in which they are compared."""
        return embeddings

    def codebooks(self, voiceprints: Sequence[Voiceprint], learnt: LearntVoice | None = None) -> list[Codebook]:
        """Each voiceprint gives one codeword. Splitting it further lets more strangers in, and few more members."""
        first, *added = voiceprints
        return [self._codebook(first, 1, learnt), *(self._codebook(each, len(voiceprints), None) for each in added)]

    def _codebook(self, voiceprint: Voiceprint, voiceprints: int, learnt: LearntVoice | None) -> Codebook:
        centre = unit(unit(voiceprint["embeddings"]).mean(axis=0))
        return Codebook(centre, centre[None], {}, voiceprints, Reference.of_voiceprint(voiceprint))

    def scorer(self, codebooks: Sequence[Codebook]) -> Scorer:
        return _NeuralScorer(self, codebooks)

    def split(self, segments: Sequence[Segment]) -> Split:
        """Nothing is known of how this model embeds less than a second of speech, so cepstra decide."""
        return cepstral.split(segments)

    def same_speaker_margin(self, enrolled: Voiceprint, added: Voiceprint) -> float:
        return speaker_change.same_speaker_margin(enrolled, added)


class CamPlusPlus(NeuralModel):
    """3D-Speaker's CAM++, with the projection, quality measures and calibration of its bundle."""

    bundle = CAMPPLUS
    learns = True

    def __init__(self, embedder: Embedder) -> None:
        self.embedder, self.id, self.calibration = embedder, CAMPPLUS.id, CAMPPLUS.calibration
        self.population = CAMPPLUS.arrays("population")

    def project(self, embeddings: Vectors) -> Vectors:
        """Shrinks what a room or a raised voice changes, and what whole populations share."""
        return np.asarray((embeddings - self.population["mean"]) @ self.population["projection"])

    def _codebook(self, voiceprint: Voiceprint, voiceprints: int, learnt: LearntVoice | None) -> Codebook:
        windows, mean = self.project(voiceprint["embeddings"]), voiceprint["embeddings"].mean(axis=0)
        # Left unnormalised, a mean gives the mean cosine with its windows, which the enrolment's length does not move.
        codeword = unit(windows).mean(axis=0)
        quality = {
            "self_similarity": _self_similarity(unit(windows)),
            "band_loss": dead_bands(voiceprint["band_levels"]) ** 2 / 10,
            "atypicality": atypicality(unit(mean), self.population),
            "mean_voice_similarity": float(mean @ unit(self.population["usual"])),
        }
        codebook = Codebook(codeword, unit(codeword)[None], quality, voiceprints, Reference.of_voiceprint(voiceprint))
        if learnt:
            accepted = self.project(learnt.mean) / np.linalg.norm(windows, axis=1).mean()
            codebook.codewords = codeword + learnt.share * (accepted - codeword)
            codebook.offset = _LEARNT_OFFSET * learnt.share
        return codebook

    def split(self, segments: Sequence[Segment]) -> Split:
        return speaker_change.split(self.embedder, segments)


def _self_similarity(windows: Vectors) -> float:
    """The mean cosine between an enrolment's windows. What makes a population alike makes these alike too."""
    count, total = len(windows), windows.sum(axis=0)
    if count == 1:
        return _SELF_SIMILARITY_RANGE[1]
    return float(np.clip((total @ total - count) / (count * (count - 1)), *_SELF_SIMILARITY_RANGE))


class _NeuralScorer(Scorer):
    def __init__(self, model: NeuralModel, codebooks: Sequence[Codebook]) -> None:
        self._model = model
        self._codewords = np.array([codebook.codewords for codebook in codebooks], np.float32)
        self._offsets = np.array([codebook.offset for codebook in codebooks], np.float32)

    def begin(self) -> Callable[[Utterance], Measurements]:
        filter_banks, next_block = FilterBanks(), 0

        def measure(utterance: Utterance) -> Measurements:
            nonlocal next_block
            fresh = near_speech(utterance.blocks, next_block)
            next_block = fresh[-1] + 1
            frames = filter_banks.extend(np.concatenate([utterance.blocks[index].samples for index in fresh]))
            return measurements_of(utterance, vector=self._model.embedder.output(frames))

        return measure

    def compare(self, measurements: Measurements) -> Comparison:
        embedding = unit(self._model.project(unit(measurements["vector"])))
        # The model's output grows where it has learnt few voices, and there all voices lie closer together.
        quality = {"magnitude": np.linalg.norm(measurements["vector"], axis=1)}
        quality |= attempt_quality(measurements, self._model.least_speech)
        return Comparison(embedding @ self._codewords.T - self._offsets, embedding, quality)


def joined_voiceprint(parts: Sequence[Voiceprint]) -> Voiceprint:
    """Makes one neural voiceprint from those of several short answers.

    It leaves out the answer that is least like the rest, in case that one was a stranger's.
    """
    means = unit(np.array([part["embeddings"].mean(axis=0) for part in parts]))
    odd_one = (means @ means.sum(axis=0)).argmin()
    kept = [part for index, part in enumerate(parts) if index != odd_one]
    joined = {"embeddings": np.concatenate([part["embeddings"] for part in kept])}
    for name in ("band_levels", "log_pitch"):
        if values := [part[name] for part in kept if name in part]:
            joined[name] = np.median(values, axis=0).astype(np.float32)
    return joined
