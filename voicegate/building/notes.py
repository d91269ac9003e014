"""Notes let a leader that is restored from an old backup learn again who was shut out since.

The leader leaves its members' records, its doors and its revoked keys with every follower as notes, sealed with a key
that only it has. Before it sends a follower anything, it takes back each note that differs from its own, and merges it
into its store.
"""

import contextlib
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace
from nacl.exceptions import CryptoError

from voicegate.building.encryption import LeaderKeys
from voicegate.building.messages import Note
from voicegate.store import audit, doors, keys, records, unheard
from voicegate.store.database import Database
from voicegate.store.merge import RULES, Fact, MemberRecord, merge
from voicegate.store.migrations import format_2

# These limits were chosen so that all of a building's notes stay well within `messages.MOST_NOTES`.
MOST_FORMER_MEMBERS = 5000
MOST_REVOCATIONS = 1000
"""Notes are kept of this many revoked doors, and of as many revoked subscribers' keys."""


class _Content(Struct, frozen=True, array_like=True):
    id: str


class MemberNote(_Content, frozen=True, tag="M"):
    """This note holds one member's record, without their consent."""

    record: MemberRecord


class Admission(_Content, frozen=True, tag="d"):
    """This note says that a door was invited."""

    name: str
    changed: float
    public_key: bytes | None


class Revocation(_Content, frozen=True, tag="x"):
    """This note says that a door was revoked."""

    name: str
    changed: float


class RevokedKey(_Content, frozen=True, tag="k"):
    """This note says that a subscriber was revoked. The id is its public key."""


class _Format2Rules(_Content, frozen=True, tag="m"):
    """This is a member's note as store format 2 wrote it."""

    name: str
    changed: float
    enabled: int
    starts: str | None
    expires: str | None
    hours: str
    doors: str | None


class _Format2Removal(_Content, frozen=True, tag="r"):
    """This is the note of a removal as store format 2 wrote it."""

    name: str
    when: float


Content = MemberNote | Admission | Revocation | RevokedKey


def contents(database: Database) -> Iterator[Content]:
    """Yields everything that a follower should keep a note of."""
    enrolled = records.enrolled(database)
    former = [record for uid, record in records.everyone(database).items() if uid not in enrolled]
    former.sort(key=lambda record: record.removed.value or record.enrolled)
    for record in (*enrolled.values(), *former[-MOST_FORMER_MEMBERS:]):
        yield MemberNote(record.uid, replace(record, consent=()))
    followers = sorted(doors.followers(database), key=lambda door: door.changed)
    yield from (Admission(*door[:2], door.changed, door.public_key) for door in followers if door.state == "admitted")
    revoked = [door for door in followers if door.state == "revoked"]
    yield from (Revocation(door.id, door.name, door.changed) for door in revoked[-MOST_REVOCATIONS:])
    yield from map(RevokedKey, keys.revoked_clients(database)[-MOST_REVOCATIONS:])


def _key(leader_keys: LeaderKeys, kind: type[Content], subject: str) -> bytes:
    return leader_keys.note_key(f"{kind.__struct_config__.tag} {subject}")


def key_of_member(leader_keys: LeaderKeys, uid: str) -> bytes:
    return _key(leader_keys, MemberNote, uid)


def seal(leader_keys: LeaderKeys, content: Content) -> Note:
    """Encrypts a note, so that only the leader can read it."""
    plain = msgspec.msgpack.encode(content)
    key = _key(leader_keys, type(content), content.id)
    return Note(key, leader_keys.note_version(plain), bytes(leader_keys.notes.encrypt(plain)))


def opened(leader_keys: LeaderKeys, notes: Iterable[Note]) -> Iterator[Content]:
    """Decrypts notes, and skips any that the leader did not write. Those of store format 2 are converted."""
    for note in notes:
        with contextlib.suppress(CryptoError, msgspec.DecodeError, ValueError):
            plain = leader_keys.notes.decrypt(note.sealed)
            match content := msgspec.msgpack.decode(plain, type=Content | _Format2Rules | _Format2Removal):
                case _Format2Rules():
                    uid = format_2.nameless_uid(content.id)
                    yield MemberNote(uid, format_2.rules_record(uid, content.name, *astuple(content)[3:]))
                case _Format2Removal():
                    uid = format_2.nameless_uid(content.id)
                    yield MemberNote(uid, format_2.removal_record(uid, content.name, content.when))
                case _:
                    yield content


