"""This module reads and writes members' records and voiceprints. Every change to a member goes through `save`."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from voicegate.protocol.names import name_key
from voicegate.recognition.voice.model import CAMPPLUS
from voicegate.store import arrays, audit, learnt, lockouts, unheard
from voicegate.store.database import Database
from voicegate.store.merge import MemberRecord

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
        before = {uid: old for uid in by_id if (old := _select(database, "uid = ? AND key IS NOT NULL", uid).get(uid))}
        names = {old.name.value: by_id[uid].name.value for uid, old in before.items()}
        if renamed := {old: new for old, new in names.items() if old != new}:
            _move_history(database, renamed)
        database.query_each(
            "INSERT INTO members VALUES (?1, NULL, ?2, ?3)"
            " ON CONFLICT DO UPDATE SET key = NULL, name = ?2, record = ?3",
            ([record.uid, record.name.value, msgspec.json.encode(record).decode()] for record in records),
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
                    lockouts.clear(database, record.name.value)
        if records:
            database.mark_changed()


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
