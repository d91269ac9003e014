"""The events. The gate, the library, the client and `docs/events.schema.json` all take them from here."""

import math
import os
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypedDict, TypeVar

from voicegate.system.clock import Moment, steady_time

VERSION = 1
QUIET_SECONDS = 3.0
"""How long an event that has no `expires` stays fresh."""

Mode = Literal["listen", "challenge"]
Reason = Literal[
    "match",
    "no_match",
    "ambiguous",
    "no_speech",
    "too_short",
    "too_noisy",
    "no_members",
    "wrong_code",
    "second_code",
    "timeout",
    "locked_out",
    "disabled",
    "expired",
    "outside_hours",
    "wrong_door",
    "interrupted",
    "fault",
]

_LOCAL = {"local": True}


@dataclass(frozen=True, kw_only=True)
class Event:
    gate: str = ""
    boot: str = ""
    seq: int = field(default=0, metadata={"minimum": 1})
    time: float = 0.0
    uptime: float = 0.0
    topic: str = field(default="", metadata=_LOCAL)
    payload: dict[str, Any] = field(default_factory=dict, repr=False, metadata=_LOCAL)
    """The JSON as sent, with any fields that this version does not know."""
    deadline: float = field(default=0.0, repr=False, metadata=_LOCAL)
    """When the event expires, by `steady_time`."""


@dataclass(frozen=True, kw_only=True)
class Decision(Event):
    """The outcome of an attempt. Do not act on it at or after `expires`."""

    expires: float = 0.0
    decision: Literal["accept", "reject"]
    speaker: str | None
    reason: Reason
    score: float | None = None
    threshold: float | None = None
    speech_seconds: float = field(default=0.0, metadata={"minimum": 0})
    live: bool = False
    claim: str | None = None
    retry_after: float | None = None

    @property
    def accepted(self) -> bool:
        return self.decision == "accept" and isinstance(self.speaker, str)

    def why_not_unlock(self, *, require_live: bool = True) -> str | None:
        if not self.accepted:
            return f"it is a reject ({self.reason})"
        if steady_time() >= self.deadline:
            return "it has expired"
        if require_live and self.live is not True:
            return "no challenge was answered, so it could be a recording"
        return None

    def should_unlock(self, *, require_live: bool = True) -> bool:
        """True for an accept that is still fresh now and answered a challenge."""
        return self.why_not_unlock(require_live=require_live) is None


class OpenCode(TypedDict):
    code: str
    claim: str | None
    expires: float
    second: bool


@dataclass(frozen=True, kw_only=True)
class Status(Event):
    """The heartbeat, once a second."""

    state: Literal["listening", "enrolling", "stopped"] = "listening"
    mode: Mode = "listen"
    frontend: str | None = None
    members: int = 0
    fault: str | None = None
    require_claim: bool = False
    on_speech: bool = True
    loudspeaker: Literal["off", "present", "absent"] = "off"
    challenge: OpenCode | None = None
    retry_after: float | None = None
    """What is left of a lockout of attempts without a claim."""
    synced: float | None = None
    """When a follower last knew its members to be the leader's."""


@dataclass(frozen=True, kw_only=True)
class Speech(Event):
    """Speech began, was scored, or ended."""

    state: Literal["start", "progress", "end"]
    speech_seconds: float = 0.0
    score: float | None = None
    threshold: float | None = None


@dataclass(frozen=True, kw_only=True)
class Challenge(Event):
    """A code to say before `expires`."""

    code: str = field(metadata={"pattern": "^[0-9]{5,10}$"})
    expires: float = 0.0
    prompt_seconds: float = 0.0
    claim: str | None = None
    second: bool = False
    """Whether this follows a right answer that was not enough by itself."""


@dataclass(frozen=True, kw_only=True)
class Alert(Event):
    """A fault, a `lockout`, or so many `unanswered_codes` that members are asked for two."""

    alert: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Level(Event):
    """Speech-band level and noise floor in dB, sent while someone subscribes to this very topic."""

    level: float
    floor: float


KINDS: dict[str, type[Event]] = {
    kind.__name__.lower(): kind for kind in (Decision, Status, Speech, Challenge, Alert, Level)
}
AnyEvent = TypeVar("AnyEvent", bound=Event)


def rounded(score: float | None) -> float | None:
    """A score as events and the log give it."""
    return None if score is None else round(score, 3)


def wire_fields(kind: type[Event]) -> tuple[str, ...]:
    return tuple(item.name for item in fields(kind) if "local" not in item.metadata)


def decode(topic: str, payload: dict[str, Any], age: float) -> Event:
    """Raises ValueError, KeyError or TypeError on anything but an event of this version."""
    header = payload["v"], type(payload["seq"]), type(payload["boot"]), type(payload["gate"])
    kind = KINDS[topic]
    life = float(payload["expires"]) - payload["time"] if "expires" in wire_fields(kind) else QUIET_SECONDS
    if header != (VERSION, int, str, str) or not math.isfinite(life):
        raise ValueError
    known = {name: payload[name] for name in wire_fields(kind) if name in payload}
    return kind(**known, topic=topic, payload=payload, deadline=steady_time() + life - age)


class Stamper:
    """Completes one sender's events, and numbers them."""

    def __init__(self, gate: str) -> None:
        self._gate, self._boot, self._seq = gate, os.urandom(8).hex(), 0

    def stamp(self, event: AnyEvent, valid: float = QUIET_SECONDS, when: Moment | None = None) -> AnyEvent:
        """An event that is passed on keeps its times, so that no delay makes it fresh again."""
        self._seq += 1
        header: dict[str, Any] = {"gate": self._gate, "boot": self._boot, "seq": self._seq}
        if not event.topic:
            wall, steady = when or Moment.now()
            header |= {"time": round(wall, 3), "uptime": round(steady, 3), "deadline": steady + valid}
            header |= {"expires": round(wall + valid, 3)} if hasattr(event, "expires") else {}
        payload = {"v": VERSION} | {name: header.get(name, getattr(event, name)) for name in wire_fields(type(event))}
        return replace(event, **header, topic=type(event).__name__.lower(), payload=payload)
