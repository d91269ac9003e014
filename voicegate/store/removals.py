"""Who was removed, by name and uid. It holds no voiceprint."""

from voicegate.access.names import name_key
from voicegate.store.database import Database


def note(database: Database, uid: str, name: str, when: float) -> None:
    database.query("INSERT OR REPLACE INTO removed VALUES (?, ?, ?)", [uid, name, when])


def forget(database: Database, uid: str) -> float:
    """Returns when that person was removed, or 0."""
    rows = database.query("DELETE FROM removed WHERE uid = ? RETURNING time", [uid])
    return max((float(when) for (when,) in rows), default=0.0)


def forget_members(database: Database) -> None:
    """Those whom a leader has sent again."""
    database.query("DELETE FROM removed WHERE uid IN (SELECT uid FROM members)")


def last_of_name(database: Database, name: str) -> float:
    rows = database.query("SELECT name, time FROM removed")
    return max((float(when) for gone, when in rows if name_key(gone) == name_key(name)), default=0.0)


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
