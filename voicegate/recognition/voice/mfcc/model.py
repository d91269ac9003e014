"""The built-in speaker model.

A member's codebook is the background codebook, adapted towards their enrolment. The similarity joins two distortions.
One is how much closer the member's codebook lies to each frame than the background does, which is called its gain. The
other is of the attempt's embedding, under a learnt projection that discounts the microphone.
"""

from collections.abc import Callable, Sequence

import numpy as np

from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.recognition.playback.reference import Reference
from voicegate.recognition.voice.channel import band_levels, dead_bands
from voicegate.recognition.voice.codebook import CodebookMatrix, squared_distances, unit
from voicegate.recognition.voice.learning import LearntVoice
from voicegate.recognition.voice.mfcc import features, speaker_change
from voicegate.recognition.voice.model import (
    MFCC,
    Codebook,
    Comparison,
    Measurements,
    Scorer,
    SpeakerModel,
    Voiceprint,
    attempt_quality,
    atypicality,
    measurements_of,
)
from voicegate.recognition.voice.speaker_change import Segment, Split

# These were chosen by hand, with the benchmark sets in view. Run `fitting.calibrate` after changing any of them.
_RELEVANCE = 1.0
"""The relevance factor: the frames that it takes to move a codeword half way from the background to the member."""
_CELLS_SEARCHED = 4
_LEAST_GAIN = -0.05
"""The lowest gain that one frame may add, so that a cough cannot cancel a word."""
_GAIN_WEIGHT = 3.0
_CLOSEST_OF_COHORT = 8
_USUAL_COHORT_GAIN = 0.085
"""What the closest of the cohort gain through a good microphone in a quiet room."""
_PRIOR_COSINE = 0.55
"""Stands in for the embedding while there is little speech. It keeps strangers' best scores level over an attempt."""

_CACHE_BYTES = 1 << 18
"""A small processor's second-level cache."""


class MfccModel(SpeakerModel):
    """The model of the `mfcc` front end. Scoring is cheap and frame by frame, so it looks every 0.2 s."""

    bundle = MFCC
    looks: Sequence[Seconds] = tuple(tenths / 10 for tenths in (6, *range(10, 60, 2)))
    least_speech: Seconds = 1.0

    def __init__(self) -> None:
        self.id, self.calibration, self.population = MFCC.id, MFCC.calibration, MFCC.arrays("population")

    def voiceprint(self, utterances: Sequence[Utterance]) -> Voiceprint:
        found = features.frames_and_embedding(block for utterance in utterances for block in utterance.blocks)
        assert found is not None
        frames, embedding = found
        statistics = features.cell_statistics(frames)
        shifts = _shifts([statistics])[:, None]
        cohort_gains = [gains(speaker, shifts).mean() for speaker in features.cohort_through_channel(utterances)]
        channel = {"stranger_gains": np.sort(cohort_gains), "band_levels": band_levels(utterances)}
        return statistics | channel | {"means": embedding[None]}

    def codebooks(self, voiceprints: Sequence[Voiceprint], learnt: LearntVoice | None = None) -> list[Codebook]:
        """The first voiceprint has a codebook of its own. If there are more, a second codebook is made from all."""
        return [self._codebook(voiceprints[:count]) for count in sorted({1, len(voiceprints)})]

    def _codebook(self, voiceprints: Sequence[Voiceprint]) -> Codebook:
        embeddings = np.concatenate([each["means"] for each in voiceprints])
        means = np.vstack((unit(embeddings), unit(embeddings.sum(axis=0))))
        each_quality = [self._quality(each) for each in voiceprints]
        worst = {name: max(quality[name] for quality in each_quality) for name in each_quality[0]}
        return Codebook(_shifts(voiceprints), means, worst, len(voiceprints), Reference.of_voiceprint(voiceprints[0]))

    def _quality(self, voiceprint: Voiceprint) -> dict[str, float]:
        cohort_gain = float(voiceprint["stranger_gains"][-_CLOSEST_OF_COHORT:].mean())
        # Strangers who are like the member gain from the same shifts, and gain more the larger those are.
        shifts = voiceprint["residuals"] / (voiceprint["counts"] + _RELEVANCE)
        return {
            "cohort_gain": _GAIN_WEIGHT * max(cohort_gain - _USUAL_COHORT_GAIN, 0),
            "dead_bands": dead_bands(voiceprint["band_levels"]),
            "atypicality": atypicality(unit(voiceprint["means"][0]), self.population),
            "codebook_shift": float(np.average(np.vecdot(shifts, shifts), weights=voiceprint["counts"][:, 0])),
        }

    def scorer(self, codebooks: Sequence[Codebook]) -> Scorer:
        return _MfccScorer(codebooks, self.least_speech)

    def split(self, segments: Sequence[Segment]) -> Split:
        return speaker_change.split(segments)

    def same_speaker_margin(self, enrolled: Voiceprint, added: Voiceprint) -> float:
        return speaker_change.same_speaker_margin(enrolled, added)


