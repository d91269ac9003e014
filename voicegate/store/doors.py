"""A store's place in a building: its role, and on a leader, the doors that follow it."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from voicegate.access.names import name_key
from voicegate.errors import MemberError
from voicegate.store.audit import DELIVERED
from voicegate.store.audit import HERE as HERE
from voicegate.store.database import Database
from voicegate.store.dating import TICK

LEADER = "leader"
FOLLOWER = "follower"
"""The settings that hold each role's keys."""
CLEARED = "cleared"
"""When every lockout in the building was last cleared."""
SYNCED = "synced"
"""When a follower was last in step."""
LEFT = "left"
"""Set once a door has left a building, so that no restore makes it follow again."""
EVERY_DOOR = "all"

Role = Literal["single", "leader", "follower"]


class Follower(NamedTuple):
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
    if role(database) == "follower":
        raise MemberError(
            "This door takes its members from the building's leader; make the change there, "
            "or run `voicegate building leave` to manage this door alone."
        )


def followers(database: Database) -> list[Follower]:
    return [Follower(*row) for row in database.query(f"SELECT {', '.join(Follower._fields)} FROM doors ORDER BY name")]


def in_use(database: Database) -> dict[str, Follower]:
    """Those not revoked, by the key of their name."""
    return {name_key(door.name): door for door in followers(database) if door.state != "revoked"}


def save(database: Database, door: Follower) -> None:
    """A key that is pinned stays."""
    database.query(
        "INSERT INTO doors (id, name, state, changed, public_key) VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO"
        " UPDATE SET name = ?2, state = ?3, changed = ?4, public_key = ifnull(public_key, ?5)",
        door[:5],
    )


def pin(database: Database, door_id: str, public_key: bytes) -> None:
    """The first key to use an invitation is the only one that can."""
    database.query("UPDATE doors SET public_key = ?, changed = changed + ? WHERE id = ?", [public_key, TICK, door_id])
    database.mark_changed()


def stop_following(database: Database) -> None:
    database.query("DELETE FROM meta WHERE key IN (?, ?, ?, ?)", [FOLLOWER, SYNCED, CLEARED, DELIVERED])
    database.query("DELETE FROM notes")


def copy_building(source: Database, target: Database) -> None:
    """A store that replaces a lost one takes its place, so that no door has to join again."""
    for key in (LEADER, FOLLOWER, CLEARED):
        if value := source.setting(key):
            target.set_setting(key, value)
    for table in ("doors", "notes"):
        for row in source.query(f"SELECT * FROM {table}"):
            target.query(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def chosen(database: Database, names: str | Iterable[str], this_door: str) -> tuple[str, ...] | None:
    """The doors that the owner names, as `Member.doors` has them."""
    names = [names] if isinstance(names, str) else list(names)
    if EVERY_DOOR in (name.strip().lower() for name in names):
        if len(names) > 1:
            raise MemberError(f"{EVERY_DOOR!r} is every door; give it alone, or name the doors.")
        return None
    known = {key: door.name for key, door in in_use(database).items()} | {name_key(this_door): HERE}
    for name in names:
        if not name.strip() or name_key(name) not in known:
            choices = describe(sorted(known.values()), this_door)
            raise MemberError(f"There is no door {name!r}; choose from {choices} or {EVERY_DOOR}.")
    return tuple(sorted({known[name_key(name)] for name in names}))


def include(allowed: Sequence[str] | None, door: str) -> bool:
    if allowed is None or door in allowed:
        return True
    return door != HERE and name_key(door) in (name_key(name) for name in allowed if name != HERE)


def describe(allowed: Sequence[str] | None, this_door: str) -> str:
    return "every door" if allowed is None else ", ".join(name or this_door for name in allowed) or "no door"
