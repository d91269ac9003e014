"""A door's members, ready to be scored, and the score normalisation that uses them as each other's cohort."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.recognition.digits.own.codebook import DigitRoster
from voicegate.recognition.playback.reference import DoorMicrophone, Reference
from voicegate.recognition.voice.calibration import Quality
from voicegate.recognition.voice.model import Codebook, Comparison, Measurements, SpeakerModel, Voiceprint, pooled

# The cohort's similarities are averaged with a soft maximum, so that a few alike voices among many unlike ones still
# count. Both constants were set by hand, with the table of left-out populations in view.
_TEMPERATURE = 0.15
_MOST_SIMILARITY = 0.6
"""Two enrolments that are more alike than this are one person, and say nothing of the population."""
_SAME_VOICE_TOLERANCE = 0.06
"""A cosine with an enrolment's centre is about this much higher than the similarity that the same speech gets."""


class Look(NamedTuple):
    """One scoring of all of an attempt's speech so far."""

    scores: Vectors
    """One for each member of the group."""
    measurements: Measurements
    comparison: Comparison


class Pooled(NamedTuple):
    """The scores of two utterances together. `decision.rules.visit_scores` makes one score of them."""

    scores: Vectors
    same_voice: Vectors
    """The second utterance's scores if the first were the member's enrolment. So two people cannot pool their speech:
    whoever follows a member's near miss must sound as much like it as they would have to sound like the member."""


