"""This module defines the messages of a building. A follower sends a report, and the leader sends one reply to it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from voicegate.store.audit import Kind
from voicegate.store.merge import MemberRecord
from voicegate.store.models import StoredModel
from voicegate.store.records import StoredVoiceprint

# These limits were chosen to be well above what a full building needs. They bound the memory that a message can take.
LARGEST_REPORT = 8 << 20
LARGEST_REPLY = 16 << 20
MOST_NOTES = 20_000
MOST_RETURNED_NOTES = 500
"""The most notes in one report."""
MOST_ENTRIES = 200
"""The most log entries of one kind in one report."""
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
    """This is a summary of how the gate at one door is doing."""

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
    playback_check: Short | None = None
    lock: Short | None = None
    reader: Short | None = None
    loudspeaker: Short | None = None


class Inventory(Struct, frozen=True):
    """An inventory lists, by their digests, the members and notes that a door has or should have."""

    members: Annotated[HeldMembers, Meta(max_length=1000)]
    notes: Annotated[dict[Token, NoteVersion], Meta(max_length=MOST_NOTES)]
    """By key, each note's version."""


class Note(Struct, frozen=True, array_like=True):
    """A note is something that a follower keeps for its leader, and cannot read. `notes` says what it holds."""

    key: Token
    version: NoteVersion
    """The version differs whenever the content does. It does not tell which of two notes is newer."""
    sealed: Annotated[bytes, Meta(max_length=1 << 16)]


class Changes(Struct, omit_defaults=True):
    """These are the changes that a follower is to make to its store, in one transaction."""

    drop: list[str] = field(default_factory=list)
    """The uids of the members to erase."""
    records: list[MemberRecord] = field(default_factory=list)
    voiceprints: list[StoredVoiceprint] = field(default_factory=list)
    drop_notes: list[bytes] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


class LogLine(Struct, frozen=True, array_like=True):
    """This is one entry of a follower's log."""

    serial: Serial
    time: Time
    name: Short | None
    what: Text
    score: Number | None
    live: bool | None
    actor: Short | None
    nearest: Short | None = None
    threshold: Number | None = None
    snr: Number | None = None
    speech_seconds: Number | None = None


class LogBatch(Struct, frozen=True):
    """A batch holds consecutive log entries of one kind."""

    lines: Annotated[list[LogLine], Meta(min_length=1, max_length=MOST_ENTRIES)]
    after_gap: bool
    """Whether the follower had to drop entries that came before these."""


class Report(Struct, omit_defaults=True):
    """A report is a follower's message: what it holds, how it is doing, and whatever the last reply asked for."""

    nonce: Token
    """The reply repeats this, so that no old reply can pass for a new one."""
    ticket: Token = b""
    """This comes from the last reply, and is good once. Without it, the leader ignores the rest of the report."""
    digest: Token = b""
    """The digest of the door's inventory. The inventory itself is sent only if the leader asks for it."""
    inventory: Inventory | None = None
    notes: Annotated[list[Note], Meta(max_length=MOST_RETURNED_NOTES)] | None = None
    unusable_models: Annotated[list[Short], Meta(max_length=100)] = field(default_factory=list)
    """The names of the models whose voiceprints this door has no use for."""
    log: dict[Kind, LogBatch] = field(default_factory=dict)
    health: Health = Health()
    problem: Text | None = None
    clock: Time = 0.0
    utc_offset: int = 0


Step = Literal["again", "list", "return", "apply", "in_step", "behind", "unconfirmed", "revoked", "spent"]
"""A step is what a reply tells the follower to do. docs/building.md explains each."""


class Reply(Struct, omit_defaults=True):
    """A reply is the leader's message. Which of its fields are set depends on the step."""

    step: Step
    nonce: bytes = b""
    ticket: bytes = b""
    wanted_notes: list[bytes] = field(default_factory=list)
    changes: Changes | None = None
    models: list[StoredModel] = field(default_factory=list)
    """The building's speaker models. They come with voiceprints, and for as long as the door lacks any."""
    calibrations: dict[str, str] = field(default_factory=dict)
    """By the name of each model that the owner has tuned, its calibration as JSON."""
    cursors: Cursors | None = None
    cleared: float = 0.0
    """When every lockout in the building was last cleared."""
    clock: float = 0.0
    """The leader's time, or its newest record if that is later."""
    meters: bool = False


class Hello(Struct, frozen=True):
    """A hello is what a leader sends regularly, so that a second leader of its building can notice it."""

    sender: bytes
    """A random id, which is drawn when the sync process starts."""
    nonce: bytes
    repeated: list[bytes]
    """The nonces of the other leaders' hellos that the sender has heard since its last."""
    running_for: float
