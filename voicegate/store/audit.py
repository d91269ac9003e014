"""This module keeps the audit log, which is the bounded record of decisions, alerts and changes."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from voicegate.protocol.names import clean_name, name_key
from voicegate.store.clock import newest_time, note_time
from voicegate.store.database import Database
from voicegate.store.merge import HERE

Kind = Literal["accept", "reject", "alert", "change"]
DELIVERED = "delivered"
"""On a follower, this setting holds the last serial of each kind that the leader is known to have.

Later entries are kept even past the log's bound, so that none is lost while the leader is out of reach.
"""
MOST_UNDELIVERED = 1_000_000
"""A follower keeps at most this many such entries of each kind. It was chosen so that the disk cannot fill."""


class Entry(NamedTuple):
    """An entry is one decision, alert or change in the log."""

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
    nearest: str | None = None
    """For a reject, the member whose voice was nearest. Every stranger is nearest to someone."""
    threshold: float | None = None
    snr: float | None = None
    """How many dB the speech stood above the noise."""
    speech_seconds: float | None = None


_COLUMNS = ", ".join(Entry._fields)
_NAME_COLUMNS = ("name", "nearest")


def record(database: Database, kind: Kind, name: str | None, what: str, **details: Any) -> None:
    """Logs something that has just happened at this door. `details` are further fields of the entry."""
    door = None if kind == "change" else database.door or None  # a change holds for all of a box's gates
    append(database, Entry(time.time(), kind, name, what, door=door, actor=database.actor, **details))


@contextmanager
def change(database: Database, name: str | None, what: str) -> Iterator[None]:
    """Wraps a change in a transaction that also logs it and tells a running gate. All three happen, or none."""
    with database.transaction():
        yield
        record(database, "change", name and clean_name(name), what)
        database.mark_changed()


def append(database: Database, entry: Entry) -> None:
    with database.transaction():
        extend(database, [entry])
        if entry.door is None:
            note_time(database, entry.time)


def extend(database: Database, new: Iterable[Entry]) -> None:
    """Adds entries, and drops the oldest ones past the bound.

    Each kind at each door has its own bound, so that a day of rejected passers-by cannot push out who came in.
    """
    serials: dict[tuple[str, Kind], int] = {}
    with database.transaction():
        for entry in new:
            series = entry.door or HERE, entry.kind
            serials[series] = 1 + (serials.get(series) or last_serial(database, *series))
            database.query(
                f"INSERT INTO audit (serial, {_COLUMNS}) VALUES (?{', ?' * len(entry)})",
                [serials[series], *entry._replace(door=series[0])],
            )
        for (door, kind), last in serials.items():
            spare = last - database.log_entries
            if delivered := database.setting(DELIVERED):
                spare = max(min(spare, json.loads(delivered).get(kind, 0)), last - MOST_UNDELIVERED)
            database.query("DELETE FROM audit WHERE door = ? AND kind = ? AND serial <= ?", [door, kind, spare])


def last_serial(database: Database, door: str, kind: Kind) -> int:
    return database.query("SELECT max(serial) FROM audit WHERE door = ? AND kind = ?", [door, kind])[0][0] or 0


def own_from(database: Database, kind: Kind, serial: int, most: int) -> list[tuple[int, Entry]]:
    """Returns this door's entries of one kind from `serial` on, with their serials, oldest first."""
    rows = database.query(
        f"SELECT serial, {_COLUMNS} FROM audit WHERE door = ? AND kind = ? AND serial >= ? ORDER BY serial LIMIT ?",
        [HERE, kind, serial, most],
    )
    return [(row[0], _entry(row[1:])) for row in rows]


def holds(database: Database, entry: Entry) -> bool:
    """Says whether the log has this entry. The name is not compared, as a rename may have changed it."""
    sql = "SELECT 1 FROM audit INDEXED BY audit_by_time WHERE time = ? AND door = ? AND kind = ? AND what = ?"
    return bool(database.query(sql, [entry.time, entry.door or HERE, entry.kind, entry.what]))


def entries(
    database: Database,
    name: str | None = None,
    since: float = 0,
    until: float = math.inf,
    last: int | None = None,
    **any_of: Iterable[str],
) -> list[Entry]:
    """Returns the entries that match, oldest first. `any_of` gives a column's wanted values, in any letter case."""
    wanted = {column: _spellings(database, column, values) for column, values in any_of.items()}
    if name is not None:
        wanted["name"] = _spellings(database, "name", [name])
    conditions = "".join(f" AND +{column} IN (SELECT value FROM json_each(?))" for column in wanted)
    rows = database.query(
        f"SELECT {_COLUMNS} FROM audit WHERE time >= ? AND time < ?{conditions} ORDER BY time DESC LIMIT ?",
        [since, until, *wanted.values(), -1 if last is None else max(last, 0)],
    )
    return [_entry(row) for row in reversed(rows)]


def _spellings(database: Database, column: str, values: Iterable[str]) -> str:
    """Returns as JSON the column's values that match after folding. SQLite itself folds only ASCII."""
    fold = name_key if column in _NAME_COLUMNS else str.casefold
    folded = set(map(fold, values))
    found = database.query(f"SELECT DISTINCT {column} FROM audit WHERE {column} IS NOT NULL")
    return json.dumps([value for (value,) in found if fold(value) in folded])


def _entry(row: Sequence[Any]) -> Entry:
    entry = Entry(*row)
    return entry._replace(live=None if entry.live is None else bool(entry.live), door=entry.door or None)


def rename(database: Database, new_names: dict[str, tuple[str, float]]) -> None:
    """Gives each old name's entries the new name, but only those made after the time that comes with it."""
    for column in _NAME_COLUMNS:
        moves = [[new, since, _spellings(database, column, [old])] for old, (new, since) in new_names.items()]
        # A line end marks each new name until all are set, so that names can be swapped. No name holds one.
        database.query_each(
            f"UPDATE audit SET {column} = char(10) || ?"
            f" WHERE time > ? AND {column} IN (SELECT value FROM json_each(?))",
            moves,
        )
        database.query(f"UPDATE audit SET {column} = substr({column}, 2) WHERE unicode({column}) = 10")


def shares_history(one: Database, other: Database) -> bool:
    """Says whether two stores have a change in common, and so one is a copy or a descendant of the other."""
    changes = "SELECT time FROM audit WHERE door = '' AND kind = 'change'"
    return not set(one.query(changes)).isdisjoint(other.query(changes))


def merge(source: Database, target: Database) -> None:
    """Adds a backup's entries to a store's log, each once."""
    both = (*entries(source), *entries(target))
    # Entries are compared without their names, which a rename may have changed since the backup.
    merged = {entry._replace(name=None, nearest=None): entry for entry in both}
    target.query("DELETE FROM audit")
    extend(target, sorted(merged.values(), key=lambda entry: entry.time))
    note_time(target, newest_time(source))