class ModelGroup:
    """The members of a door who are scored with one model. A member's score depends on who else is in the group."""

    def __init__(self, model: SpeakerModel, members: Mapping[str, Sequence[Codebook]]) -> None:
        self.model = model
        self._codebooks = [codebook for codebooks in members.values() for codebook in codebooks]
        self.scorer = model.scorer(self._codebooks)
        ends = np.cumsum([len(codebooks) for codebooks in members.values()])
        self._columns_of = {name: range(end - len(members[name]), end) for name, end in zip(members, ends, strict=True)}
        self._choose(list(members))

    @classmethod
    def of_voiceprints(cls, model: SpeakerModel, members: Mapping[str, Sequence[Voiceprint]]) -> Self:
        return cls(model, {name: model.codebooks(voiceprints) for name, voiceprints in members.items()})

    def only(self, names: Sequence[str]) -> Self:
        """The group at a door that has only these members. It shares their scorer, and so their measurements."""
        part = copy.copy(self)
        part._choose(names)
        return part

    def _choose(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._columns = np.array([column for name in names for column in self._columns_of[name]])
        counts = [len(self._columns_of[name]) for name in names]
        self._starts, self._owners = np.cumsum([0, *counts[:-1]]), np.repeat(np.arange(len(names)), counts)
        codebooks = [self._codebooks[column] for column in self._columns]
        self._centres = np.array([codebook.means[-1] for codebook in codebooks])
        self._further_chances = np.array([codebook.further_chances for codebook in codebooks], np.float32)
        self._quality = {
            name: np.array([codebook.quality[name] for codebook in codebooks], np.float32)
            for name in codebooks[0].quality
        }
        self.member_similarity = self.best_of_each(self.best_of_each(self._centres @ self._centres.T).T)
        """The cosine between each two members' enrolments."""
        if len(names) > 1:
            pairs = _exponential(self.member_similarity[np.triu_indices(len(names), 1)])
            self._quality["member_similarity"] = _logarithm(pairs.mean(keepdims=True))

    def begin(self) -> Callable[[Utterance], Look]:
        """Starts an attempt. The utterance may only grow from one call of the result to the next."""
        measure = self.scorer.begin()

        def look(utterance: Utterance) -> Look:
            comparison = self.scorer.compare(measurements := measure(utterance))
            return Look(self.scores(comparison)[0], measurements, comparison)

        return look

    def pooled_scores(self, earlier: Comparison, later: Comparison, both: Comparison) -> Pooled:
        """Scores pairs of utterances (rows) against each member (column). `both` is of their pooled measurements."""
        to_earlier = np.vecdot(earlier.embedding, later.embedding)[:, None] + _SAME_VOICE_TOLERANCE
        similarity = later.similarity.copy()
        similarity[:, self._columns] += to_earlier - later.embedding @ self._centres.T
        return Pooled(self.scores(both), self.scores(replace(later, similarity=similarity)))

    def pool(self, earlier: Look, later: Look) -> Pooled:
        """`pooled_scores` for one pair of looks."""
        both = self.scorer.compare(pooled(earlier.measurements, later.measurements))
        return Pooled(*(each[0] for each in self.pooled_scores(earlier.comparison, later.comparison, both)))

    def scores(self, comparison: Comparison) -> Vectors:
        """The calibrated score of each look (row) against each member (column)."""
        return self.model.calibration.scores(self.best_of_each(self._excess(comparison)))

    def _excess(self, comparison: Comparison) -> Vectors:
        """How far the similarity of each look to each codebook lies above what strangers are expected to reach."""
        calibration = self.model.calibration
        offsets = calibration.offsets(self.quality(comparison), len(self.names) - 1)
        return np.asarray(self.similarity(comparison) - offsets - calibration.slope * self._further_chances)

    def reference(self, name: str, look: Look | None = None) -> Reference:
        """What the playback check expects of a member: in their usual voice, or in the one that a look fits best."""
        columns = self._columns_of[name]
        if look is None or len(columns) == 1:
            return self._codebooks[columns[0]].reference
        own = self._excess(look.comparison)[0, self._owners == self.names.index(name)]
        return self._codebooks[columns[int(own.argmax())]].reference

    def digit_measures(self, comparison: Comparison, scores: Vectors, gains: Vectors) -> Quality:
        """What `fused_scores` weighs, for each look (row) and member (column)."""
        shape = len(comparison.similarity), len(self._columns)
        quality = {name: self.best_of_each(np.broadcast_to(it, shape)) for name, it in self.quality(comparison).items()}
        return {"score": scores, "gain": gains, **quality}

    def similarity(self, comparison: Comparison) -> Vectors:
        """The raw similarity of each look to each codebook of these members."""
        return comparison.similarity[:, self._columns]

    def quality(self, comparison: Comparison) -> Quality:
        """The quality measures of the enrolments, the attempt and the cohort."""
        quality = self._quality | {name: values[:, None] for name, values in comparison.quality.items()}
        if others := len(self.names) - 1:
            each = _exponential(self.best_of_each(comparison.embedding @ self._centres.T))
            to_others = _logarithm((each.sum(axis=1, keepdims=True) - each) / others)
            quality["cohort_similarity"] = to_others[:, self._owners]
        return quality

    def best_of_each(self, by_codebook: Vectors) -> Vectors:
        """Reduces a column for each codebook to a column for each member."""
        return np.maximum.reduceat(by_codebook, self._starts, axis=1)


@dataclass(frozen=True, eq=False)
class Roster:
    """All who can be scored at a door. It has more than one group only while members move to another model.

    Every model's scores are calibrated to one scale, so members of different groups can be compared.
    """

    groups: Sequence[ModelGroup]
    """The preferred model's first. Nobody is in two."""
    caution: float = 0.0
    """How far this door has raised its own threshold."""
    digits: DigitRoster = field(default_factory=lambda: DigitRoster({}))

    @property
    def names(self) -> list[str]:
        return [name for group in self.groups for name in group.names]

    @functools.cached_property
    def references(self) -> dict[str, Reference]:
        """What the playback check expects of each member's usual voice."""
        return {name: group.reference(name) for group in self.groups for name in group.names}

    @functools.cached_property
    def microphone(self) -> DoorMicrophone:
        return DoorMicrophone.of(list(self.references.values()))

    @property
    def least_speech(self) -> Seconds:
        """The least speech on which anyone here can be accepted."""
        return min(group.model.least_speech for group in self.groups)


def _exponential(similarity: Vectors) -> Vectors:
    return np.asarray(np.exp(np.minimum(similarity, _MOST_SIMILARITY) / _TEMPERATURE))


def _logarithm(mean: Vectors) -> Vectors:
    return np.asarray(_TEMPERATURE * np.log(mean))
