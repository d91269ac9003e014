"""Estimates how many strangers get in at this door, from its members and from what it has heard."""

from dataclasses import dataclass

import numpy as np

from voicegate.gate.door import StoredDoor
from voicegate.recognition.voice.learning import NearMisses
from voicegate.store import learnt


@dataclass(frozen=True)
class StrangerRate:
    """The estimate, and what it rests on."""

    rate: float
    """The chance that one attempt by a stranger is accepted."""
    threshold: float
    members: int
    member_similarity: float | None
    """The mean cosine between different members' enrolments. None if no two members share a model."""
    near_misses: NearMisses
    learnt_voices: int
    confusable: list[tuple[str, str]]
    """The pairs of members who may pass as each other, the most alike first."""


def estimate_stranger_rate(door: StoredDoor) -> StrangerRate | None:
    """None with nobody enrolled."""
    roster, database = door.roster(), door.members().database
    if roster is None:
        return None
    count, near_misses = len(roster.names), learnt.near_misses(database)
    threshold = door.rules.threshold_for(count, roster.caution)
    # Few near misses prove nothing, since anyone can add attempts that are not near.
    rate = min(count * 10**-threshold * max(near_misses.excess or 1, 1), 1)
    similarities, confusable = [], []
    for group in roster.groups:
        firsts, seconds = np.triu_indices(len(group.names), 1)
        pairs = group.member_similarity[firsts, seconds]
        close = np.argsort(-pairs)[: np.count_nonzero(pairs >= group.model.calibration.confusable)]
        confusable += [(group.names[firsts[pair]], group.names[seconds[pair]]) for pair in close]
        similarities += pairs.tolist()
    mean = float(np.mean(similarities)) if similarities else None
    return StrangerRate(rate, threshold, count, mean, near_misses, len(learnt.voice_blobs(database)), confusable)