def take_back(database: Database, returned: Iterable[Content], sender: str) -> None:
    """Merges the notes that the door with the id `sender` has returned into the leader's store.

    A door's own notes never admit that door, since it may have been revoked after the backup.
    """
    with database.transaction():
        known = {door.id: door for door in doors.followers(database)}
        may_vouch = sender in known and known[sender].state == "admitted"
        members = []
        for content in returned:
            if isinstance(content, MemberNote):
                members.append(content.record)
            elif isinstance(content, RevokedKey):
                _take_revoked_key(database, content.id)
            elif door := _door_after(content, known.get(content.id), sender, may_vouch):
                doors.save(database, door)
                database.mark_changed()
                if content.id not in known or known[content.id].state != door.state:
                    _log(database, None, f"door {door.state}: {door.name}")
                known[door.id] = door
        # Members come after doors, so that a door which has just become known is listed as not having heard.
        for record in members:
            _take_member(database, record)


def _log(database: Database, name: str | None, what: str) -> None:
    audit.record(database, "change", name, f"{what}, as a follower recalls")


def _take_revoked_key(database: Database, public_key: str) -> None:
    if public_key not in keys.revoked_clients(database):
        for name in keys.revoke_public_keys(database, [public_key]):
            _log(database, None, f"key revoked: {name}")
        database.mark_changed()


def _take_member(database: Database, theirs: MemberRecord) -> None:
    if (ours := records.by_uid(database, theirs.uid)) is None:
        records.save(database, [theirs])
        if theirs.is_waiting or theirs.is_erased:
            return
        # Other doors may still have this member, so each must confirm that it has dropped them.
        unheard.add(database, MemberRecord(theirs.uid, 0, Fact("")), None)
        if not theirs.is_removed:
            audit.record(database, "change", theirs.name.value, "missing since a restore or an import")
        return
    record, conflicts = merge(ours, theirs)
    if record == ours:
        return
    was_enrolled, holder = bool(records.digests_of(database, ours.uid)), records.by_name(database, record.name.value)
    if was_enrolled and holder and holder.uid != record.uid:
        record = record.edited(records.new_edit(), name=ours.name.value)
    records.save(database, [record])
    name = record.name.value
    for conflict in conflicts:
        audit.record(database, "alert", name, "copies_differ")
        audit.record(database, "change", name, conflict)
    if record.is_erased:
        _log(database, None, "someone was erased")
    if record.is_erased or not was_enrolled:
        return
    if not records.digests_of(database, record.uid):
        _log(database, name, "removed" if record.is_removed else "must enrol again: their voice was replaced")
    elif ours.enabled.value != record.enabled.value:
        _log(database, name, "enabled" if record.enabled.value else "disabled")
    elif any(getattr(ours, rule).value != getattr(record, rule).value for rule in (*RULES, "badges")):
        _log(database, name, "rules changed")


def _door_after(
    content: Admission | Revocation, door: doors.FollowerDoor | None, sender: str, may_vouch: bool
) -> doors.FollowerDoor | None:
    """Returns a door as it is after a note about it, or None if the note changes nothing."""
    if door and door.state == "revoked":
        return None
    if isinstance(content, Revocation):
        return doors.FollowerDoor(content.id, content.name, "revoked", content.changed)
    if may_vouch and (door is None or door.state == "unconfirmed" or content.changed > door.changed):
        return doors.FollowerDoor(content.id, content.name, "admitted", content.changed, content.public_key)
    if door is None and content.id == sender:
        return doors.FollowerDoor(content.id, content.name, "unconfirmed", content.changed, content.public_key)
    return None
