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
_FIRST_CHANGE = "first_change"
"""Once entries are dropped for their age, this setting keeps the time of the first change, which identifies a store."""
_BATCH = 2000
"""A long log is read this many entries at a time. It was chosen so that the gate waits only milliseconds to write."""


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
            _drop_surplus(database, door, kind, last)
        drop_old(database)


def _drop_surplus(database: Database, door: str, kind: Kind, last: int) -> None:
    spare = last - database.log_entries
    if delivered := database.setting(DELIVERED):
        spare = max(min(spare, json.loads(delivered).get(kind, 0)), last - MOST_UNDELIVERED)
    database.query("DELETE FROM audit WHERE door = ? AND kind = ? AND serial <= ?", [door, kind, spare])


def _oldest_kept(database: Database) -> float:
    return -math.inf if database.log_days is None else time.time() - 86_400 * database.log_days


def drop_old(database: Database) -> None:
    """Drops the entries that are older than `[store] log_days`, whether or not a leader has them."""
    oldest = _oldest_kept(database)
    if database.log_days is None or not database.query("SELECT 1 FROM audit WHERE time < ? LIMIT 1", [oldest]):
        return
    with database.transaction():
        if not database.setting(_FIRST_CHANGE):
            first = database.query("SELECT min(time) FROM audit WHERE door = '' AND kind = 'change'")[0][0]
            database.set_setting(_FIRST_CHANGE, repr(first or oldest))
        database.query("DELETE FROM audit WHERE time < ?", [oldest])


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
    name: str | Iterable[str] | None = None,
    since: float = 0,
    until: float = math.inf,
    last: int | None = None,
    **any_of: Iterable[str],
) -> list[Entry]:
    """Returns what `stream` yields. `last` keeps only so many of the newest."""
    if last is None:
        return list(stream(database, name, since, until, **any_of))
    condition, parameters = _condition(database, name, until, any_of)
    sql = f"SELECT {_COLUMNS} FROM audit WHERE time >= ? AND {condition} ORDER BY time DESC LIMIT ?"
    rows = database.query(sql, [max(since, _oldest_kept(database)), *parameters, max(last, 0)])
    return [_entry(row) for row in reversed(rows)]


def stream(
    database: Database,
    name: str | Iterable[str] | None = None,
    since: float = 0,
    until: float = math.inf,
    **any_of: Iterable[str],
) -> Iterator[Entry]:
    """Yields the entries that match, oldest first. `any_of` gives a column's wanted values, in any letter case."""
    return map(_entry, _rows(database, since, *_condition(database, name, until, any_of)))


def _rows(database: Database, since: float, condition: str, parameters: Sequence[object]) -> Iterator[Sequence[Any]]:
    """Each batch is a query of its own, so that a slow reader holds no lock and cannot keep the gate from writing."""
    order, after = "time, door, kind, serial", (max(since, _oldest_kept(database)), "", "", 0)
    sql = (
        f"SELECT {order}, {_COLUMNS} FROM audit INDEXED BY audit_by_time"
        f" WHERE ({order}) > (?, ?, ?, ?) AND {condition} ORDER BY {order} LIMIT ?"
    )
    while rows := database.query(sql, [*after, *parameters, _BATCH]):
        yield from (row[4:] for row in rows)
        after = rows[-1][:4]


def _condition(
    database: Database, name: str | Iterable[str] | None, until: float, any_of: dict[str, Iterable[str]]
) -> tuple[str, list[object]]:
    given = any_of if name is None else any_of | {"name": [name] if isinstance(name, str) else name}
    wanted = {column: _spellings(database, column, values) for column, values in given.items()}
    conditions = "".join(f" AND +{column} IN (SELECT value FROM json_each(?))" for column in wanted)
    return f"time < ?{conditions}", [until, *wanted.values()]


def names(database: Database) -> list[str]:
    """Returns every name that the log has an entry under."""
    return [name for (name,) in database.query("SELECT DISTINCT name FROM audit WHERE name IS NOT NULL")]


def other_doors(database: Database) -> list[str]:
    """Returns the names of the doors, beside the store's own, that the log has entries from."""
    found = [HERE]
    while door := database.query("SELECT min(door) FROM audit WHERE door > ?", [found[-1]])[0][0]:
        found.append(door)
    return found[1:]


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


def is_blank(database: Database) -> bool:
    """Says whether the log has never had an entry, as in an export."""
    return not (database.setting(_FIRST_CHANGE) or database.query("SELECT 1 FROM audit LIMIT 1"))


def shares_history(one: Database, other: Database) -> bool:
    """Says whether two stores have a change in common, and so one is a copy or a descendant of the other."""
    return any(_had_change(other, when) for when in _change_times(one))


def _change_times(database: Database) -> Iterator[float]:
    if first := database.setting(_FIRST_CHANGE):
        yield float(first)
    yield from (entry.time for entry in stream(database, kind=["change"], door=[HERE]))


def _had_change(database: Database, when: float) -> bool:
    sql = "SELECT 1 FROM audit INDEXED BY audit_by_time WHERE time = ? AND door = '' AND kind = 'change'"
    return database.setting(_FIRST_CHANGE) == repr(when) or bool(database.query(sql, [when]))


def merge(source: Database, target: Database) -> None:
    """Adds a backup's entries to a store's log, each once, and numbers them all afresh in the order of time.

    The work is done in a temporary table, so that a long log takes no more memory than a short one.
    """
    target.query(f"CREATE TEMP TABLE merged AS SELECT {_COLUMNS} FROM audit")
    # Entries are compared without their names, which a rename may have changed since the backup.
    target.query_each(
        f"INSERT INTO merged SELECT {', '.join('?' * len(Entry._fields))} WHERE NOT EXISTS (SELECT 1 FROM audit"
        " INDEXED BY audit_by_time WHERE time = ?1 AND kind = ?2 AND what = ?4 AND door = ?7)",
        _rows(source, -math.inf, "1", []),
    )
    target.query("DELETE FROM audit")
    target.query(
        f"INSERT INTO audit (serial, {_COLUMNS})"
        f" SELECT row_number() OVER (PARTITION BY door, kind ORDER BY time), {_COLUMNS} FROM merged"
    )
    target.query("DROP TABLE merged")
    for door, kind, last in target.query("SELECT door, kind, max(serial) FROM audit GROUP BY door, kind"):
        _drop_surplus(target, door, kind, last)
    if first := target.setting(_FIRST_CHANGE) or source.setting(_FIRST_CHANGE):
        target.set_setting(_FIRST_CHANGE, first)
    drop_old(target)
    note_time(target, newest_time(source))
