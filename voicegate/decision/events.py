"""What the core tells whoever drives it. A `Session` turns these into the events of `protocol/`."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from voicegate.audio.units import Decibels, Seconds, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.decision.allowances import Charge
from voicegate.protocol.events import Reason


@dataclass(frozen=True)
class SpeechProgress:
    """Speech began, was scored, or ended."""

    state: Literal["start", "progress", "end"]
    speech_seconds: Seconds
    score: float | None = None
    threshold: float | None = None
    scores: tuple[float, ...] = ()
    """One for each member of the roster. It is never published."""


@dataclass(frozen=True)
class CodeDrawn:
    """A code is to be shown or spoken, and the time to answer it has begun."""

    code: str
    claim: str | None
    is_second: bool = False


@dataclass(frozen=True)
class Refusal:
    """No attempt was started. Any attempt that was open stays open."""

    reason: Reason
    claim: str | None
    retry_after: Seconds | None = None


@dataclass(frozen=True, eq=False)
class Observation:
    """What a door may learn from one verdict. It is never published."""

    near_both: frozenset[str] | None
    """The names of the two best members if the second came near, and empty if not. None at a door of one."""
    embedding: Vectors | None = None
    """Of a clear accept, if the member's model learns."""
    speech: Utterance | None = None
    """Of a clear accept. It can serve to enrol the member with another model, and is never stored."""
    band_levels: Vectors | None = None
    """Of any accept that passed the playback check."""


@dataclass(frozen=True)
class Verdict:
    """How an attempt ended, as far as the audio can tell. The gate's policy may still turn an accept down."""

    reason: Reason
    best: str | None = None
    """The best-scoring or claimed member, accepted or not. It is published only with an accept."""
    score: float | None = None
    threshold: float | None = None
    speech_seconds: Seconds = 0.0
    claim: str | None = None
    answered: bool = False
    """Whether this judges an answer to a code, and so counts for or against a lockout."""
    retry_after: Seconds | None = None
    voice_tried: bool = False
    """Whether the answer got as far as the voice check, and so drew on the false accept rate."""
    observation: Observation | None = field(default=None, compare=False, repr=False)
    share: float = 0.0
    """The part of a try that the voice check of a first answer used. The door loses it unless this is an accept."""
    prepaid_share: float = 0.0
    """After a second code, the part that the door lost at the first. An accept gives it back."""
    charge: Charge | None = None
    """What the attempt's first code took from the door's allowance. An accept gives it back."""
    nearest: str | None = None
    """The member with the highest score, whatever was claimed. It is for the owner, and is never published."""
    snr: Decibels | None = None
    """How far the speech stood above the noise."""
    go_on: bool = False
    """Whether this reject was so near that what the same voice says next is scored together with it."""
    playback_checked: bool = False
    """Whether the voice matched, and a small loudspeaker would have shown."""
    refused: bool = False
    """Whether this turns down a request, so that no attempt began."""

    @property
    def accepted(self) -> bool:
        return self.reason == "match"

    @property
    def rounded_snr(self) -> Decibels | None:
        return None if self.snr is None else round(self.snr, 1)

    @property
    def speaker(self) -> str | None:
        return self.best if self.accepted else None

    @property
    def live(self) -> bool:
        """Whether this is an accept that cannot have been a plain recording."""
        return self.accepted and self.answered


CoreEvent: TypeAlias = SpeechProgress | CodeDrawn | Refusal | Verdict
