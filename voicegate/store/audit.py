"""The bounded record of decisions, alerts and changes."""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from voicegate.protocol.names import clean_name, name_key
from voicegate.store.clock import newest_time, note_time
from voicegate.store.database import Database
from voicegate.store.merge import HERE

Kind = Literal["accept", "reject", "alert", "change"]
DELIVERED = "delivered"
"""On a follower, the last serial of each kind that the leader is known to have. Later ones outlast the bound."""
MOST_UNDELIVERED = 1_000_000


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
    with database.transaction():
        extend(database, [entry])
        if entry.door is None:
            note_time(database, entry.time)


def extend(database: Database, new: Iterable[Entry]) -> None:
    """Each kind at each door has its own bound, so that a day of passing talk cannot push out who came in."""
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
    """This door's entries of one kind with their serials, in the order in which they were made."""
    rows = database.query(
        f"SELECT serial, {_COLUMNS} FROM audit WHERE door = ? AND kind = ? AND serial >= ? ORDER BY serial LIMIT ?",
        [HERE, kind, serial, most],
    )
    return [(row[0], _entry(row[1:])) for row in rows]


def holds(database: Database, entry: Entry) -> bool:
    """The name is left out, as a rename may have changed it."""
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
    """Oldest first. `any_of` gives, for a column, the values wanted, in any letter case."""
    wanted = {column: _spellings(database, column, values, str.casefold) for column, values in any_of.items()}
    if name is not None:
        wanted["name"] = _spellings(database, "name", [name], name_key)
    conditions = "".join(f" AND +{column} IN (SELECT value FROM json_each(?))" for column in wanted)
    rows = database.query(
        f"SELECT {_COLUMNS} FROM audit WHERE time >= ? AND time < ?{conditions} ORDER BY time DESC LIMIT ?",
        [since, until, *wanted.values(), -1 if last is None else max(last, 0)],
    )
    return [_entry(row) for row in reversed(rows)]


def _spellings(database: Database, column: str, values: Iterable[str], fold: Callable[[str], str]) -> str:
    """As JSON. SQLite itself folds only ASCII."""
    folded = set(map(fold, values))
    found = database.query(f"SELECT DISTINCT {column} FROM audit WHERE {column} IS NOT NULL")
    return json.dumps([value for (value,) in found if fold(value) in folded])


def _entry(row: Sequence[Any]) -> Entry:
    when, kind, name, what, score, live, door, actor = row
    return Entry(when, kind, name, what, score, None if live is None else bool(live), door or None, actor)


def rename(database: Database, new_names: dict[str, tuple[str, float]]) -> None:
    """Gives each old name's entries the new name, but only those made after the time that comes with it."""
    moves = []
    for old, (new, since) in new_names.items():
        moves.append([new, since, _spellings(database, "name", [old], name_key)])
    for move in moves:  # in two steps, so that names can be swapped
        database.query(
            "UPDATE audit SET name = char(10) || ? WHERE time > ? AND name IN (SELECT value FROM json_each(?))", move
        )
    database.query("UPDATE audit SET name = substr(name, 2) WHERE unicode(name) = 10")


def shares_history(one: Database, other: Database) -> bool:
    """Whether two stores have a change in common, and so one is a copy or a descendant of the other."""
    changes = "SELECT time FROM audit WHERE door = '' AND kind = 'change'"
    return not set(one.query(changes)).isdisjoint(other.query(changes))


def merge(source: Database, target: Database) -> None:
    """Adds a backup's entries to a store's log, each once."""
    both = (*entries(source), *entries(target))
    merged = {entry._replace(name=None): entry for entry in both}  # a rename may have changed the name since
    target.query("DELETE FROM audit")
    extend(target, sorted(merged.values(), key=lambda entry: entry.time))
    note_time(target, newest_time(source))
