"""Scores a population's visits at many doors at once, from measurements that were taken beforehand.

A visit is two of a speaker's attempts in a row. It is scored as a session would score it: each attempt at every look,
and every look of the second together with the whole of the first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitting.likelihood_ratio import Comparisons
from fitting.measurements import Measured
from voicegate.audio.units import Vectors
from voicegate.decision.evidence import REACH
from voicegate.decision.rules import Rules, judge_scores, visit_scores
from voicegate.recognition.voice.model import SpeakerModel, pooled
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.tools.evaluation.doors import cut_doors

SHUFFLES = 3
"""How many times each population is cut into doors."""
SHUFFLES_OF_LARGE_DOORS = 30
"""One shuffle gives only two or three large doors, too few to show how often two alike people meet at one."""
_EARLY_LOOK_WEIGHT = 0.1
"""A member who fails an early look has lost only time, while a stranger who passes one is in."""
_ANOTHER_DAY = 0.25
"""Most sets were recorded in one sitting. So members are taken to lose this share of their lead over strangers, on
average, which is about what `chapters` loses against `office`."""


class Counts(NamedTuple):
    """Who got in at the doors of one size."""

    strangers_in: int
    strangers: int
    members_in: int
    members: int


class Visits:
    """One population, compared with its own voiceprints under the present state of the model."""

    def __init__(self, model: SpeakerModel, people: Measured) -> None:
        self.everyone = ModelGroup.of_voiceprints(model, people.voiceprints)
        attempts, compare = people.attempts, self.everyone.scorer.compare
        own_attempts = (np.flatnonzero(people.speakers == name) for name in np.unique(people.speakers))
        pairs = np.concatenate([own[: len(own) // 2 * 2].reshape(-1, 2) for own in own_attempts])
        self.speakers = people.speakers[pairs[:, 0]]
        """Who made each visit."""
        is_last = np.diff(attempts, append=-1) != 0
        self._earlier, self._later = np.array(
            [
                (first_look, second_look)
                for first, second in pairs
                for first_look in np.flatnonzero(is_last & (attempts == first))
                for second_look in np.flatnonzero(attempts == second)
            ]
        ).T
        parts = [{name: rows[at] for name, rows in people.measurements.items()} for at in (self._earlier, self._later)]
        self.alone, self._pairs = compare(people.measurements), (*map(compare, parts), compare(pooled(*parts)))
        # These have an entry for each look alone, and then for each pair of looks.
        visit_of_attempt = np.full(len(people.speakers), len(pairs))
        visit_of_attempt[pairs] = np.arange(len(pairs))[:, None]
        attempt_of_look = np.concatenate((attempts, attempts[self._later]))
        self._visit_of_look, self.speaker_of_look = visit_of_attempt[attempt_of_look], people.speakers[attempt_of_look]
        self._is_last = np.concatenate((is_last, is_last[self._later]))

    def doors(self, size: int, shuffles: int = SHUFFLES) -> list[ModelGroup]:
        names, rng = self.everyone.names, np.random.default_rng(size)
        orders = [names, *(list(rng.permutation(names)) for _ in range(shuffles - 1 if size > 1 else 0))]
        cuts = cut_doors(range(len(names)), size) if len(names) > size else []
        return [self.everyone.only([order[index] for index in cut]) for order in orders for cut in cuts]

    def comparisons(self, size: int) -> tuple[list[str], Comparisons]:
        """The names of the quality measures, and each comparison as its similarity followed by those."""
        own, weights, others = [], [], []
        for door in self.doors(size, 1):
            measures = []
            for comparison in (self.alone, self._pairs[-1]):
                quality = door.quality(comparison)
                measures.append(np.stack(np.broadcast_arrays(door.similarity(comparison), *quality.values()), axis=-1))
            is_own = self.speaker_of_look[:, None] == np.array(door.names)
            own.append(np.concatenate(measures)[is_own])
            weights.append(np.where(self._is_last, 1, _EARLY_LOOK_WEIGHT)[is_own.nonzero()[0]])
            others.append(np.concatenate(measures)[~is_own.any(axis=1)].reshape(-1, 1 + len(quality)))
        members, strangers = np.concatenate(own), np.concatenate(others)
        lead = members[:, 0].mean() - strangers[:, 0].mean()
        members[:, 0] -= _ANOTHER_DAY * lead * np.random.default_rng(0).uniform(0, 2, len(members))
        nearest = strangers[strangers[:, 0] > np.quantile(strangers[:, 0], 0.85)]
        return list(quality), Comparisons(members, np.concatenate(weights), nearest, len(strangers))

    def _scores(self, door: ModelGroup, threshold: float) -> Vectors:
        alone, together = door.scores(self.alone), visit_scores(*door.pooled_scores(*self._pairs), len(door.names))
        is_kept = alone[self._earlier].max(axis=1, keepdims=True) >= threshold - REACH
        return np.concatenate((alone, np.maximum(alone[self._later], np.where(is_kept, together, -np.inf))))

    def _best_of_each_visit(self, by_look: NDArray[np.generic]) -> NDArray[np.float64]:
        best = np.full(len(self.speakers) + 1, -np.inf)  # the last is for attempts that are in no visit
        np.maximum.at(best, self._visit_of_look, by_look)
        return best[:-1]

    def strangers_peaks(self, size: int) -> NDArray[np.float64]:
        """The highest score of each stranger's visit at each door."""
        peaks = [
            self._best_of_each_visit(self._scores(door, -np.inf).max(axis=1))[~np.isin(self.speakers, door.names)]
            for door in self.doors(size)
        ]
        return np.concatenate(peaks)

    def counts(self, size: int) -> Counts:
        """Every look is judged as a final one, which asks for the smaller lead. So no stranger is missed."""
        counts, threshold = np.zeros(4, int), Rules().threshold_for(size)
        for door in self.doors(size, SHUFFLES_OF_LARGE_DOORS if size > 4 else SHUFFLES):
            judgement = judge_scores(self._scores(door, threshold), threshold, is_final=True)
            is_right = judgement.is_accept & (np.array(door.names)[judgement.candidate] == self.speaker_of_look)
            is_member = np.isin(self.speakers, door.names)
            any_in, right_in = (self._best_of_each_visit(each) > 0 for each in (judgement.is_accept, is_right))
            counts += any_in[~is_member].sum(), (~is_member).sum(), right_in.sum(), is_member.sum()
        return Counts(*counts)
