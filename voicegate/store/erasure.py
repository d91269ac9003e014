"""This module takes the names of people who were erased out of a store's log, and out of the bytes of its file.

An erased person's record holds only salted hashes of their names. They let a store recognise those names in a backup,
a sheet or a follower's log, and so keep them from coming back.
"""

import math
from collections.abc import Iterable

from voicegate.protocol.names import name_key
from voicegate.store import audit
from voicegate.store.database import Database
from voicegate.store.merge import MemberRecord

_CHANGE_OF_THE_ERASED = "changed someone who is erased"
"""This replaces the text of a change, which may hold their rules or an earlier name."""
_UNCOMPACTED = "uncompacted"
"""This setting stays until the file has been rewritten after an erasure."""


class ErasedNames:
    """This tells which names in a log are those of erased people. Someone else may have been given one since."""

    def __init__(self, erased: Iterable[MemberRecord], others: Iterable[MemberRecord]) -> None:
        self._erased = list(erased)
        self._given_out: dict[str, float] = {}
        for record in sorted(others if self._erased else (), key=lambda record: -record.enrolled):
            self._given_out[name_key(record.name.value)] = record.enrolled

    def until(self, name: str | None) -> float:
        """Returns the time before which entries with this name are about an erased person."""
        if name is None or not any(record.had_name(name) for record in self._erased):
            return -math.inf
        return self._given_out.get(name_key(name), math.inf)

    def anonymous(self, entry: audit.Entry) -> audit.Entry:
        """Returns an entry as `remove_from_log` would leave it."""
        if entry.time < self.until(entry.name):
            entry = entry._replace(name=None, what=_CHANGE_OF_THE_ERASED if entry.kind == "change" else entry.what)
        return entry._replace(nearest=None) if entry.time < self.until(entry.nearest) else entry

    def remove_from_log(self, database: Database) -> None:
        """The entries stay, without the name, so that the log still shows when the door opened."""
        if not self._erased:
            return
        names = [name for (name,) in database.query("SELECT name FROM audit UNION SELECT nearest FROM audit")]
        for name in (name for name in names if self.until(name) > -math.inf):
            theirs = [name, self.until(name)]
            database.query("UPDATE audit SET nearest = NULL WHERE nearest = ? AND time < ?", theirs)
            database.query(
                "UPDATE audit SET name = NULL, what = iif(kind = 'change', ?, what) WHERE name = ? AND time < ?",
                [_CHANGE_OF_THE_ERASED, *theirs],
            )
        database.set_setting(_UNCOMPACTED, "1")


def compact(database: Database) -> None:
    """Rewrites the file if someone has been erased since it last was. Call it outside any transaction.

    SQLite zeroes what it deletes, but can leave copies of a row in the unused part of a page that it has reordered.
    """
    if database.setting(_UNCOMPACTED):
        database.query("VACUUM")
        database.query("DELETE FROM meta WHERE key = ?", [_UNCOMPACTED])
