"""This module defines the events that a gate publishes, for the gate, the library and the client alike.

`schema.json` is made from these classes and their docstrings. After a change, run `python -m
scripts.write_schema`.
"""

import math
import os
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypedDict, TypeVar

from voicegate.system.clock import Moment, steady_time

VERSION = 1
"""This is the protocol's version, which every event carries as `v`."""
QUIET_SECONDS = 3.0
"""An event that has no `expires` stays fresh for this long, and a gate that is silent for this long counts as down.

It was chosen as the time of three heartbeats.
"""

Mode = Literal["listen", "challenge"]
Presence = Literal["off", "present", "absent"]
"""A part that the settings ask for is present or absent. One that they do not ask for is off."""
PlaybackCheck = Literal["on", "no_low_end", "off"]
BARRING_REASONS = ("disabled", "expired", "outside_hours", "wrong_door")
"""With these reasons, the member is known by their voice or their claim, and their rules keep them out."""
Reason = Literal[
    "match",
    "no_match",
    "ambiguous",
    "playback",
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
    "unknown_badge",
    "not_enrolled",
    "interrupted",
    "fault",
]

_NOT_ON_THE_WIRE = {"local": True}


@dataclass(frozen=True, kw_only=True)
class Event:
    """This is the base of all events, with the fields that every one of them has. docs/protocol.md explains them."""

    gate: str = ""
    boot: str = ""
    seq: int = field(default=0, metadata={"minimum": 1})
    time: float = 0.0
    uptime: float = 0.0
    topic: str = field(default="", metadata=_NOT_ON_THE_WIRE)
    payload: dict[str, Any] = field(default_factory=dict, repr=False, metadata=_NOT_ON_THE_WIRE)
    """This is the JSON as it was sent, with any fields that this version does not know."""
    deadline: float = field(default=0.0, repr=False, metadata=_NOT_ON_THE_WIRE)
    """This is when the event expires, by this machine's `steady_time`."""


@dataclass(frozen=True, kw_only=True)
class Decision(Event):
    """A decision is the outcome of an attempt. Do not act on it at or after `expires`."""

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
    go_on: bool = False
    playback_checked: bool = False
    """This is true if the voice matched, and a small loudspeaker would have shown."""
    barred: str | None = None
    """This names a member whose voice matched or who was claimed, and whom their rules keep out."""
    refused: bool = False
    """This is true if a request was turned down before any attempt. An attempt that was open stays open."""

    @property
    def accepted(self) -> bool:
        """Whether this is an accept, however old. Use `should_unlock` to decide about a lock."""
        return self.decision == "accept" and isinstance(self.speaker, str)

    def why_not_unlock(self, *, require_live: bool = True) -> str | None:
        """Returns the reason why this decision must not open a lock now, or None if it may."""
        if not self.accepted:
            return f"it is a reject ({self.reason})"
        if steady_time() >= self.deadline:
            return "it has expired"
        if require_live and self.live is not True:
            return "no challenge was answered, so it could be a recording"
        return None

    def should_unlock(self, *, require_live: bool = True) -> bool:
        """Whether this is an accept that is still fresh and, if `require_live` is set, answered a challenge."""
        return self.why_not_unlock(require_live=require_live) is None


class OpenCode(TypedDict):
    """This is the code that the gate is waiting to hear, as a status gives it."""

    code: str
    claim: str | None
    expires: float
    second: bool
    seconds: float
    """The code was given this long in all."""


@dataclass(frozen=True, kw_only=True)
class Status(Event):
    """A status is the gate's heartbeat, which it sends once a second."""

    state: Literal["listening", "enrolling", "stopped"] = "listening"
    mode: Mode = "listen"
    frontend: str | None = None
    members: int = 0
    fault: str | None = None
    require_claim: bool = False
    on_speech: bool = True
    loudspeaker: Presence = "off"
    lock: Presence = "off"
    """This says whether `voicegate lock` is following the gate."""
    reader: Presence = "off"
    """This says whether `voicegate reader` is running and has its device."""
    claim: str | None = None
    """This names the member whom the open attempt is for, as after their badge."""
    stricter: bool = False
    """This is true in listen mode while so many voices have failed that only a very clear one gets in."""
    challenge: OpenCode | None = None
    retry_after: float | None = None
    """This many seconds are left of a lockout of attempts without a claim."""
    synced: float | None = None
    """This is when a follower last knew that its members were the same as the leader's."""
    playback_check: PlaybackCheck = "off"
    """This is `no_low_end` if the microphone is too thin for the check to work."""


