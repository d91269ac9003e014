"""What this door has learnt. It stays in this store: no export, and no other door, gets it."""

from collections.abc import Collection
from dataclasses import astuple

import numpy as np

from voicegate.access.names import name_key
from voicegate.audio.units import Vectors
from voicegate.store import arrays
from voicegate.store.database import Database
from voicegate.voice.learning import LearntVoice, Wariness


def voices(database: Database, name: str | None = None) -> dict[str, LearntVoice]:
    """Of one member or of all, by name."""
    rows = database.query(
        "SELECT json_extract(record, '$.name[0]'), arrays FROM learnt JOIN members ON member = uid"
        " WHERE key = ifnull(?, key)",
        [name and name_key(name)],
    )
    found = {name: _read(blob, database, "mean", "lessons") for name, blob in rows}
    return {name: LearntVoice(mean, max(int(lessons.sum()), 1)) for name, (mean, lessons) in found.items()}


def save_voice(database: Database, name: str, voice: LearntVoice) -> None:
    blob = arrays.pack({"mean": voice.mean, "lessons": np.array(voice.lessons, np.float32)})
    database.query("INSERT OR REPLACE INTO learnt SELECT uid, ? FROM members WHERE key = ?", [blob, name_key(name)])


def wariness(database: Database) -> Wariness:
    rows = database.query("SELECT arrays FROM learnt WHERE member IS NULL")
    if not rows:
        return Wariness()
    counts = _read(rows[0][0], database, "attempts", "near_misses", "caution")
    attempts, near_misses, caution = (max(float(count.sum()), 0) for count in counts)
    return Wariness(attempts, near_misses, round(caution, 1))


def save_wariness(database: Database, wariness: Wariness) -> None:
    counts = zip(("attempts", "near_misses", "caution"), np.array(astuple(wariness), np.float32), strict=True)
    with database.transaction():
        database.query("DELETE FROM learnt WHERE member IS NULL")
        database.query("INSERT INTO learnt VALUES (NULL, ?)", [arrays.pack(dict(counts))])


def forget(database: Database, name: str | None) -> None:
    """With no name, everything. It reads nothing, so it also clears a row that is damaged."""
    database.query(
        "DELETE FROM learnt WHERE ?1 IS NULL OR member IN (SELECT uid FROM members WHERE key = ?1)",
        [name and name_key(name)],
    )


def adopt(source: Database, target: Database, uids: Collection[str], with_caution: bool) -> None:
    """Takes what a backup has learnt of these members, and perhaps its caution, unless the store's own is greater."""
    for uid, blob in source.query("SELECT member, arrays FROM learnt WHERE member IS NOT NULL"):
        if uid in uids:
            target.query("INSERT OR IGNORE INTO learnt VALUES (?, ?)", [uid, blob])
    if with_caution and (theirs := wariness(source)).caution >= wariness(target).caution:
        save_wariness(target, theirs)


def _read(blob: bytes, database: Database, *names: str) -> list[Vectors]:
    found = arrays.unpack(blob)
    if found.keys() != set(names):
        raise database.damaged("what the door has learnt cannot be read")
    return [found[name] for name in names]
