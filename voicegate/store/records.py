"""This module reads and writes members' records and voiceprints. Every change to a member goes through `save`."""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from voicegate.protocol.names import name_key, new_name
from voicegate.recognition.voice.model import CAMPPLUS
from voicegate.store import arrays, audit, erasure, learnt, lockouts, unheard
from voicegate.store.database import Database
from voicegate.store.merge import ERASED_NAME, Fact, MemberRecord

_DECODER = msgspec.json.Decoder(MemberRecord)


class StoredVoiceprint(NamedTuple):
    """This is a voiceprint as a store, a backup or a leader's message holds it."""

    member: str
    """The member's uid."""
    model: str
    """The name of a row of `models`."""
    speech_seconds: float
    arrays: bytes

    @property
    def digest(self) -> str:
        return arrays.digest_of(self.arrays)


def new_edit() -> str:
    """Returns a random id for the stamps of one change."""
    return os.urandom(6).hex()


def new_record(name: str) -> MemberRecord:
    """Returns the record of a new person, who has no limits and no voiceprint. It is not yet stored."""
    return MemberRecord(os.urandom(12).hex(), time.time(), Fact(new_name(name)))


def decode(database: Database, text: str) -> MemberRecord:
    try:
        return _DECODER.decode(text)
    except (msgspec.DecodeError, TypeError) as error:
        raise database.damaged("a member cannot be read") from error


def _select(database: Database, condition: str, *parameters: str) -> dict[str, MemberRecord]:
    rows = database.query(f"SELECT uid, record FROM members WHERE {condition} ORDER BY key", parameters)
    return {uid: decode(database, text) for uid, text in rows}


def everyone(database: Database) -> dict[str, MemberRecord]:
    """Returns every record by its uid, also of those who are not enrolled any more."""
    return _select(database, "1")


def enrolled(database: Database) -> dict[str, MemberRecord]:
    """Returns the records of those who have a voiceprint here, by uid, in the order of their names."""
    return _select(database, "key IS NOT NULL")


def waiting(database: Database) -> dict[str, MemberRecord]:
    """Returns the records of those who have rules and are yet to enrol, by uid, in the order of their names.

    Two copies of a store may each have made a record for one person. Whatever happened last under a name then counts.
    """
    unenrolled = _select(database, "key IS NULL AND name != ?", ERASED_NAME).values()
    in_order = sorted(unenrolled, key=lambda record: record.removed.value or record.enrolled)
    latest = {name_key(record.name.value): record for record in in_order if record.is_waiting or record.is_removed}
    taken = {key for (key,) in database.query("SELECT key FROM members")}
    return {record.uid: record for key in sorted(latest.keys() - taken) if (record := latest[key]).is_waiting}


def people(database: Database) -> dict[str, MemberRecord]:
    """Returns the records of those who are enrolled or waiting to be, by uid."""
    return enrolled(database) | waiting(database)


def person(database: Database, name: str) -> MemberRecord | None:
    """Returns the record of whoever is enrolled under that name, or is waiting to be."""
    key = name_key(name)
    return by_name(database, name) or next(
        (record for record in waiting(database).values() if name_key(record.name.value) == key), None
    )


def former(database: Database) -> list[MemberRecord]:
    """Returns a record for each name of someone who is gone, in order. The erased have no name."""
    present = {name_key(record.name.value) for record in people(database).values()}
    gone = {
        key: each
        for each in _select(database, "key IS NULL").values()
        if not each.is_erased and ((key := name_key(each.name.value)) not in present or each.is_removed)
    }
    return [gone[key] for key in sorted(gone)]


def erased(database: Database) -> dict[str, MemberRecord]:
    """Returns what is left of those who were erased, by uid."""
    return {uid: record for uid, record in _select(database, "name = ?", ERASED_NAME).items() if record.is_erased}


