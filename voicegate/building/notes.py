"""What a leader must not forget, even if it is restored from an old backup: who is shut out, and which doors it has.

It leaves these facts with every follower, sealed with a key that only it has, and takes back any that it lacks.
"""

import contextlib
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct
from nacl.exceptions import CryptoError

from voicegate.building.messages import Note
from voicegate.building.sealing import LeaderKeys
from voicegate.store import audit, doors, removals
from voicegate.store.database import Database
from voicegate.store.dating import TICK
from voicegate.store.members import Members

MOST_REMOVALS = 5000
MOST_REVOCATIONS = 1000
_LOST = "missing since a restore or an import"


class _Fact(Struct, frozen=True, array_like=True):
    id: str
    name: str
    stamp: float


class Standing(_Fact, frozen=True, tag="m"):
    enabled: int
    starts: str | None
    expires: str | None
    hours: str
    doors: str | None


class Removal(_Fact, frozen=True, tag="r"):
    pass


class Admission(_Fact, frozen=True, tag="d"):
    public_key: bytes | None


class Revocation(_Fact, frozen=True, tag="x"):
    pass


Fact = Standing | Removal | Admission | Revocation
_RULES = "starts, expires, hours, doors"


def facts(database: Database) -> Iterator[Fact]:
    query = database.query
    yield from (Standing(*row) for row in query(f"SELECT uid, name, changed, enabled, {_RULES} FROM members"))
    gone = "FROM removed WHERE uid NOT IN (SELECT uid FROM members) AND uid IS NOT NULL GROUP BY uid"
    for row in query(f"SELECT uid, name, max(time) {gone} ORDER BY 3 DESC LIMIT ?", [MOST_REMOVALS]):
        yield Removal(*row)
    for row in query("SELECT id, name, changed, public_key FROM doors WHERE state = 'admitted'"):
        yield Admission(*row)
    for row in query(
        "SELECT id, name, changed FROM doors WHERE state = 'revoked' ORDER BY 3 DESC LIMIT ?", [MOST_REVOCATIONS]
    ):
        yield Revocation(*row)


def _key(keys: LeaderKeys, kind: type[Fact], subject: str) -> bytes:
    return keys.note_key(f"{kind.__struct_config__.tag} {subject}")


def seal(keys: LeaderKeys, fact: Fact) -> Note:
    return Note(_key(keys, type(fact), fact.id), fact.stamp, bytes(keys.notes.encrypt(msgspec.msgpack.encode(fact))))


def outdated(keys: LeaderKeys, present: Iterable[Fact]) -> set[bytes]:
    """The keys of notes that can tell the leader nothing, as it has shut their subject out."""
    kinds: dict[type[Fact], type[Fact]] = {Removal: Standing, Revocation: Admission}
    return {_key(keys, kinds[type(fact)], fact.id) for fact in present if type(fact) in kinds}


def opened(keys: LeaderKeys, notes: Iterable[Note]) -> Iterator[Fact]:
    """Leaves out any that the leader did not write."""
    for note in notes:
        with contextlib.suppress(CryptoError, msgspec.DecodeError, ValueError):
            yield msgspec.msgpack.decode(keys.notes.decrypt(note.sealed), type=Fact)


def take_back(members: Members, returned: Iterable[Fact], sender: str) -> None:
    """`sender` is the id of the door that kept them. No door's word admits itself, since it may have been revoked."""
    database = members.database
    with database.transaction():
        writes = database.connection.total_changes
        known = {door.id: door for door in doors.followers(database)}
        may_vouch = sender in known and known[sender].state == "admitted"
        for fact in returned:
            match fact:
                case Standing():
                    _take_standing(database, fact)
                case Removal():
                    _take_removal(members, fact)
                case _ if door := _door_after(fact, known.get(fact.id), sender, may_vouch):
                    doors.save(database, door)
                    if fact.id not in known or known[fact.id].state != door.state:
                        _log(database, None, f"door {door.state}: {door.name}")
                    known[door.id] = door
        if database.connection.total_changes != writes:
            database.mark_changed()


def _log(database: Database, name: str | None, what: str) -> None:
    audit.record(database, "change", name, f"{what}, as a follower recalls")


def _take_standing(database: Database, fact: Standing) -> None:
    """A note may disable, but never enables."""
    rows = database.query(f"SELECT name, changed, enabled, {_RULES} FROM members WHERE uid = ?", [fact.id])
    if not rows:
        if not database.query("SELECT 1 FROM removed WHERE uid = ?", [fact.id]):
            if not fact.enabled:
                removals.note(database, fact.id, fact.name, fact.stamp)
            if not audit.entries(database, fact.name, since=fact.stamp, what=[_LOST]):
                audit.record(database, "change", fact.name, _LOST)
        return
    name, changed, *ours = rows[0]
    if fact.stamp > changed:
        theirs = [ours[0] and fact.enabled, fact.starts, fact.expires, fact.hours, fact.doors]
        database.query(
            f"UPDATE members SET (changed, enabled, {_RULES}) = (?, ?, ?, ?, ?, ?) WHERE uid = ?",
            [fact.stamp + TICK * (theirs[0] != fact.enabled), *theirs, fact.id],
        )
        if theirs != ours:
            _log(database, name, "rules changed" if theirs[0] == ours[0] else "disabled")


def _take_removal(members: Members, fact: Removal) -> None:
    database = members.database
    rows = database.query("SELECT name, readmitted FROM members WHERE uid = ?", [fact.id])
    if not rows:
        removals.note(database, fact.id, fact.name, fact.stamp)
    elif rows[0][1] < fact.stamp:
        members.erase(fact.id)
        removals.note(database, fact.id, fact.name, fact.stamp)
        _log(database, rows[0][0], "removed")


def _door_after(
    fact: Admission | Revocation, door: doors.Follower | None, sender: str, may_vouch: bool
) -> doors.Follower | None:
    """None if the fact changes nothing."""
    if door and door.state == "revoked":
        return None
    if isinstance(fact, Revocation):
        return doors.Follower(fact.id, fact.name, "revoked", fact.stamp)
    if may_vouch and (door is None or door.state == "unconfirmed" or fact.stamp > door.changed):
        return doors.Follower(fact.id, fact.name, "admitted", fact.stamp, fact.public_key)
    if door is None and fact.id == sender:
        return doors.Follower(fact.id, fact.name, "unconfirmed", fact.stamp, fact.public_key)
    return None
