"""This module stores, on a leader, the changes that shut someone out and that a follower has not yet confirmed.

Each is written in the same transaction as the change itself, so it is known even if the sync process is not running.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from voicegate.store import doors
from voicegate.store.database import Database
from voicegate.store.merge import Fact, MemberRecord, stricter_rules

ERASURE = "erased"


@dataclass(frozen=True, order=True)
class UnconfirmedChange:
    """This names a member who may still get in at a door, although the owner has shut them out or limited them."""

    door: str
    name: str
    change: str
    """It is one of: erased, removed, disabled, voice replaced, badge withdrawn, other doors only, or new limits."""
    since: float


def add(database: Database, before: MemberRecord, now: MemberRecord | None) -> None:
    """Notes a change for each follower at which it shuts anyone out. `now` is None for someone no longer enrolled."""
    if not (joined := _joined_doors(database)):
        return
    record = msgspec.json.encode(before.unstamped()).decode()
    database.query_each(
        "INSERT OR IGNORE INTO unheard VALUES (?, ?, ?, ?)",
        ([door.id, before.uid, record, time.time()] for door in joined if _change(before, now, door.name)),
    )


def add_erasures(database: Database, uids: Iterable[str]) -> None:
    """Notes erasures for every follower, since any may have the names in its log. The earlier rules are forgotten."""
    joined = _joined_doors(database)
    for uid in uids:
        database.query("DELETE FROM unheard WHERE member = ?", [uid])
        blank = msgspec.json.encode(MemberRecord(uid, 0, Fact(""))).decode()
        rows = ([door.id, uid, blank, time.time()] for door in joined)
        database.query_each("INSERT INTO unheard VALUES (?, ?, ?, ?)", rows)


def _joined_doors(database: Database) -> list[doors.FollowerDoor]:
    return [door for door in doors.followers(database) if door.state != "revoked" and door.public_key]


def _change(before: MemberRecord, now: MemberRecord | None, door: str) -> str | None:
    """Names the change, or returns None if the door's old record admits nobody whom the new one does not."""
    if not (before.enabled.value and before.admits_at(door)):
        return None
    if now is None:
        return "removed"
    if not now.enabled.value:
        return "disabled"
    if not now.admits_at(door):
        return "other doors only"
    if not {*before.voiceprints.value} <= {*now.voiceprints.value}:
        return "voice replaced"
    if not {*before.badges.value} <= {*now.badges.value}:
        return "badge withdrawn"
    return "new limits" if stricter_rules(before, now).keys() - {"doors"} else None


def pending(database: Database) -> list[UnconfirmedChange]:
    """Returns an entry for each door and member, in the order of their names. A change that was undone is left out."""
    rows = database.query(
        "SELECT doors.name, key IS NOT NULL, unheard.record, members.record, since FROM unheard"
        " JOIN doors ON door = id JOIN members ON member = uid WHERE state != 'revoked' ORDER BY since DESC"
    )
    found = {}
    for door, is_enrolled, *texts, since in rows:
        before, now = (msgspec.json.decode(text, type=MemberRecord) for text in texts)
        if change := ERASURE if now.is_erased else _change(before, now if is_enrolled else None, door):
            found[door, now.uid] = UnconfirmedChange(door, now.name.value, change, since)
    return sorted(found.values())


def members_at(database: Database, door_id: str) -> set[str]:
    """Returns the uids of those about whom a door has yet to confirm a change."""
    return {uid for (uid,) in database.query("SELECT member FROM unheard WHERE door = ?", [door_id])}


def confirm(database: Database, door_id: str, uids: Iterable[str]) -> None:
    """Notes that the door has reported having these members as the leader does, or not at all."""
    database.query_each("DELETE FROM unheard WHERE door = ? AND member = ?", ([door_id, uid] for uid in uids))


def copy(source: Database, target: Database) -> None:
    """Takes over a backup's entries, for a store that takes the place of a lost leader."""
    rows = source.query("SELECT door, member, record, since FROM unheard")
    target.query_each("INSERT OR IGNORE INTO unheard VALUES (?, ?, ?, ?)", rows)
