"""Who was removed, by name and uid. It holds no voiceprint."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from voicegate.access.names import clean_name, name_key
from voicegate.errors import MemberError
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


def note_former_name(database: Database, uid: str, name: str) -> None:
    database.query("INSERT OR IGNORE INTO former_names VALUES (?, ?)", [uid, name_key(name)])


def renamed_from(database: Database, name: str) -> str | None:
    """The present name of a member who once had this one."""
    rows = database.query("SELECT name FROM former_names f JOIN members USING (uid) WHERE f.key = ?", [name_key(name)])
    return str(rows[0][0]) if rows else None


def salvage(damaged: Path, target: Database) -> None:
    """Takes what can still be read of whom a corrupt store kept out. A bad voiceprint leaves all of that whole."""
    shut_out = "SELECT uid, name, changed FROM members WHERE NOT enabled OR expires < date('now', 'localtime')"
    with closing(sqlite3.connect(f"{damaged.absolute().as_uri()}?immutable=1", uri=True)) as source:
        for question in ("SELECT uid, name, time FROM removed", shut_out):
            with suppress(sqlite3.Error, MemberError, TypeError, ValueError):
                for uid, name, when in source.execute(question):
                    note(target, uid, clean_name(name), float(when))


def merge(source: Database, target: Database) -> None:
    for row in source.query("SELECT uid, name, time FROM removed"):
        target.query("INSERT OR IGNORE INTO removed VALUES (?, ?, ?)", row)
    for uid, key in source.query("SELECT uid, key FROM former_names"):
        target.query("INSERT OR IGNORE INTO former_names VALUES (?, ?)", [uid, key])


def covers(database: Database, uid: str, name: str, enrolled: float, name_is_in_use: bool) -> bool:
    """The name counts too, and any former one, as the person may have enrolled at another door.

    Once the owner has given the name out again, it covers only those enrolled before the removal.
    """
    if not name_is_in_use and database.query(
        """SELECT 1 FROM former_names WHERE key = ?
            AND uid IN (SELECT uid FROM removed UNION SELECT uid FROM members WHERE NOT enabled)""",
        [name_key(name)],
    ):
        return True
    return any(
        gone_uid == uid or (name_key(gone_name) == name_key(name) and (enrolled <= when or not name_is_in_use))
        for gone_uid, gone_name, when in database.query("SELECT uid, name, time FROM removed")
    )