def _shifts(voiceprints: Sequence[Voiceprint]) -> Vectors:
    """How each background codeword moves for a member, as the two terms that it adds to a squared distance."""
    shift = sum(each["residuals"] for each in voiceprints) / (sum(each["counts"] for each in voiceprints) + _RELEVANCE)
    return np.column_stack((-2 * shift, np.vecdot(shift, shift)))


def gains(frames: Vectors, shifts: Vectors) -> Vectors:
    """The share of each frame's (row) background distortion that each codebook (column) takes away.

    `shifts` is laid out by background cell and then by codebook, so that a frame's search reads a few short runs.
    """
    background = MFCC.arrays("features")["background"]
    distances = squared_distances(frames, background)
    cells = np.empty((len(frames), _CELLS_SEARCHED), np.intp)
    for turn in range(_CELLS_SEARCHED):  # several times faster than argpartition
        cells[:, turn] = distances.argmin(axis=1)
        distances[np.arange(len(frames)), cells[:, turn]] = np.inf
    residuals = np.ones((*cells.shape, frames.shape[1] + 1), np.float32)
    residuals[..., :-1] = frames[:, None] - background[cells]
    to_background = np.vecdot(residuals, residuals) - 1
    # A few frames at a time, so that a large roster's codewords stay in the cache.
    step = max(_CACHE_BYTES // (_CELLS_SEARCHED * shifts[0].nbytes), 1)
    changes = [
        shifts[cells[at : at + step]] @ residuals[at : at + step, ..., None] for at in range(0, len(cells), step)
    ]
    to_members = to_background[..., None] + np.concatenate(changes)[..., 0]
    return np.asarray(np.maximum(1 - to_members.min(axis=1) / to_background[:, :1], _LEAST_GAIN))


class _MfccScorer(Scorer):
    def __init__(self, codebooks: Sequence[Codebook], least_speech: Seconds) -> None:
        self._least_speech = least_speech
        self._means = CodebookMatrix([codebook.means for codebook in codebooks])
        self._shifts = np.stack([codebook.codewords for codebook in codebooks], axis=1)
        for column, codebook in enumerate(codebooks):  # the same values, so that 500 members are not held twice
            codebook.codewords = self._shifts[:, column]

    def begin(self) -> Callable[[Utterance], Measurements]:
        return _Accumulator(self._shifts).measure

    def compare(self, measurements: Measurements) -> Comparison:
        embedding = unit(measurements["vector"])
        cosine = 1 - self._means.distortion(embedding) / 2
        # A mean over one or two words says more about the words than about the speaker.
        trust = ((measurements["seconds"][:, None] - 0.5) / 1.5).clip(0.1, 1)
        similarity = trust * cosine + (1 - trust) * _PRIOR_COSINE + _GAIN_WEIGHT * measurements["gains"]
        return Comparison(similarity, embedding, attempt_quality(measurements, self._least_speech))


class _Accumulator:
    """Sums distortion frame by frame over one attempt. No frame is scored twice."""

    def __init__(self, shifts: Vectors) -> None:
        self._shifts = shifts
        self._blocks_seen = self._frames = 0
        self._gains = np.zeros(shifts.shape[1], np.float32)
        self._embedding: Vectors = np.zeros(1, np.float32)

    def measure(self, utterance: Utterance) -> Measurements:
        if found := features.frames_and_embedding(utterance.blocks[self._blocks_seen :]):
            frames, embedding = found
            self._gains += gains(frames, self._shifts).sum(axis=0)
            self._frames += len(frames)
            self._embedding = self._embedding + embedding
        self._blocks_seen = len(utterance.blocks)
        return measurements_of(utterance, vector=self._embedding, gains=self._gains / np.float32(max(self._frames, 1)))
