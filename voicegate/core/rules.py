"""What the owner decides about decisions."""

import math
from dataclasses import dataclass

from voicegate.audio.units import Seconds
from voicegate.audio.utterance import HANGOVER
from voicegate.voice.frontend import Frontend, Roster

HIGHEST_COSINE = 1
"""A threshold up to this is a cosine, for a model without a calibration. One above it is a calibrated score."""


@dataclass(frozen=True)
class Rules:
    false_accept_rate: float = 0.001
    threshold: float | None = None
    hangover: Seconds = HANGOVER
    require_claim: bool = False
    answer_seconds: Seconds = 15.0
    challenge_on_speech: bool = True

    def threshold_for(self, frontend: Frontend, members: int) -> float:
        """A stranger gets a chance against each member, so the members share the rate."""
        if self.threshold is not None:
            return self.threshold
        return math.log10(members / self.false_accept_rate) if frontend.calibration else math.inf

    def threshold_at(self, roster: Roster, claimed: bool = False) -> float:
        """With the caution that this door has learnt, unless the owner has set a threshold."""
        caution = roster.caution if self.threshold is None else 0
        return self.threshold_for(roster.frontend, 1 if claimed else len(roster.names)) + caution


def decade(frontend: Frontend) -> float:
    """The rise in score that makes a stranger ten times rarer. For plain cosines it is a typical figure."""
    return 1.0 if frontend.calibration else 0.06
