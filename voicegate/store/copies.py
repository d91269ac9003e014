"""Backups and exports. Both are store files, so the store's formats and migrations cover them."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from voicegate.access.names import name_key
from voicegate.errors import StoreError
from voicegate.store.database import Database
from voicegate.store.members import Members

_LARGEST_FILE = 2 << 30
_MEMBER_COLUMNS = "key, name, uid, enabled, starts, expires, hours, enrolled, consent, changed, readmitted, voice"


def backup(database: Database) -> bytes:
    with database.transaction("DEFERRED"):
        database.check_integrity()
        return database.connection.serialize()


def export(source: Members, names: Sequence[str]) -> bytes:
    """Only the members: no keys, no doors, no log and nothing that this door has learnt."""
    with Database.in_memory(Path("export")) as copy, source.database.transaction("DEFERRED"):
        for name in {source.get(name).name for name in names}:
            copy_member(source.database, copy, name, staged=False)
        return copy.connection.serialize()


def open_copy(path: Path) -> Members:
    """Reads a backup or an export into memory, with every voiceprint checked. The file stays as it is."""
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        raise StoreError("bad_copy", f"{path} is not a file of at most 2 GB; check the path.")
    copy = Members(Database(path))
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as file:
            file.backup(copy.database.connection)
        copy.database.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 << 20)
        kinds = {kind for (kind,) in copy.database.query("SELECT type FROM sqlite_master")}
        if not kinds or kinds - {"table", "index"}:
            raise copy.database.damaged("it is not voicegate's")
        copy.database.check_integrity()
        copy.database.migrate()
        for member in copy.all():
            if not copy.voiceprints(member.name) + copy.voiceprints(member.name, staged=True):
                raise copy.database.damaged("a member has no voiceprint")
    except (StoreError, sqlite3.Error) as error:
        if isinstance(error, StoreError) and error.name == "store_newer":
            raise
        raise StoreError(
            "bad_copy", f"{path} is unreadable, damaged or not from voicegate; use another copy."
        ) from error
    return copy


def copy_member(source: Database, target: Database, name: str, staged: bool) -> None:
    key = name_key(name)
    (row,) = source.query(f"SELECT {_MEMBER_COLUMNS} FROM members WHERE key = ?", [key])
    target.query(f"INSERT INTO members ({_MEMBER_COLUMNS}) VALUES ({', '.join('?' * len(row))})", row)
    for row in source.query(
        "SELECT member, staged, frontend, speech_seconds, arrays FROM voiceprints"
        " WHERE member = ? AND staged <= ? ORDER BY id",
        [key, staged],
    ):
        target.query("INSERT INTO voiceprints VALUES (NULL, ?, ?, ?, ?, ?)", row)