def erased_names(database: Database) -> erasure.ErasedNames:
    """Returns what tells the names of this store's erased people."""
    gone = erased(database).values()
    return erasure.ErasedNames(
        gone, (each for each in everyone(database).values() if not each.is_erased) if gone else ()
    )


def by_uid(database: Database, uid: str) -> MemberRecord | None:
    return _select(database, "uid = ?", uid).get(uid)


def by_name(database: Database, name: str) -> MemberRecord | None:
    """Returns the record of whoever is enrolled under that name."""
    return next(iter(_select(database, "key = ?", name_key(name)).values()), None)


def voiceprints_of(database: Database, uid: str) -> list[StoredVoiceprint]:
    columns = ", ".join(StoredVoiceprint._fields)
    rows = database.query(f"SELECT {columns} FROM voiceprints WHERE member = ? ORDER BY id", [uid])
    return [StoredVoiceprint(*row) for row in rows]


def digests_of(database: Database, uid: str) -> set[str]:
    """Returns the digests of the voiceprints that this store holds of a member."""
    return {digest for (digest,) in database.query("SELECT digest FROM voiceprints WHERE member = ?", [uid])}


def digests_by_model(database: Database) -> dict[tuple[str, str], dict[str, list[str]]]:
    """Returns the digests of each model's voiceprints, oldest first, by the member's uid and name, in order of name."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    rows = database.query(
        "SELECT uid, name, model, digest FROM members JOIN voiceprints ON member = uid ORDER BY key, id"
    )
    for uid, name, model, digest in rows:
        found.setdefault((uid, name), {}).setdefault(model, []).append(digest)
    return found


def sorted_digests(database: Database, without_models: Collection[str] = ()) -> dict[str, tuple[str, ...]]:
    """Returns the sorted digests of each member's voiceprints, by uid."""
    return {
        uid: tuple(sorted({each for model in by_model.keys() - without_models for each in by_model[model]}))
        for (uid, _), by_model in digests_by_model(database).items()
    }


def note_look_alikes(database: Database, name: str, others: Iterable[str]) -> None:
    """Keeps that a member sounds like others, until the voice of either is replaced or removed."""
    database.query_each(
        "INSERT OR IGNORE INTO look_alikes SELECT one.uid, other.uid FROM members one, members other"
        " WHERE one.key IN (?1, ?2) AND other.key IN (?1, ?2) AND one.uid != other.uid",
        ([name_key(name), name_key(other)] for other in others),
    )


def look_alikes(database: Database) -> dict[str, list[str]]:
    """Returns, by uid, the names of the members whom each one sounds like."""
    found: dict[str, list[str]] = {}
    for uid, name in database.query("SELECT member, name FROM look_alikes JOIN members ON other = uid ORDER BY key"):
        found.setdefault(uid, []).append(name)
    return found


def save(
    database: Database,
    records: Sequence[MemberRecord],
    voiceprints: Iterable[StoredVoiceprint] = (),
    erase: Collection[str] = (),
) -> None:
    """Stores records, and makes the rest of the store agree with them. Members may swap names.

    Each member keeps, or gains from `voiceprints`, only those that their record lists. The members whose uids are in
    `erase` keep none. Whoever is left without a voiceprint is no longer enrolled.
    """
    query, by_id = database.query, {record.uid: record for record in records}
    with database.transaction():
        by_id |= (erasures := _new_erasures(database, by_id))
        before = {uid: old for uid in by_id if (old := _select(database, "uid = ? AND key IS NOT NULL", uid).get(uid))}
        named = {uid: old for uid in by_id.keys() - before.keys() if (old := by_uid(database, uid)) and old.is_waiting}
        names = {old.name.value: by_id[uid].name.value for uid, old in (named | before).items() if uid not in erasures}
        if renamed := {old: new for old, new in names.items() if old != new}:
            _move_history(database, renamed)
        database.query_each(
            "INSERT INTO members VALUES (?1, NULL, ?2, ?3)"
            " ON CONFLICT DO UPDATE SET key = NULL, name = ?2, record = ?3",
            ([record.uid, record.name.value, msgspec.json.encode(record).decode()] for record in by_id.values()),
        )
        listed = {uid: () if uid in erase else record.voiceprints.value for uid, record in by_id.items()}
        _keep_only(database, listed, voiceprints)
        for uid, record in by_id.items():
            is_enrolled = bool(digests_of(database, uid))
            if is_enrolled:
                query("UPDATE members SET key = ? WHERE uid = ?", [name_key(record.name.value), uid])
            if old := before.get(uid):
                unheard.add(database, old, record if is_enrolled else None)
                if record.is_removed or uid in erase:
                    learnt.forget_near_misses_of(database, uid)
                if not is_enrolled or record.lockout_cleared > old.lockout_cleared:
                    lockouts.clear(database, (old if uid in erasures else record).name.value)
        if erasures:
            unheard.add_erasures(database, erasures)
            erased_names(database).remove_from_log(database)
        if records:
            database.mark_changed()


