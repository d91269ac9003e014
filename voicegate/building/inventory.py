"""This module lists a follower's members briefly enough to compare them with the leader's, and applies changes."""

import hashlib
import time

import msgspec
from msgspec.structs import astuple, replace

from voicegate.building.messages import Changes, Inventory
from voicegate.store import doors, learnt, records
from voicegate.store.database import Database
from voicegate.store.merge import Fact, MemberRecord


def digest(described: Inventory | MemberRecord) -> bytes:
    """Returns a short hash that is the same at every door for the same content."""
    if isinstance(described, Inventory):
        packed = msgspec.msgpack.encode([sorted(described.members.items()), sorted(described.notes.items())])
    else:
        packed = msgspec.msgpack.encode(described)
    return hashlib.sha256(packed).digest()[:16]


def for_follower(record: MemberRecord, voiceprints: tuple[str, ...]) -> MemberRecord:
    """Returns what a follower may know of a member, which leaves out their doors, former names and consent."""
    in_use = Fact(voiceprints, record.voiceprints.stamp)
    return replace(record, doors=Fact(None), former_names=(), consent=(), voiceprints=in_use)


def held_by_follower(database: Database) -> Inventory:
    """Returns a follower's inventory.

    It is worked out from the members themselves and never stored, so a sync puts right whatever has happened to the
    store.
    """
    with database.transaction("DEFERRED"):
        voiceprints = records.sorted_digests(database)
        members = {uid: (digest(each), voiceprints.get(uid, ())) for uid, each in records.enrolled(database).items()}
        return Inventory(members, {key: version for key, version, _ in doors.notes(database)})


def apply(database: Database, changes: Changes) -> None:
    """Makes a leader's changes to a follower's store, wholly or not at all."""
    with database.transaction():
        dropped = filter(None, (records.by_uid(database, uid) for uid in changes.drop))
        removed = [record.edited(records.new_edit(), removed=time.time()) for record in dropped]
        records.save(database, removed)
        records.save(database, changes.records, changes.voiceprints)
        doors.save_notes(database, map(astuple, changes.notes), changes.drop_notes)


def erase_members(database: Database) -> None:
    """Removes every member, and all that the door has learnt."""
    apply(database, Changes(drop=list(records.enrolled(database))))
    learnt.forget(database, None)
