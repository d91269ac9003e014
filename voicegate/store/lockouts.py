"""Counts of wrong answers, kept so that a restart does not lift a lockout."""

import time

from voicegate.access.lockout import lockout_key
from voicegate.audio.units import Seconds
from voicegate.store.database import Database


def stored(database: Database) -> dict[str, tuple[int, Seconds]]:
    """Each key's failures, and the age of the last."""
    rows = database.query("SELECT member, failures, last_failure FROM lockouts")
    return {key: (failures, max(time.time() - last, 0)) for key, failures, last in rows}


def save(database: Database, claim: str | None, failures: int) -> None:
    if failures:
        database.query(  # tries during a wait leave the count as it is, and must not lengthen the wait
            "INSERT OR REPLACE INTO lockouts SELECT ?1, ?2, ?3 "
            "WHERE NOT EXISTS (SELECT * FROM lockouts WHERE member = ?1 AND failures = ?2)",
            [lockout_key(claim), failures, time.time()],
        )
    else:
        database.query("DELETE FROM lockouts WHERE member = ?", [lockout_key(claim)])


def clear_all(database: Database) -> None:
    database.query("DELETE FROM lockouts")


def rename(database: Database, new_names: dict[str, str]) -> None:
    """In two steps, so that names can be swapped. No name holds a line end."""
    database.query_each(
        "UPDATE OR REPLACE lockouts SET member = char(10) || ? WHERE member = ?",
        ([lockout_key(new), lockout_key(old)] for old, new in new_names.items()),
    )
    database.query("UPDATE OR REPLACE lockouts SET member = substr(member, 2) WHERE unicode(member) = 10")
