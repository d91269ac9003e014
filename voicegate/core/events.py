"""What the core tells its driver."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from voicegate.access.allowances import Charge
from voicegate.audio.units import Seconds
from voicegate.voice.learning import Lesson
from voicegate.wire.events import Reason


@dataclass(frozen=True)
class Talk:
    """Speech began, was looked at, or ended."""

    state: Literal["start", "progress", "end"]
    speech_seconds: Seconds
    score: float | None = None
    threshold: float | None = None
    scores: tuple[float, ...] = ()
    """For each member of the roster. Never published."""


@dataclass(frozen=True)
class Code:
    code: str
    claim: str | None
    second: bool = False


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    best: str | None = None
    """The best-scoring or claimed member, accepted or not. Published only with an accept."""
    score: float | None = None
    threshold: float | None = None
    speech_seconds: Seconds = 0.0
    claim: str | None = None
    answered: bool = False
    """Whether this judges an answer to a challenge, and so counts for or against a lockout."""
    retry_after: Seconds | None = None
    voice_tried: bool = False
    """Whether the answer got as far as the voice check, and so drew on the false accept rate."""
    lesson: Lesson | None = field(default=None, compare=False, repr=False)
    """What the door may learn from this. Never published."""
    share: float = 0.0
    """The part of a try that the voice check of a first answer used. The door loses it unless this is an accept."""
    prepaid_share: float = 0.0
    """After a second code, the part that the door lost at the first. An accept gives it back."""
    charge: Charge | None = None
    """What the attempt's first code took from the door's allowance. An accept gives it back."""

    @property
    def accepted(self) -> bool:
        return self.reason == "match"

    @property
    def speaker(self) -> str | None:
        return self.best if self.accepted else None

    @property
    def live(self) -> bool:
        return self.accepted and self.answered


Event: TypeAlias = Talk | Code | Verdict
