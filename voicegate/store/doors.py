"""This module stores a door's place in a building: its role and, on a leader, the doors that follow it."""

import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from voicegate.errors import Fault, MemberError, VoicegateError
from voicegate.protocol.names import name_key
from voicegate.store.audit import DELIVERED
from voicegate.store.clock import TICK, clock_fault
from voicegate.store.database import Database
from voicegate.store.merge import HERE as HERE

LEADER = "leader"
FOLLOWER = "follower"
"""The settings that hold each role's keys."""
CLEARED = "cleared"
"""When every lockout in the building was last cleared."""
SYNCED = "synced"
"""When a follower was last in step."""
LEADER_IS_AHEAD = "leader_is_ahead"
"""This is set on a follower while its leader's clock, or its newest record, is ahead of this door's clock."""
RIVAL = "rival"
"""This is set on a leader while its sync process hears a second leader of the building."""
LEFT = "left"
"""This is set once a door has left a building, so that no restore makes it follow again."""
EVERY_DOOR = "all"
_SYNCED_IS_RECENT = 150
"""A follower that is in touch saves `SYNCED` each minute, so it is younger than this many seconds."""

Role = Literal["single", "leader", "follower"]


class FollowerDoor(NamedTuple):
    """This is a leader's record of one door that it has invited."""

    id: str
    name: str
    state: Literal["admitted", "unconfirmed", "revoked"]
    """An unconfirmed door was invited after the backup that this store came from, and may have been revoked since."""
    changed: float
    public_key: bytes | None = None
    """None until the invitation has been used."""
    synced: float | None = None


def role(database: Database) -> Role:
    return "follower" if database.setting(FOLLOWER) else "leader" if database.setting(LEADER) else "single"


def require_own_members(database: Database) -> None:
    """Raises `MemberError` on a follower, whose members only the leader may change."""
    if role(database) == "follower":
        raise MemberError(
            "This door takes its members from the building's leader; make the change there, "
            "or run `voicegate building leave` to manage this door alone."
        )


def followers(database: Database) -> list[FollowerDoor]:
    return [
        FollowerDoor(*row)
        for row in database.query(f"SELECT {', '.join(FollowerDoor._fields)} FROM doors ORDER BY name")
    ]


def in_use(database: Database) -> dict[str, FollowerDoor]:
    """Returns the followers that are not revoked, by the key of their name."""
    return {name_key(door.name): door for door in followers(database) if door.state != "revoked"}


def other_doors(database: Database) -> dict[str, str]:
    """Returns, by key, the names of the doors beside the store's own: its box's further gates, and its followers."""
    names = [*database.further_gates, *(door.name for door in in_use(database).values())]
    return {name_key(name): name for name in names}


def save(database: Database, door: FollowerDoor) -> None:
    """Adds or updates a follower. A public key that is already pinned is never replaced."""
    database.query(
        "INSERT INTO doors (id, name, state, changed, public_key) VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO"
        " UPDATE SET name = ?2, state = ?3, changed = ?4, public_key = ifnull(public_key, ?5)",
        door[:5],
    )


def pin(database: Database, door_id: str, public_key: bytes) -> None:
    """Records the key that first used an invitation. No other key can use it afterwards."""
    database.query("UPDATE doors SET public_key = ?, changed = changed + ? WHERE id = ?", [public_key, TICK, door_id])
    database.mark_changed()


def start_following(database: Database, first_note: Sequence[object]) -> None:
    """Forgets any earlier part in a building. The caller then saves the new link."""
    stop_following(database)
    database.query("DELETE FROM meta WHERE key = ?", [LEADER])
    save_notes(database, [first_note])
    database.set_setting(DELIVERED, "{}")


def stop_following(database: Database) -> None:
    database.query("DELETE FROM meta WHERE key IN (?, ?, ?, ?)", [FOLLOWER, SYNCED, CLEARED, DELIVERED])
    database.query("DELETE FROM notes")


