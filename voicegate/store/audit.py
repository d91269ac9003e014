"""The bounded record of decisions, alerts and changes."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from voicegate.access.names import clean_name, name_key
from voicegate.store.database import Database
from voicegate.store.dating import note_time

Kind = Literal["accept", "reject", "alert", "change"]


class Entry(NamedTuple):
    time: float
    kind: Kind
    name: str | None
    what: str
    """A decision's reason, an alert's name, or what was changed."""
    score: float | None = None
    live: bool | None = None
    door: str | None = None
    """In the store, None is this door."""
    actor: str | None = None
    """Who made a change, if it is known."""


_COLUMNS = ", ".join(Entry._fields)


def record(
    database: Database, kind: Kind, name: str | None, what: str, score: float | None = None, live: bool | None = None
) -> None:
    append(database, Entry(time.time(), kind, name, what, score, live, actor=database.actor))


@contextmanager
def change(database: Database, name: str | None, what: str) -> Iterator[None]:
    """Makes a change, logs it and tells a running gate, or does none of these."""
    with database.transaction():
        yield
        record(database, "change", name and clean_name(name), what)
        database.mark_changed()


def append(database: Database, entry: Entry) -> None:
    """Each kind has its own bound, so that a day of passing talk cannot push out who came in."""
    with database.transaction():
        serial = 1 + (database.query("SELECT max(serial) FROM audit WHERE kind = ?", [entry.kind])[0][0] or 0)
        database.query("DELETE FROM audit WHERE kind = ? AND serial <= ?", [entry.kind, serial - database.log_entries])
        database.query(f"INSERT INTO audit (serial, {_COLUMNS}) VALUES (?{', ?' * len(entry)})", [serial, *entry])
        if entry.door is None:
            note_time(database, entry.time)


def entries(database: Database, name: str | None = None, since: float = 0, until: float = math.inf) -> Iterator[Entry]:
    wanted = None if name is None else name_key(name)
    for row in database.query(
        f"SELECT {_COLUMNS} FROM audit WHERE time >= ? AND time < ? ORDER BY time", [since, until]
    ):
        entry = Entry(*row)
        if wanted is None or (entry.name and name_key(entry.name) == wanted):
            yield entry._replace(live=None if entry.live is None else bool(entry.live))


def rename(database: Database, old: str, new: str) -> None:
    """What an earlier, removed holder of the name did stays under that name."""
    removals = [entry.time for entry in entries(database, old) if entry.what == "removed"]
    for spelling in {entry.name for entry in entries(database, old)}:
        database.query(
            "UPDATE audit SET name = ? WHERE name = ? AND time > ?", [new, spelling, max(removals, default=0)]
        )
