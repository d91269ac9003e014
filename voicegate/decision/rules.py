"""The owner's rules for a decision, and the one function that says whether some scores are an accept."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Seconds, Vectors
from voicegate.audio.utterance import HANGOVER

EARLY_LEAD, FINAL_LEAD = 1.0, 0.4
"""How far the best score must lead the next member's, before the end of the speech and at it. Both were set by hand."""
LOWEST_THRESHOLD = 1.0
"""A threshold up to this would admit one stranger in ten, and is most likely a cosine from another program."""


@dataclass(frozen=True)
class Rules:
    """The settings that a decision depends on. The core takes these, so that it need not know the config."""

    false_accept_rate: float = 0.001
    threshold: float | None = None
    hangover: Seconds = HANGOVER
    require_claim: bool = False
    answer_seconds: Seconds = 15.0
    challenge_on_speech: bool = True
    check_playback: bool = True

    def threshold_for(self, members: int, caution: float = 0.0) -> float:
        """The score to accept at. A stranger gets a chance against each member, so the members share the rate.

        A threshold that the owner has set follows neither the number of members nor the door's `caution`.
        """
        return math.log10(members / self.false_accept_rate) + caution if self.threshold is None else self.threshold


def visit_scores(together: Vectors, same_voice: Vectors, members: int) -> Vectors:
    """Returns the scores of two utterances together, lowered if the two do not sound like one person.

    `same_voice` scores the second utterance against the first. A door's threshold is raised by log10(members), because
    a stranger is compared with every member. This is a single comparison, so that amount is added back to it.
    """
    return np.asarray(np.minimum(together, same_voice + math.log10(members)))


class Judgement(NamedTuple):
    """What `judge_scores` found. Each field has an entry for each row of scores."""

    candidate: NDArray[np.intp]
    """The claimed member, or else the best."""
    passes: NDArray[np.bool_]
    """Whether the candidate's score reaches the threshold."""
    leads: NDArray[np.bool_]
    """Whether it is far enough ahead of every other member's."""

    @property
    def is_accept(self) -> NDArray[np.bool_]:
        return self.passes & self.leads


def judge_scores(scores: Vectors, threshold: float, *, is_final: bool, claimed: int | None = None) -> Judgement:
    """Judges each row of scores, which has a column for each member. The gate and `fitting.calibrate` both use this.

    A claim settles a near tie, but does not let one member in under another's name.
    """
    rows = np.arange(len(scores))
    candidate = scores.argmax(axis=1) if claimed is None else np.full(len(scores), claimed)
    others = scores.copy()
    others[rows, candidate] = -np.inf
    lead = -FINAL_LEAD if claimed is not None else FINAL_LEAD if is_final else EARLY_LEAD
    own = scores[rows, candidate]
    return Judgement(candidate, own >= threshold, own >= others.max(axis=1) + lead)
