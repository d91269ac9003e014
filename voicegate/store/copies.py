"""This module writes and opens backups and exports. Both are store files, so the store's migrations cover them."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from voicegate.errors import MemberError, StoreError, VoicegateError
from voicegate.store import models, records
from voicegate.store.database import Database
from voicegate.store.members import MOST_MEMBERS, Members
from voicegate.store.merge import HERE, Fact, MemberRecord, door_key

_LARGEST_FILE = 2 << 30
"""No backup is larger, since SQLite cannot serialise more than about 2 GB."""


def backup(database: Database) -> bytes:
    """Returns the whole store as the bytes of a file, after an integrity check."""
    with database.transaction("DEFERRED"):
        database.check_integrity()
        return database.connection.serialize()


def export(source: Members, names: Sequence[str], this_door: str) -> bytes:
    """Returns a store file with only these members: no keys, no followers, no log and nothing that was learnt."""
    database = source.database
    with Database.in_memory(Path("export")) as copy, database.transaction("DEFERRED"):
        everyone, uids = records.enrolled(database), {source.get(name).uid for name in names}
        voiceprints = (each for uid in uids for each in records.voiceprints_of(database, uid))
        models.add(copy, models.in_use(database))
        records.save(copy, [with_door_renamed(everyone[uid], HERE, this_door) for uid in uids], voiceprints)
        return copy.connection.serialize()


def with_door_renamed(record: MemberRecord, old: str, new: str) -> MemberRecord:
    """Renames a door in a record. This is no edit, so the stamp stays.

    It is needed because a store calls its own door `HERE`, while an export calls that door by its name.
    """
    if record.doors.value is None:
        return record
    renamed = {new if door_key(door) == door_key(old) else door for door in record.doors.value}
    return replace(record, doors=Fact(tuple(sorted(renamed)), record.doors.stamp))


def open_copy(path: Path, shown_as: Path | None = None) -> Members:
    """Reads a backup or an export into a temporary store, with every voiceprint checked. The file stays as it is."""
    name = shown_as or path
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        raise StoreError("bad_copy", f"{name} is not a file of at most 2 GB; check the path.")
    # With no file's name, SQLite keeps what does not fit its cache in a private file that has already been unlinked.
    copy = Members(Database(name, "file:"))
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as file:
            if {kind for (kind,) in file.execute("SELECT type FROM sqlite_master")} - {"index"} != {"table"}:
                raise copy.database.damaged("it is not voicegate's")
            if (count := _members_in(file)) > MOST_MEMBERS:
                raise MemberError(f"{name} has {count} members, and a store at most {MOST_MEMBERS}; export fewer.")
            file.backup(copy.database.connection)
        copy.database.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 << 20)
        copy.database.check_integrity()
        copy.database.migrate()
        copy.check_integrity()
    except (VoicegateError, sqlite3.Error) as error:
        copy.database.close()
        if isinstance(error, MemberError) or (isinstance(error, StoreError) and error.name == "store_newer"):
            raise
        raise StoreError(
            "bad_copy", f"{name} is unreadable, damaged or not from voicegate; use another copy."
        ) from error
    return copy


def _members_in(file: sqlite3.Connection) -> int:
    """Counts a copy's members without reading them. A newer format may count as none, and is refused later."""
    with suppress(sqlite3.OperationalError):
        return int(file.execute("SELECT count(key) FROM members").fetchone()[0])
    return 0
