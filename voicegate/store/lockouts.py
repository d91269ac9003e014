"""This module stores the counts of failures and the door's allowances, so that a restart renews none of them."""

import os
import time
from typing import Any, TypeVar

import msgspec

from voicegate.audio.units import Seconds
from voicegate.errors import StoreError
from voicegate.protocol.names import claim_key
from voicegate.store.database import Database

_ALLOWANCES, _CLEARING = "allowances_spent", "allowances_clearing"
Allowances = TypeVar("Allowances")


def stored(database: Database) -> dict[str, tuple[int, Seconds]]:
    """Returns each claim's failures and the age of the last, by the claim's key."""
    rows = database.query("SELECT member, failures, last_failure FROM lockouts WHERE door = ?", [database.door])
    return {key: (failures, max(time.time() - last, 0)) for key, failures, last in rows}


def failures_of(database: Database, name: str) -> int:
    """Returns a member's count of failures, over all the gates of the box."""
    return int(database.query("SELECT total(failures) FROM lockouts WHERE member = ?", [claim_key(name)])[0][0])


def save(database: Database, claim: str | None, failures: int) -> None:
    """Stores a claim's count of failures at this gate. A count of 0 clears it."""
    if failures:
        # An unchanged count keeps its old time, because a try during a wait must not lengthen the wait.
        database.query(
            "INSERT OR REPLACE INTO lockouts SELECT ?1, ?2, ?3, ?4 "
            "WHERE NOT EXISTS (SELECT * FROM lockouts WHERE member = ?1 AND failures = ?2 AND door = ?4)",
            [claim_key(claim), failures, time.time(), database.door],
        )
    else:
        database.query("DELETE FROM lockouts WHERE member = ? AND door = ?", [claim_key(claim), database.door])


def clear(database: Database, name: str) -> None:
    """Clears a member's count at every gate of the box."""
    database.query("DELETE FROM lockouts WHERE member = ?", [claim_key(name)])


def allowances(database: Database, kind: type[Allowances]) -> tuple[Allowances | None, Seconds, str]:
    """Returns the allowances as they were last saved, their age, and the id of the owner's last `clear-lockout`.

    The caller passes their type as `kind`, because this package may not import `decision`.
    """
    with database.transaction("DEFERRED"):
        text, clearing = database.setting(_ALLOWANCES + database.door), database.setting(_CLEARING) or ""
    if not text:
        return None, 0.0, clearing
    try:
        saved_at, saved = msgspec.json.decode(text, type=tuple[float, Any])
        return msgspec.convert(saved, kind), max(time.time() - saved_at, 0), clearing
    except msgspec.DecodeError as error:
        message = f"The count of guesses in {database.path} is damaged; run `voicegate clear-lockout`."
        raise StoreError("store_corrupt", message) from error


def save_allowances(database: Database, spent: object) -> None:
    database.set_setting(_ALLOWANCES + database.door, msgspec.json.encode((time.time(), spent)).decode())


def clear_all(database: Database) -> None:
    """Clears every count and both allowances, at every gate of the box."""
    database.query("DELETE FROM lockouts")
    database.query("DELETE FROM meta WHERE key GLOB ?", [f"{_ALLOWANCES}*"])
    database.set_setting(_CLEARING, os.urandom(8).hex())


def rename(database: Database, new_names: dict[str, str]) -> None:
    """Moves counts to new names. A line end marks each until all are moved, so that names can be swapped."""
    database.query_each(
        "UPDATE OR REPLACE lockouts SET member = char(10) || ? WHERE member = ?",
        ([claim_key(new), claim_key(old)] for old, new in new_names.items()),
    )
    database.query("UPDATE OR REPLACE lockouts SET member = substr(member, 2) WHERE unicode(member) = 10")
