"""Counts of wrong answers and the door's allowances, kept so that a restart gives a guesser nothing back."""

import os
import time

import msgspec

from voicegate.access.allowances import Spent
from voicegate.access.lockout import lockout_key, wait_after
from voicegate.audio.units import Seconds
from voicegate.errors import StoreError
from voicegate.store.database import Database

_SPENT, _CLEARING = "allowances_spent", "allowances_clearing"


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


def waits(database: Database) -> dict[str, Seconds]:
    """The wait that is left for each key that has one. A door that is short of tries shows under the key ""."""
    left = {key: wait_after(failures) - age for key, (failures, age) in stored(database).items()}
    left[""] = max(left.get("", 0.0), spent(database).wait)
    return {key: wait for key, wait in left.items() if wait > 0}


def spent(database: Database) -> Spent:
    """The door's allowances as they stand now."""
    with database.transaction("DEFERRED"):
        text, clearing = database.setting(_SPENT), database.setting(_CLEARING) or ""
    try:
        saved_at, saved = msgspec.json.decode(text, type=tuple[float, Spent]) if text else (0.0, Spent())
    except msgspec.DecodeError as error:
        message = f"The count of guesses in {database.path} is damaged; run `voicegate clear-lockout`."
        raise StoreError("store_corrupt", message) from error
    # A gate may save once more before it sees that the owner has cleared them.
    return saved.after(max(time.time() - saved_at, 0)) if saved.clearing == clearing else Spent(clearing=clearing)


def save_spent(database: Database, now_spent: Spent) -> None:
    database.set_setting(_SPENT, msgspec.json.encode((time.time(), now_spent)).decode())


def clear_all(database: Database) -> None:
    database.query("DELETE FROM lockouts")
    database.query("DELETE FROM meta WHERE key = ?", [_SPENT])
    database.set_setting(_CLEARING, os.urandom(8).hex())


def rename(database: Database, new_names: dict[str, str]) -> None:
    """In two steps, so that names can be swapped. No name holds a line end."""
    database.query_each(
        "UPDATE OR REPLACE lockouts SET member = char(10) || ? WHERE member = ?",
        ([lockout_key(new), lockout_key(old)] for old, new in new_names.items()),
    )
    database.query("UPDATE OR REPLACE lockouts SET member = substr(member, 2) WHERE unicode(member) = 10")
