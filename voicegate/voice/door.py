"""How alike the voices at one door are, and the scores that follow from it."""

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors
from voicegate.voice.calibration import Calibration, Traits
from voicegate.voice.comparison import Comparison, Voices

_SOFTNESS = 0.15  # of the mean: a few alike voices among many unlike ones still count
_MOST_LIKENESS = 0.6  # above this lies one person, not a population
_ADDED_STATE_DECADES = 1.0  # each further codebook is a further chance for a stranger


class Door:
    """Some or all of the members of `voices`."""

    def __init__(self, voices: Voices, members: NDArray[np.intp], calibration: Calibration | None) -> None:
        self._calibration = calibration
        self._columns = np.concatenate([np.flatnonzero(voices.owners == member) for member in members])
        owners = voices.owners[self._columns]
        first = np.diff(owners, prepend=-1) != 0
        self._starts, self._owners = np.flatnonzero(first), np.cumsum(first) - 1
        self._centres = voices.centres[self._columns]
        self._traits = {name: values[self._columns] for name, values in voices.traits.items()}
        self._added = voices.added_states[self._columns]
        self.others = len(members) - 1
        self.likeness = self._best(self._best(self._centres @ self._centres.T).T)
        """Between each two members."""
        if self.others:
            between = _soften(self.likeness[np.triu_indices(len(members), 1)])
            self._traits["door_likeness"] = _harden(between.mean(keepdims=True))

    def similarity(self, comparison: Comparison) -> Vectors:
        return comparison.similarity[:, self._columns]

    def traits(self, comparison: Comparison) -> Traits:
        traits = self._traits | {name: values[:, None] for name, values in comparison.traits.items()}
        if self.others:
            each = _soften(self._best(comparison.placed @ self._centres.T))
            to_others = _harden((each.sum(axis=1, keepdims=True) - each) / self.others)
            traits["likeness_to_others"] = to_others[:, self._owners]
        return traits

    def scores(self, comparison: Comparison) -> Vectors:
        """Looks by members."""
        similarity, calibration = self.similarity(comparison), self._calibration
        if calibration is None:
            return self._best(similarity)
        handicaps = calibration.handicaps(self.traits(comparison), self.others)
        handicaps = handicaps + _ADDED_STATE_DECADES * calibration.per_decade * self._added
        return calibration.scores(self._best(similarity - handicaps))

    def _best(self, by_codebook: Vectors) -> Vectors:
        return np.maximum.reduceat(by_codebook, self._starts, axis=1)


def _soften(likeness: Vectors) -> Vectors:
    return np.asarray(np.exp(np.minimum(likeness, _MOST_LIKENESS) / _SOFTNESS))


def _harden(softened: Vectors) -> Vectors:
    return np.asarray(_SOFTNESS * np.log(softened))
