"""Describes a store's members briefly enough to compare two stores, and makes one store like the other."""

import hashlib
from collections.abc import Iterator

import msgspec

from voicegate.access.names import name_key
from voicegate.building.messages import Changes, Holdings, Rules, Voice
from voicegate.store import lockouts, removals
from voicegate.store.database import Database
from voicegate.store.members import Members

_RULES = Rules.__struct_fields__


def digest(described: Holdings | Rules) -> bytes:
    if isinstance(described, Holdings):
        packed = msgspec.msgpack.encode([sorted(described.members.items()), sorted(described.notes.items())])
    else:
        packed = msgspec.msgpack.encode(described)
    return hashlib.sha256(packed).digest()[:16]


def read_rules(database: Database) -> Iterator[tuple[Rules, str]]:
    """Each with the tag of the member's voiceprints."""
    for tag, *columns in database.query(f"SELECT voice, {', '.join(_RULES)} FROM members ORDER BY key"):
        yield Rules(*columns), tag


def read_voice(database: Database, uid: str, tag: str) -> Voice:
    prints = database.query(
        "SELECT frontend, speech_seconds, arrays FROM members JOIN voiceprints ON member = key"
        " WHERE uid = ? AND NOT staged ORDER BY id",
        [uid],
    )
    return Voice(uid, tag, prints)


def held_by_follower(database: Database) -> Holdings:
    """Read from the members themselves, so that whatever has happened to the store is put right."""
    with database.transaction("DEFERRED"):
        members = {rules.uid: (digest(rules), tag) for rules, tag in read_rules(database)}
        return Holdings(members, dict(database.query("SELECT key, stamp FROM notes")))


def apply(members: Members, changes: Changes) -> None:
    """Wholly or not at all."""
    database = members.database
    with database.transaction():
        for uid in changes.drop:
            members.erase(uid)
        before = {rules.uid: rules for rules, _ in read_rules(database)} if changes.rules else {}
        known = [(before[rules.uid], rules) for rules in changes.rules if rules.uid in before]
        if new_names := {old.name: new.name for old, new in known if old.name != new.name}:
            members.move_names(new_names)
        for old, new in known:
            if new.cleared > old.cleared:
                lockouts.save(database, new.name, 0)
        _write_rules(database, changes.rules)
        _write_voices(database, changes.voices)
        database.query_each("DELETE FROM notes WHERE key = ?", ([key] for key in changes.drop_notes))
        database.query_each(
            "INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", map(msgspec.structs.astuple, changes.notes)
        )
        if changes.drop or changes.rules or changes.voices:
            database.mark_changed()


def _write_rules(database: Database, rules: list[Rules]) -> None:
    database.query_each(
        f"INSERT INTO members (key, {', '.join(_RULES)}) VALUES (?{', ?' * len(_RULES)})"
        f" ON CONFLICT (uid) DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in _RULES[2:])}",
        ([name_key(each.name), *msgspec.structs.astuple(each)] for each in rules),
    )
    removals.forget_members(database)


def _write_voices(database: Database, voices: list[Voice]) -> None:
    if not voices:
        return
    present = {uid: (key, tag) for uid, key, tag in database.query("SELECT uid, key, voice FROM members")}
    for voice in voices:
        key, old_tag = present[voice.uid]
        if old_tag:
            old = database.query("DELETE FROM voiceprints WHERE member = ? RETURNING arrays", [key])
            if not {blob for (blob,) in old} <= {blob for _, _, blob in voice.prints}:  # replaced, not just extended
                database.query("DELETE FROM learnt WHERE member = ?", [key])
    database.query_each(
        "INSERT INTO voiceprints VALUES (NULL, ?, 0, ?, ?, ?)",
        ([present[voice.uid][0], *each] for voice in voices for each in voice.prints),
    )
    database.query_each("UPDATE members SET voice = ? WHERE uid = ?", ([voice.tag, voice.uid] for voice in voices))


def erase_members(members: Members) -> None:
    database = members.database
    apply(members, Changes(drop=[uid for (uid,) in database.query("SELECT uid FROM members")]))
    database.query("DELETE FROM learnt")
