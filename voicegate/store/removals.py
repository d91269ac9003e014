"""Who was removed, by name and uid. It holds no voiceprint."""

import time

from voicegate.access.names import name_key
from voicegate.store.database import Database


def note(database: Database, uid: str, name: str) -> None:
    database.query("INSERT OR REPLACE INTO removed VALUES (?, ?, ?)", [uid, name, time.time()])


def forget(database: Database, uid: str) -> None:
    database.query("DELETE FROM removed WHERE uid = ?", [uid])


def merge(source: Database, target: Database) -> None:
    for row in source.query("SELECT uid, name, time FROM removed"):
        target.query("INSERT OR IGNORE INTO removed VALUES (?, ?, ?)", row)


def covers(database: Database, uid: str, name: str, enrolled: float, name_is_in_use: bool) -> bool:
    """The name counts too, as the person may have enrolled at another door.

    Once the owner has given the name out again, it covers only those enrolled before the removal.
    """
    return any(
        gone_uid == uid or (name_key(gone_name) == name_key(name) and (enrolled <= when or not name_is_in_use))
        for gone_uid, gone_name, when in database.query("SELECT uid, name, time FROM removed")
    )
