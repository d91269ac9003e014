"""This module rebuilds a corrupt store from what can be read of it, so that a restore still knows who is shut out."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from voicegate.errors import MemberError, StoreError
from voicegate.store import arrays, learnt, records
from voicegate.store.clock import newest_time, stamp_after
from voicegate.store.database import FILE_NAME, Database
from voicegate.store.members import Members
from voicegate.store.migrations import FORMAT_VERSION
from voicegate.store.transfer import BEGUN
from voicegate.system.files import write_atomically

_EXPENDABLE = ("voiceprints", "models", "near_misses", "lockouts", "look_alikes", *learnt.TABLES_BY_MEMBER)
"""The tables whose loss brings back nobody who was shut out. The restore then takes the backup's caution."""


def is_corrupt(folder: Path) -> bool:
    """Says whether the store in that folder exists and fails its checks."""
    try:
        with Database.open(folder) as database:
            Members(database).check_integrity()
    except StoreError as error:
        if error.name != "store_corrupt":
            raise
        return True
    return False


def rebuild(folder: Path) -> Path:
    """Puts a sound store in the place of the corrupt one, and returns the path at which the corrupt file is kept."""
    path, aside = folder / FILE_NAME, folder / f"corrupt-{time.time_ns()}.db"
    with _readable_part(path) as salvaged:
        content = salvaged.connection.serialize()
    aside.hardlink_to(path)
    (folder / f"{FILE_NAME}-journal").unlink(missing_ok=True)
    write_atomically(path, content, 0o600)
    return aside


def _readable_part(path: Path) -> Database:
    salvaged = Database(path)
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as damaged:
            is_whole = _copy_rows(damaged, salvaged)
        is_whole &= _drop_unreadable(salvaged.migrate())
        Members(salvaged).check_integrity()
    except (sqlite3.Error, StoreError):
        salvaged.close()
        salvaged, is_whole = Database.in_memory(path), False
    if not is_whole:
        salvaged.set_setting(BEGUN, repr(stamp_after(newest_time(salvaged))))
    return salvaged


def _copy_rows(damaged: sqlite3.Connection, salvaged: Database) -> bool:
    """Copies each table up to its first fault, in the file's own format. Returns whether all that matters was read."""
    # Without this pragma, SQLite refuses to read a file that was cut short.
    damaged.execute("PRAGMA writable_schema = ON")
    (version,) = damaged.execute("PRAGMA user_version").fetchone()
    salvaged.migrate(to=min(max(version, 1), FORMAT_VERSION))
    salvaged.query("PRAGMA foreign_keys = OFF")
    tables = {name for (name,) in salvaged.query("SELECT name FROM sqlite_master WHERE type = 'table'")}
    for table in sorted(tables):
        with suppress(sqlite3.Error, StoreError):
            for row in damaged.execute(f"SELECT * FROM {table}"):
                salvaged.query(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
            tables.remove(table)
    return tables <= set(_EXPENDABLE)


def _drop_unreadable(database: Database) -> bool:
    """Deletes the rows that cannot be decoded. Returns whether every member's record could be read."""
    query, is_whole = database.query, True
    for uid, text in query("SELECT uid, record FROM members"):
        try:
            _ = records.decode(database, text).permit
        except (StoreError, MemberError):
            query("DELETE FROM members WHERE uid = ?", [uid])
            is_whole = False
    query("DELETE FROM voiceprints WHERE model NOT IN (SELECT name FROM models)")
    for table in ("voiceprints", *learnt.TABLES_BY_MEMBER):
        query(f"DELETE FROM {table} WHERE member NOT IN (SELECT uid FROM members)")
        for (row,) in query(f"SELECT rowid FROM {table}"):
            if not arrays.unpack(query(f"SELECT arrays FROM {table} WHERE rowid = ?", [row])[0][0]):
                query(f"DELETE FROM {table} WHERE rowid = ?", [row])
    try:
        learnt.near_misses(database)
    except StoreError:
        query("DELETE FROM near_misses")
    query("UPDATE members SET key = NULL WHERE uid NOT IN (SELECT member FROM voiceprints)")
    return is_whole
