"""How safe this door is, as far as its members and what it has heard can tell."""

from dataclasses import dataclass

import numpy as np

from voicegate.library.membership import Membership
from voicegate.store import learnt
from voicegate.voice.learning import Wariness


@dataclass(frozen=True)
class Outlook:
    rate: float
    """The chance that one attempt by a stranger is accepted. It errs on the high side."""
    threshold: float
    members: int
    likeness: float | None
    """The mean cosine between different members. None at a door of one."""
    wariness: Wariness
    taught: list[str]
    """The members whose voiceprints have learnt from live accepts."""
    confusable: list[tuple[str, str]]
    """The most alike first."""


def outlook_of(membership: Membership) -> Outlook | None:
    """None with nobody enrolled, or with a model that the calibration does not cover."""
    roster, database = membership.refresh(), membership.members().database
    if roster is None or roster.frontend.calibration is None:
        return None
    names, wariness, threshold = roster.names, learnt.wariness(database), membership.rules.threshold_at(roster)
    # Few near misses prove nothing, since anyone can add attempts that are not near.
    rate = min(len(names) * 10 ** -max(threshold, 0) * max(wariness.excess or 1, 1), 1)
    firsts, seconds = np.triu_indices(len(names), 1)
    likeness = roster.door.likeness[firsts, seconds]
    close = np.argsort(-likeness)[: np.count_nonzero(likeness >= roster.frontend.calibration.confusable)]
    confusable = [(names[firsts[pair]], names[seconds[pair]]) for pair in close]
    mean = float(likeness.mean()) if len(likeness) else None
    return Outlook(rate, threshold, len(names), mean, wariness, sorted(learnt.voices(database)), confusable)
