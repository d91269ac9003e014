"""This module stores what a door has learnt from its attempts. No export, and no other door, gets any of it."""

from collections.abc import Collection

import msgspec
import numpy as np

from voicegate.audio.spectrum import BANDS
from voicegate.audio.units import Seconds
from voicegate.errors import StoreError
from voicegate.protocol.names import name_key
from voicegate.recognition.playback.reference import LiveSpectrum
from voicegate.recognition.voice.learning import LearntVoice, NearMisses
from voicegate.recognition.voice.model import Voiceprint
from voicegate.store import arrays, audit
from voicegate.store.database import Database

TABLES_BY_MEMBER = {
    "learnt": "an average of their voice",
    "live_spectra": "how much bass their voice has at this door",
    "drafts": "voiceprints of single answers, for a new model",
}
"""Each of these tables holds this of a member."""
_UNREADABLE = "what the door has learnt cannot be read"


def voice_blobs(database: Database) -> dict[str, bytes]:
    """Returns each learnt voice by the member's uid, still packed, so that a caller can tell cheaply which changed."""
    return dict(database.query("SELECT member, arrays FROM learnt"))


def decode_voice(database: Database, blob: bytes) -> LearntVoice:
    if (found := arrays.unpack(blob)).keys() != {"mean", "lessons"}:
        raise database.damaged(_UNREADABLE)
    return LearntVoice(found["mean"], max(int(found["lessons"].sum()), 1))


def voices(database: Database, name: str | None = None) -> dict[str, LearntVoice]:
    """Returns the learnt voice of one member or of all, by name."""
    rows = database.query(
        "SELECT name, arrays FROM learnt JOIN members ON member = uid WHERE key = ifnull(?, key)",
        [name and name_key(name)],
    )
    return {name: decode_voice(database, blob) for name, blob in rows}


def save_voice(database: Database, name: str, voice: LearntVoice) -> None:
    blob = arrays.pack({"mean": voice.mean, "lessons": np.array(voice.accepts, np.float32)})
    database.query("INSERT OR REPLACE INTO learnt SELECT uid, ? FROM members WHERE key = ?", [blob, name_key(name)])


def live_spectrum_blobs(database: Database) -> dict[str, bytes]:
    """As `voice_blobs`, for how each member sounds at this gate's microphone."""
    return dict(database.query("SELECT member, arrays FROM live_spectra WHERE door = ?", [database.door]))


def decode_live_spectrum(database: Database, blob: bytes) -> LiveSpectrum:
    found = arrays.unpack(blob)
    shapes = {name: array.shape for name, array in found.items()}
    if shapes != {"mean": (BANDS,), "fullest": (BANDS,), "accepts": ()}:
        raise database.damaged(_UNREADABLE)
    return LiveSpectrum(found["mean"], found["fullest"], max(int(found["accepts"]), 1))


def live_spectrum(database: Database, name: str) -> LiveSpectrum | None:
    sql = "SELECT arrays FROM live_spectra JOIN members ON member = uid WHERE key = ? AND door = ?"
    rows = database.query(sql, [name_key(name), database.door])
    return decode_live_spectrum(database, rows[0][0]) if rows else None


def save_live_spectrum(database: Database, name: str, spectrum: LiveSpectrum) -> None:
    blob = arrays.pack({key: np.asarray(value, np.float32) for key, value in vars(spectrum).items()})
    sql = "INSERT OR REPLACE INTO live_spectra SELECT uid, ?, ? FROM members WHERE key = ?"
    database.query(sql, [blob, database.door, name_key(name)])


def kinds_held(database: Database, uid: str) -> list[str]:
    """Puts into words what the door has learnt of a member."""
    sql = "SELECT 1 FROM {} WHERE member = ?"
    held = [words for table, words in TABLES_BY_MEMBER.items() if database.query(sql.format(table), [uid])]
    counts = near_misses(database)
    return held + ["how often a voice came near theirs and another member's"] * (counts.without(uid) != counts)


def check_integrity(database: Database) -> None:
    """Raises `StoreError` if anything that the door has learnt cannot be read."""
    near_misses(database)
    voices(database)
    for (blob,) in database.query("SELECT arrays FROM live_spectra"):
        decode_live_spectrum(database, blob)


def near_misses(database: Database) -> NearMisses:
    rows = database.query("SELECT record FROM near_misses")
    try:
        return msgspec.json.decode(arrays.without_checksum(rows[0][0]), type=NearMisses) if rows else NearMisses()
    except msgspec.DecodeError as error:
        raise database.damaged(_UNREADABLE) from error


def save_near_misses(database: Database, counts: NearMisses) -> None:
    blob = arrays.with_checksum(msgspec.json.encode(counts))
    database.query("INSERT OR REPLACE INTO near_misses (rowid, record) VALUES (1, ?)", [blob])


def forget_near_misses_of(database: Database, uid: str) -> None:
    """Works out the caution afresh, without a member who has been removed."""
    try:
        before = near_misses(database)
    except StoreError:  # damage here must not stop a removal
        return
    if (after := before.without(uid)) != before:
        save_near_misses(database, after)
    if after.caution < before.caution:
        audit.record(database, "change", None, f"caution lowered to {after.caution}")


def add_draft(
    database: Database, uid: str, model: str, seconds: Seconds, draft: Voiceprint
) -> list[tuple[Seconds, Voiceprint]]:
    """Keeps the voiceprint of one answer, for a member who is moving to `model`. Returns all that they have so far."""
    database.query("DELETE FROM drafts WHERE member = ? AND model != ?", [uid, model])
    database.query("INSERT INTO drafts VALUES (?, ?, ?, ?)", [uid, model, seconds, arrays.pack(draft)])
    rows = database.query("SELECT speech_seconds, arrays FROM drafts WHERE member = ? ORDER BY rowid", [uid])
    return [(each, found) for each, blob in rows if (found := arrays.unpack(blob))]


def forget(database: Database, name: str | None) -> None:
    """Erases what was learnt of one member, or with no name, everything. It also clears a row that is damaged."""
    if name is None:
        database.query("DELETE FROM near_misses")
    for table in TABLES_BY_MEMBER:
        database.query(
            f"DELETE FROM {table} WHERE ?1 IS NULL OR member IN (SELECT uid FROM members WHERE key = ?1)",
            [name and name_key(name)],
        )


def adopt(source: Database, target: Database, uids: Collection[str], with_caution: bool) -> None:
    """Takes what a backup has learnt of these members, and perhaps its caution, unless the store's own is greater."""
    for table, values in {"learnt": "?, ?", "live_spectra": "?, ?, ?"}.items():
        rows = [row for row in source.query(f"SELECT * FROM {table}") if row[0] in uids]
        target.query_each(f"INSERT OR IGNORE INTO {table} VALUES ({values})", rows)
    if with_caution and (theirs := near_misses(source)).caution >= near_misses(target).caution:
        save_near_misses(target, theirs)
