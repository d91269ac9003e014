"""What a follower and its leader say to each other. The follower always speaks first, and gets one answer."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from voicegate.store.audit import Kind
from voicegate.store.merge import MemberRecord
from voicegate.store.models import StoredModel
from voicegate.store.records import StoredVoiceprint

LARGEST_REPORT = 8 << 20
LARGEST_ANSWER = 16 << 20
MOST_NOTES = 20_000
MOST_RETURNED_NOTES = 500
"""In one report."""
MOST_ENTRIES = 200
"""Of one kind, in one report."""
LONGEST_TEXT = 2000

Text = Annotated[str, Meta(max_length=LONGEST_TEXT)]
Short = Annotated[str, Meta(max_length=256)]
Token = Annotated[bytes, Meta(max_length=32)]
Number = Annotated[float, Meta(ge=-1e12, le=1e12)]
Time = Annotated[float, Meta(ge=0, le=2e11)]
Serial = Annotated[int, Meta(ge=0, le=1 << 53)]
HeldMembers = dict[Short, tuple[Token, Annotated[tuple[Short, ...], Meta(max_length=32)]]]
"""By uid, the digest of a member's record and the sorted digests of their voiceprints."""
NoteVersion = Annotated[float, Meta(ge=0, le=1 << 53)]
Cursors = dict[Kind, tuple[Serial, Time]]
"""The serial and the time of the last entry of each kind that the leader has."""


class Health(Struct, frozen=True):
    """How the gate at one door is doing."""

    state: Literal["listening", "enrolling", "stopped", "down"] = "down"
    mode: Short | None = None
    fault: Short | None = None
    members: int = 0
    level: Number | None = None
    floor: Number | None = None
    speaking: bool = False
    score: Number | None = None
    threshold: Number | None = None
    lockouts: Annotated[dict[Short, Number], Meta(max_length=1000)] = field(default_factory=dict)
    """The seconds left for each claimed name. "" stands for attempts without a claim."""


class Inventory(Struct, frozen=True):
    """What a door has, or should have."""

    members: Annotated[HeldMembers, Meta(max_length=1000)]
    notes: Annotated[dict[Token, NoteVersion], Meta(max_length=MOST_NOTES)]
    """By key, each note's version."""


class Note(Struct, frozen=True, array_like=True):
    """Something that a follower keeps for its leader, and cannot read."""

    key: Token
    version: NoteVersion
    """Differs whenever the content does. It does not tell which of two notes is newer."""
    sealed: Annotated[bytes, Meta(max_length=1 << 16)]


class Changes(Struct, omit_defaults=True):
    """What a follower is to do to its store, in one transaction."""

    drop: list[str] = field(default_factory=list)
    """The uids of the members to erase."""
    records: list[MemberRecord] = field(default_factory=list)
    voiceprints: list[StoredVoiceprint] = field(default_factory=list)
    drop_notes: list[bytes] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


class LogLine(Struct, frozen=True, array_like=True):
    """An entry of a follower's log."""

    serial: Serial
    time: Time
    name: Short | None
    what: Text
    score: Number | None
    live: bool | None
    actor: Short | None


class LogBatch(Struct, frozen=True):
    lines: Annotated[list[LogLine], Meta(min_length=1, max_length=MOST_ENTRIES)]
    after_gap: bool


class Report(Struct, omit_defaults=True):
    nonce: Token
    """The answer repeats it, so no old answer can pass for a new one."""
    ticket: Token = b""
    """From the last answer, and good once. Without it, the leader heeds nothing else here."""
    digest: Token = b""
    holdings: Inventory | None = None
    notes: Annotated[list[Note], Meta(max_length=MOST_RETURNED_NOTES)] | None = None
    unusable_models: Annotated[list[Short], Meta(max_length=100)] = field(default_factory=list)
    """The names of the models whose voiceprints this door has no use for."""
    log: dict[Kind, LogBatch] = field(default_factory=dict)
    health: Health = Health()
    problem: Text | None = None
    clock: Time = 0.0
    utc_offset: int = 0


Step = Literal["again", "list", "return", "apply", "in_step", "behind", "unconfirmed", "revoked", "spent"]
"""docs/building.md explains each."""


class Reply(Struct, omit_defaults=True):
    step: Step
    nonce: bytes = b""
    ticket: bytes = b""
    wanted_notes: list[bytes] = field(default_factory=list)
    changes: Changes | None = None
    models: list[StoredModel] = field(default_factory=list)
    """The building's speaker models. They come with voiceprints, and for as long as the door lacks any."""
    cursors: Cursors | None = None
    cleared: float = 0.0
    clock: float = 0.0
    """The leader's time, or its newest record if that is later."""
    meters: bool = False


class Beacon(Struct, frozen=True):
    """What a leader sends so that a second leader of its building can notice it."""

    sender: bytes
    """Drawn when the sync process starts."""
    nonce: bytes
    repeated: list[bytes]
    """The nonces of the other leaders' beacons that it has heard since its last."""
    running_for: float
