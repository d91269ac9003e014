"""A building as the owner sees it from one of its doors. This much works without the `mqtt` extra."""

import time
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from voicegate.access.names import name_key
from voicegate.building import holdings, links
from voicegate.building.contact import Contact, Live, ask
from voicegate.building.messages import Health
from voicegate.errors import VoicegateError
from voicegate.library.gate import Gate
from voicegate.store import audit, doors
from voicegate.store.dating import stamp_after
from voicegate.store.members import Member

State = Literal["single", "leader", "in_step", "catching_up", "stale", "invited", "unconfirmed", "revoked"]

_NOT_RUNNING = "Sync is not running; start `voicegate building sync`, or `voicegate service install --building`."
_NO_ANSWER = "The leader does not answer; check that `voicegate building sync` runs there, with the same broker."
_REVOKED = "It admits nobody; join with a new invitation, or run `voicegate building leave` to use it alone."
_UNCONFIRMED = (
    "It was invited after the backup that this store came from; if it is still yours, `voicegate building confirm` it."
)
_PHRASES = {"single": "on its own", "leader": "leads", "invited": "invited, has not joined"}
_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


@dataclass(frozen=True)
class Door:
    name: str
    here: bool
    state: State
    synced: float | None = None
    """When it last had the leader's members."""
    problem: str | None = None
    """What is wrong, with the remedy."""
    health: Health | None = None
    """Of the gate at a follower that is in touch."""

    @property
    def summary(self) -> str:
        phrase = _PHRASES.get(self.state, self.state.replace("_", " "))
        if self.state not in ("stale", "catching_up", "unconfirmed"):
            return phrase
        if self.synced is None:
            return f"{phrase}, not yet in step"
        age = max(time.time() - self.synced, 0)
        unit, size = next(((unit, size) for unit, size in _UNITS if age >= 2 * size), ("s", 1))
        return f"{phrase}, last in step {age // size:.0f} {unit} ago"


class Building:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    @property
    def role(self) -> doors.Role:
        return doors.role(self._gate.store.database)

    def door_names(self) -> list[str]:
        """Those that a member can be allowed at, this one first."""
        return [
            self._gate.settings.gate.name,
            *(door.name for door in doors.in_use(self._gate.store.database).values()),
        ]

    def doors_of(self, member: Member) -> list[str] | None:
        """None is every door, also those that join later."""
        return None if member.doors is None else [name or self._gate.settings.gate.name for name in member.doors]

    def doors(self, meters: bool = False) -> list[Door]:
        """This door, and on a leader, its followers. `meters` has them send levels for the next few seconds."""
        database, settings = self._gate.store.database, self._gate.settings
        link = links.current(database)
        if link is None:
            return [Door(settings.gate.name, True, "single")]
        if isinstance(link, links.Following) and link.revoked:
            return [Door(link.invitation.door, True, "revoked", problem=_REVOKED)]
        live = ask(settings, meters) or Live(_NOT_RUNNING)
        if isinstance(link, links.Following):
            contact = live.contacts.get(doors.HERE, Contact())
            synced = contact.synced or float(database.setting(doors.SYNCED) or 0) or None
            problem = live.problem or (contact.problem if contact.is_recent else _NO_ANSWER)
            return [Door(link.invitation.door, True, _state_of(contact), synced, problem)]
        followers = doors.followers(database)
        revoked = {name_key(door.name): door for door in followers if door.state == "revoked"}
        shown = [door for door in followers if door.state != "revoked"]
        shown += [revoked[key] for key in sorted(revoked.keys() - doors.in_use(database).keys())]
        here = Door(settings.gate.name, True, "leader", problem=live.problem if doors.in_use(database) else None)
        return [here, *(_follower(door, live.contacts.get(door.id, Contact())) for door in shown)]

    def revoke(self, name: str) -> None:
        """The door gets nothing more. If it asks again, it is told to erase its members."""
        self._change(name, "revoked")

    def confirm(self, name: str) -> None:
        """Admits a door that this store's backup did not know."""
        self._change(name, "admitted")

    def _change(self, name: str, state: Literal["admitted", "revoked"]) -> None:
        database = self._gate.store.database
        with database.transaction():
            if self.role != "leader":
                raise VoicegateError("This door leads no others; run that at the building's leader.")
            named = [
                d for d in doors.followers(database) if name_key(d.name) == name_key(name) and d.state != "revoked"
            ]
            if not named:
                raise VoicegateError(f"No door named {name!r} follows this one; see `voicegate building status`.")
            if state == "admitted" and any(door.state == "admitted" for door in named):
                if len(named) == 1:
                    raise VoicegateError(f"{named[0].name!r} is admitted already; there is nothing to confirm.")
                raise VoicegateError(f"Two doors are named {name!r}; revoke that name, and invite the right one again.")
            with audit.change(database, None, f"door {state}: {named[0].name}"):
                for door in named:
                    doors.save(database, door._replace(state=state, changed=stamp_after(door.changed)))

    def leave(self, keep_members: bool = False) -> None:
        """Makes a follower a single door again."""
        members = self._gate.store
        database = members.database
        with audit.change(database, None, f"left the building; members {'kept' if keep_members else 'erased'}"):
            if self.role != "follower":
                raise VoicegateError("This door follows no other; a leader lets a door go with `building revoke`.")
            if not keep_members:
                holdings.erase_members(members)
            doors.stop_following(database)
            database.set_setting(doors.LEFT, "1")

    def set_broker(self, address: str) -> None:
        """HOST, HOST:PORT, or config for the broker of `[mqtt]`. It holds for this door alone."""
        database = self._gate.store.database
        with audit.change(database, None, "broker changed"):
            if (link := links.current(database)) is None:
                raise VoicegateError("This door is in no building; give --broker to `invite` or `join`.")
            links.save(database, replace(link, broker=links.parse_address(address)))


def _state_of(contact: Contact) -> State:
    if not contact.is_recent or (contact.problem and not contact.in_step):
        return "stale"
    return "in_step" if contact.in_step else "catching_up"


def _follower(door: doors.Follower, contact: Contact) -> Door:
    synced = contact.synced or door.synced
    if door.state != "admitted":
        return Door(door.name, False, door.state, synced, _UNCONFIRMED if door.state == "unconfirmed" else None)
    if door.public_key is None:
        return Door(door.name, False, "invited")
    problem, health = (contact.problem, contact.health) if contact.is_recent else (None, None)
    return Door(door.name, False, _state_of(contact), synced, problem, health)
