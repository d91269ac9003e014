"""This module opens the store, brings its format up to date, and turns SQLite's errors into ones that name a remedy."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from voicegate.errors import StoreError
from voicegate.store.migrations import APPLICATION_ID, FORMAT_VERSION, format_2, statements_between
from voicegate.system.files import give_to_folder_owner
from voicegate.system.settings import StoreSettings

FILE_NAME = "voicegate.db"
LOCK_TIMEOUT = 5.0
"""The seconds to wait for another program's lock. It is the default of Python's sqlite3."""
# A rollback journal, unlike a write-ahead log, leaves no old pages behind for `remove` to miss. A change is committed
# by deleting that journal, and only EXTRA syncs the deletion: with less, a power cut could undo a removal.
_PRAGMAS = (
    "secure_delete = ON",
    "synchronous = EXTRA",
    "foreign_keys = ON",
    "trusted_schema = OFF",
    "cache_size = -512",
)


class Database:
    """This is a connection to one store. Threads may share it, since each query and transaction takes a mutex."""

    def __init__(self, path: Path, target: str = ":memory:") -> None:
        """Connects to the SQLite URI `target`. `path` names it in messages. Call `migrate` before anything else."""
        self.path = path
        self.log_entries = 50_000
        self.log_days: float | None = None
        """These two bound the log, as the settings of the same names say."""
        self.actor: str | None = None
        """Who the log says made the changes."""
        self.door = ""
        """The gate for which decisions, lockouts and access are kept and read. It is empty for the first one."""
        self.further_gates: tuple[str, ...] = ()
        """The names of the box's other gates, which share this store."""
        self.inode: int | None = None
        self._is_closed = False
        self._mutex = threading.RLock()
        self._lock_timeout, self._has_timed_out = LOCK_TIMEOUT, False
        with self._translating_errors():
            self.connection = sqlite3.connect(
                target, timeout=LOCK_TIMEOUT, uri=True, isolation_level=None, check_same_thread=False
            )
        for pragma in _PRAGMAS:
            self.query(f"PRAGMA {pragma}")

    @classmethod
    def in_memory(cls, path: Path) -> Self:
        return cls(path).migrate()

    @classmethod
    def of(cls, settings: StoreSettings, *, create: bool = False) -> Self:
        """Opens the store that the settings name, with their bounds on its log."""
        database = cls.open(settings.dir, create=create)
        database.log_entries, database.log_days = settings.log_entries, settings.log_days
        return database

    @classmethod
    def open(cls, folder: Path, *, create: bool = False) -> Self:
        """Opens the store in a folder. Without `create`, a missing one reads as empty and nothing is written."""
        path = folder / FILE_NAME
        try:
            if create:
                folder.mkdir(0o700, parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    path.touch(0o600, exist_ok=False)
                    give_to_folder_owner(path)
            elif not path.exists():
                return cls.in_memory(path)
            if not os.access(path, os.R_OK):
                raise PermissionError(0, "Permission denied")
            inode = path.stat().st_ino
        except OSError as error:
            remedy = "use sudo for the service's store" if isinstance(error, PermissionError) else "check [store] dir"
            message = f"Cannot open the store in {folder}: {error.strerror}; {remedy}."
            raise StoreError("store_unwritable", message) from error
        database = cls(path, f"{path.absolute().as_uri()}?mode=rw")
        database.inode = inode
        return database.migrate()

    def is_in_place(self) -> bool:
        """Says whether the path still names the open file. A deleted store would otherwise go on admitting people."""
        try:
            return self.path.stat().st_ino == self.inode
        except OSError:
            return self.inode is None

    def migrate(self, to: int = FORMAT_VERSION) -> Self:
        """Brings an older format up to date, wholly or not at all."""
        if self._format() < to:
            for name, function in format_2.SQL_FUNCTIONS.items():
                self.connection.create_function(name, -1, function)
            with self.transaction():
                # The format is read again under the lock, because another process may just have migrated.
                for statement in statements_between(self._format(), to):
                    self.query(statement)
        return self

    def _format(self) -> int:
        with self.transaction("DEFERRED"):
            if not self.query("SELECT 1 FROM sqlite_master LIMIT 1"):
                return 0
            if self.query("PRAGMA application_id")[0][0] != APPLICATION_ID:
                raise self.damaged("it is not voicegate's")
            version: int = self.query("PRAGMA user_version")[0][0]
        if version > FORMAT_VERSION:
            raise StoreError(
                "store_newer", f"{self.path} has format {version}, from a newer release; upgrade voicegate."
            )
        return max(version, 0)

    def wait_for_locks(self, seconds: float) -> None:
        """Sets how long to wait for another program's lock.

        After one timeout, queries fail at once until the lock is gone, so that the caller is not stalled again and
        again.
        """
        self._lock_timeout = seconds
        with self._mutex:
            self._set_timed_out(False)

    def _set_timed_out(self, has_timed_out: bool) -> None:
        self._has_timed_out = has_timed_out
        self.connection.execute(f"PRAGMA busy_timeout = {0 if has_timed_out else round(1000 * self._lock_timeout)}")

    def check_integrity(self) -> None:
        """Raises `StoreError` if SQLite finds damage, or if the tables are not those of the store's format."""
        if self.query("PRAGMA quick_check(1)") != [("ok",)]:
            raise self.damaged("its integrity check failed")
        columns = "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'"
        with Database(self.path).migrate(self._format()) as reference:
            if not set(reference.query(columns)) <= set(self.query(columns)):
                raise self.damaged("a table or a column is missing")

    def damaged(self, cause: str) -> StoreError:
        """Returns the error to raise for a corrupt store."""
        return StoreError(
            "store_corrupt", f"{self.path} is corrupt ({cause}); run `voicegate restore` on a good backup."
        )

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._mutex, self._translating_errors():
            rows = self.connection.execute(sql, parameters).fetchall()
            if rows and self._has_timed_out:
                self._set_timed_out(False)
            return rows

    def query_each(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._mutex, self._translating_errors():
            self.connection.executemany(sql, rows)

    @contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        """Commits all of the block or none of it. Inside another transaction it simply joins that one."""
        with self._mutex:
            if self.connection.in_transaction:
                yield
                return
            self.query(f"BEGIN {mode}")
            try:
                yield
                self.query("COMMIT")
            finally:
                # After a full disk SQLite has rolled back by itself, and a second rollback may fail.
                with suppress(sqlite3.Error):
                    self.connection.rollback()

    @contextmanager
    def acting_as(self, actor: str) -> Iterator[None]:
        """Has the log name someone else for the changes in the block."""
        with self._mutex:
            before, self.actor = self.actor, actor
            try:
                yield
            finally:
                self.actor = before

    def setting(self, key: str) -> str | None:
        rows = self.query("SELECT value FROM meta WHERE key = ?", [key])
        return str(rows[0][0]) if rows else None

    def set_setting(self, key: str, value: str) -> None:
        self.query("INSERT OR REPLACE INTO meta VALUES (?, ?)", [key, value])

    def mark_changed(self) -> None:
        """Tells a running gate to read the members and keys again."""
        self.set_setting("revision", os.urandom(8).hex())

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if self._is_closed:
                raise StoreError("store_closed", "This gate has been closed; open it again.") from error
            match getattr(error, "sqlite_errorcode", 0) & 0xFF:
                case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                    message = f"Cannot write {self.path}: the disk is full or failing; free some space."
                    raise StoreError("disk_full", message) from error
                case sqlite3.SQLITE_BUSY:
                    self._set_timed_out(True)
                    raise StoreError("store_busy", f"Another program has locked {self.path}; close it.") from error
                case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                    message = f"Cannot write {self.path}; check its permissions and that the disk is not full."
                    raise StoreError("store_unwritable", message) from error
                case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                    raise self.damaged(str(error)) from error
            # This error comes from Python's decoding of a value, so it has no SQLite code.
            if isinstance(error, sqlite3.OperationalError) and "UTF-8" in str(error):
                raise self.damaged("it holds text that is not UTF-8") from error
            message = (
                f"SQLite refused a step on {self.path} ({error}); run `voicegate doctor`, and report it if that passes."
            )
            raise StoreError("store_error", message) from error

    def close(self) -> None:
        self._is_closed = True
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