def _new_erasures(database: Database, records: dict[str, MemberRecord]) -> dict[str, MemberRecord]:
    """Returns the erased records that are news to this store, each with every name that the store had for it.

    Whoever had one of those names and was gone by then is erased too, since one person may have enrolled twice.
    """
    if not (given := [record for record in records.values() if record.is_erased]):
        return {}
    stored, found = everyone(database), {}
    gone = [stored[uid] for uid in stored.keys() - people(database).keys() - records.keys()]
    for record in given:
        when, old = record.removed.value or 0, stored.get(record.uid, record)
        if (record := record.erased(when, old)) != stored.get(record.uid):
            found[record.uid] = record
            namesakes = (each for each in gone if each.enrolled <= when and any(map(record.had_name, each.name_keys)))
            found |= {each.uid: each.erased(when) for each in namesakes}
    return found


def _keep_only(database: Database, listed: dict[str, tuple[str, ...]], offered: Iterable[StoredVoiceprint]) -> None:
    query = database.query
    for uid, digests in listed.items():
        held = query("SELECT id, digest, model FROM voiceprints WHERE member = ?", [uid])
        if gone := [(row, model) for row, digest, model in held if digest not in digests]:
            database.query_each("DELETE FROM voiceprints WHERE id = ?", ([row] for row, _ in gone))
            query("DELETE FROM drafts WHERE member = ?", [uid])
            # What was learnt of a replaced voice is erased with it. Dropping another model's voiceprints at the end of
            # a move replaces no voice, so there it is kept.
            if len(gone) == len(held) or any(model == CAMPPLUS.name for _, model in gone):
                query("DELETE FROM look_alikes WHERE ? IN (member, other)", [uid])
                query("DELETE FROM learnt WHERE member = ?", [uid])
                query("DELETE FROM live_spectra WHERE member = ?", [uid])
    for voiceprint in offered:
        uid, digest = voiceprint.member, voiceprint.digest
        if digest in listed.get(uid, ()):
            query(
                f"INSERT INTO voiceprints (digest, {', '.join(voiceprint._fields)}) SELECT ?1, ?2, ?3, ?4, ?5"
                " WHERE NOT EXISTS (SELECT 1 FROM voiceprints WHERE digest = ?1 AND member = ?2)",
                [digest, *voiceprint],
            )


def _move_history(database: Database, new_names: dict[str, str]) -> None:
    """Moves log entries and lockouts to the new names. Those of an earlier, removed holder of a name stay."""
    removals = sorted(
        (record.removed.value, name_key(record.name.value))
        for record in _select(database, "key IS NULL").values()
        if record.removed.value is not None
    )
    last_removal = {key: when for when, key in removals}
    audit.rename(database, {old: (new, last_removal.get(name_key(old), 0)) for old, new in new_names.items()})
    lockouts.rename(database, new_names)