def restore(backup: Database, store: Database) -> bool:
    """Gives a store that replaces a lost one its place in the building, so that no door has to join again.

    A leader also learns from its own backup which doors were revoked. Returns whether both lead the same building.
    """
    if role(store) == "single" and not (store.setting(LEFT) and role(backup) == "follower"):
        for key in (LEADER, FOLLOWER, CLEARED, SYNCED):
            if value := backup.setting(key):
                store.set_setting(key, value)
        if backup.setting(DELIVERED):
            store.set_setting(DELIVERED, "{}")
        save_notes(store, notes(backup))
    if not store.setting(LEADER) or _leader_secret(store) != _leader_secret(backup):
        return False
    store.query_each(
        "INSERT INTO doors VALUES (?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET state = 'revoked' WHERE excluded.state = 'revoked'",
        backup.query("SELECT id, name, state, changed, public_key, synced, cursors FROM doors"),
    )
    return True


def _leader_secret(database: Database) -> object:
    return database.query("SELECT json_extract(?, '$.secret')", [database.setting(LEADER)])


def notes(database: Database) -> list[tuple[bytes, float, bytes]]:
    """Returns the key, version and sealed content of each note that a follower keeps for its leader."""
    return database.query("SELECT key, stamp, sealed FROM notes")


def save_notes(database: Database, new: Iterable[Sequence[object]], drop: Iterable[bytes] = ()) -> None:
    database.query_each("DELETE FROM notes WHERE key = ?", ([key] for key in drop))
    database.query_each("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", new)


def save_synced(database: Database, times: dict[str, float]) -> None:
    """Records, by the id of each door, when it was last in step."""
    database.query_each("UPDATE doors SET synced = ?2 WHERE id = ?1", times.items())


def last_in_step(database: Database) -> float | None:
    """Returns, on a follower, when it last knew its members to be the leader's."""
    return float(database.setting(SYNCED) or 0) or None


def require_own_clock_fault(database: Database) -> None:
    """Raises `VoicegateError` on a follower whose leader would at once make it doubt its clock again."""
    is_in_touch = abs(time.time() - (last_in_step(database) or 0)) < _SYNCED_IS_RECENT
    if role(database) == "follower" and database.setting(LEADER_IS_AHEAD) and is_in_touch:
        raise VoicegateError(
            "The leader's clock or its newest record is ahead of this door's clock, so nothing was changed; "
            "set both clocks right, and run `voicegate trust-clock` at the leader."
        )


def trust_fault(database: Database, trust_hours: float | None) -> Fault | None:
    """Returns a fault if this follower has been without word from its leader for longer than the owner allows."""
    if trust_hours is None or role(database) != "follower":
        return None
    if clock_fault(database) is None and time.time() < (last_in_step(database) or 0) + 3600 * trust_hours:
        return None
    return Fault(
        "leader_out_of_touch",
        f"This door cannot show that it heard from its leader in the last {trust_hours:g} h, so it admits nobody; "
        "see `voicegate building status`.",
    )


def chosen(database: Database, names: str | Iterable[str], this_door: str) -> tuple[str, ...] | None:
    """Checks the doors that the owner names, and returns them in the form of `Member.doors`."""
    names = [names] if isinstance(names, str) else list(names)
    if EVERY_DOOR in (name.strip().lower() for name in names):
        if len(names) > 1:
            raise MemberError(f"{EVERY_DOOR!r} is every door; give it alone, or name the doors.")
        return None
    known = other_doors(database) | {name_key(this_door): HERE}
    for name in names:
        if not name.strip() or name_key(name) not in known:
            choices = describe(sorted(known.values()), this_door)
            raise MemberError(f"There is no door {name!r}; choose from {choices} or {EVERY_DOOR}.")
    return tuple(sorted({known[name_key(name)] for name in names}))


def describe(allowed: Sequence[str] | None, this_door: str) -> str:
    """Puts a member's doors into words."""
    return "every door" if allowed is None else ", ".join(name or this_door for name in allowed) or "no door"


def log_cursors(database: Database, door_id: str) -> str:
    """Returns how far a follower's log has arrived at its leader, as JSON."""
    return str(database.query("SELECT cursors FROM doors WHERE id = ?", [door_id])[0][0])


def save_log_cursors(database: Database, door_id: str, cursors: str) -> None:
    database.query("UPDATE doors SET cursors = ? WHERE id = ?", [cursors, door_id])