@dataclass(frozen=True, kw_only=True)
class Speech(Event):
    """A speech event says that speech began, was scored, or ended."""

    state: Literal["start", "progress", "end"]
    speech_seconds: float = 0.0
    score: float | None = None
    threshold: float | None = None


@dataclass(frozen=True, kw_only=True)
class Challenge(Event):
    """A challenge gives a code that must be said before `expires`."""

    code: str = field(metadata={"pattern": "^[0-9]{5,10}$"})
    expires: float = 0.0
    prompt_seconds: float = 0.0
    claim: str | None = None
    second: bool = False
    """This is true if the code follows a right answer that was not enough by itself."""


@dataclass(frozen=True, kw_only=True)
class Alert(Event):
    """An alert reports a fault, a member's voice that was played back, or a door that is now stricter."""

    alert: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Level(Event):
    """A level event gives the speech-band level and noise floor in dB, while someone subscribes to it by name."""

    level: float
    floor: float


EVENT_CLASSES: dict[str, type[Event]] = {
    kind.__name__.lower(): kind for kind in (Decision, Status, Speech, Challenge, Alert, Level)
}
"""This maps each topic to its event class."""
AnyEvent = TypeVar("AnyEvent", bound=Event)


def round_score(score: float | None) -> float | None:
    """Rounds a score to the precision that events and the log use."""
    return None if score is None else round(score, 3)


def wire_fields(kind: type[Event]) -> tuple[str, ...]:
    """Returns the names of the fields that an event of this class has in its JSON."""
    return tuple(item.name for item in fields(kind) if "local" not in item.metadata)


def decode(topic: str, payload: dict[str, Any], age: float) -> Event:
    """Makes an event from its topic and JSON. `age` is how many seconds ago it was sent.

    It raises ValueError, KeyError or TypeError for anything but an event of this version.
    """
    header = payload["v"], type(payload["seq"]), type(payload["boot"]), type(payload["gate"])
    kind = EVENT_CLASSES[topic]
    lifetime = float(payload["expires"]) - payload["time"] if "expires" in wire_fields(kind) else QUIET_SECONDS
    if header != (VERSION, int, str, str) or not math.isfinite(lifetime):
        raise ValueError
    known = {name: payload[name] for name in wire_fields(kind) if name in payload}
    return kind(**known, topic=topic, payload=payload, deadline=steady_time() + lifetime - age)


class Stamper:
    """A stamper fills in the common fields of one sender's events: the gate, the boot, the number and the times."""

    def __init__(self, gate: str) -> None:
        self._gate, self._boot, self._seq = gate, os.urandom(8).hex(), 0

    def stamp(self, event: AnyEvent, valid: float = QUIET_SECONDS, when: Moment | None = None) -> AnyEvent:
        """Returns the event with its common fields and payload. It is fresh for `valid` seconds from `when`, or now.

        An event that was stamped before keeps its times, so that passing it on cannot make it fresh again.
        """
        self._seq += 1
        header: dict[str, Any] = {"gate": self._gate, "boot": self._boot, "seq": self._seq}
        if not event.topic:
            wall, steady = when or Moment.now()
            header |= {"time": round(wall, 3), "uptime": round(steady, 3), "deadline": steady + valid}
            header |= {"expires": round(wall + valid, 3)} if hasattr(event, "expires") else {}
        payload = {"v": VERSION} | {name: header.get(name, getattr(event, name)) for name in wire_fields(type(event))}
        return replace(event, **header, topic=type(event).__name__.lower(), payload=payload)
