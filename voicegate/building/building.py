"""This module shows and changes a building from one of its doors. It works without the `mqtt` extra."""

import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace

from voicegate.audio.units import Seconds
from voicegate.building import inventory, links
from voicegate.building.contact import Contact, SyncState, ask_sync
from voicegate.building.messages import Health
from voicegate.errors import ModelError, VoicegateError
from voicegate.gate.register import Register
from voicegate.protocol.names import join_names, name_key
from voicegate.store import audit, doors, records, unheard
from voicegate.store.clock import stamp_after
from voicegate.store.members import Member
from voicegate.store.unheard import UnconfirmedChange
from voicegate.system.clock import steady_time

State = Literal["single", "leader", "in_step", "catching_up", "stale", "invited", "unconfirmed", "revoked"]

_NOT_RUNNING = "Sync is not running; start `voicegate building sync`, or `voicegate service install --building`."
_NO_ANSWER = (
    "The leader does not answer; check that `voicegate building sync` runs there, with the same broker and release. "
    "If it does, the broker's access list probably drops the messages; let it read and write {topic}/#."
)
_SILENT = (
    "It does not call in; check that `voicegate building sync` runs there, with the same broker and release. "
    "If it does, the broker's access list probably drops its messages; let it read and write {topic}/#."
)
_CONFIRMED_WITHIN: Seconds = 3.0
"""This wait was chosen because a door that is in touch reports each second, and confirms within a few messages."""
_REVOKED = "It admits nobody; join with a new invitation, or run `voicegate building leave` to use it alone."
_UNCONFIRMED = (
    "It was invited after the backup that this store came from; if it is still yours, `voicegate building confirm` it."
)
_PHRASES = {"single": "on its own", "leader": "leads", "invited": "invited, has not joined"}
_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


@dataclass(frozen=True)
class DoorStatus:
    """This is the state of one door, as `building status`, `doctor` and the console show it."""

    name: str
    here: bool
    state: State
    synced: float | None = None
    """When it last had the leader's members."""
    problem: str | None = None
    """What is wrong, with the remedy."""
    health: Health | None = None
    """How the door's gate is doing. It is set only for a follower that is in touch."""
    unheard: tuple[UnconfirmedChange, ...] = ()
    """Those who may still get in at this follower, although they have been shut out or limited."""

    @property
    def still_admits(self) -> str | None:
        """A sentence that names those of `unheard`, if there are any."""
        return next(iter(describe_unheard(self.unheard)), None)

    @property
    def summary(self) -> str:
        """The state in a few words, with the time since the door was last in step if it is not now."""
        phrase = _PHRASES.get(self.state, self.state.replace("_", " "))
        if self.state not in ("stale", "catching_up", "unconfirmed"):
            return phrase
        if self.synced is None:
            return f"{phrase}, not yet in step"
        age = max(time.time() - self.synced, 0)
        unit, size = next(((unit, size) for unit, size in _UNITS if age >= 2 * size), ("s", 1))
        return f"{phrase}, last in step {age // size:.0f} {unit} ago"


class Concern(NamedTuple):
    """This says why a member will not get in, in a few words and in full."""

    label: str
    text: str


def describe_unheard(entries: Iterable[UnconfirmedChange]) -> list[str]:
    """Returns a sentence for each door, that says who may still get in there. The entries are sorted by door."""
    return [_missed_at(door, list(missed)) for door, missed in itertools.groupby(entries, lambda each: each.door)]


def _missed_at(door: str, missed: list[UnconfirmedChange]) -> str:
    named = [f"{each.name} ({each.change})" for each in missed if each.change != unheard.ERASURE]
    sentences = [f"{door} has not heard yet, so there {', '.join(named)} may still get in as before."] if named else []
    if len(named) < len(missed):
        sentences.append(f"{door} has not heard of an erasure yet, so it may still hold and admit that person.")
    return " ".join(sentences)


class Building:
    """This is the owner's view of the building that a gate belongs to. A single door is a building of one."""

    def __init__(self, gate: Register) -> None:
        self._gate = gate

    @property
    def role(self) -> doors.Role:
        return doors.role(self._gate.store.database)

    def door_names(self) -> list[str]:
        """Returns the doors at which a member can be allowed, this one first."""
        return [
            self._gate.settings.gate.name,
            *doors.other_doors(self._gate.store.database).values(),
        ]

    def doors_of(self, member: Member) -> list[str] | None:
        """Returns the names of a member's doors, or None for every door, including those that join later."""
        return None if member.doors is None else [name or self._gate.settings.gate.name for name in member.doors]

    def concerns(self, members: Iterable[Member]) -> dict[str, Concern]:
        """Returns, by uid, why a member whose rules seem to admit them will not get in."""
        database, found = self._gate.store.database, {}
        alike, known_doors = records.look_alikes(database), doors.other_doors(database)
        for member in members:
            if member.doors is not None and not any(not door or name_key(door) in known_doors for door in member.doors):
                found[member.uid] = Concern("No door", "None of their doors is in use any more; give them another.")
            elif member.uid in alike:
                found[member.uid] = Concern(
                    "Sounds like another",
                    f"They sound like {join_names(alike[member.uid])}, and a voice that fits two members is turned "
                    "away. If they are one person, remove one name; if not, record either again.",
                )
        return found

    def doors_lacking_members(self) -> set[str]:
        """Returns the names of the followers that may not have every member, and so cannot recognise those."""
        database = self._gate.store.database
        if self.role == "follower":
            return {self._gate.settings.gate.name}
        members = records.enrolled(database).values()
        return {
            door.name for door in doors.followers(database) if not all(each.admits_at(door.name) for each in members)
        }

    def unheard(self, wait: bool = False) -> list[UnconfirmedChange]:
        """Returns, on a leader, who may still get in at which follower.

        With `wait`, the followers that are in touch get a moment to confirm first.
        """
        database, give_up = self._gate.store.database, steady_time() + _CONFIRMED_WITHIN * wait
        while (pending := unheard.pending(database)) and steady_time() < give_up and self._any_in_touch(pending):
            time.sleep(0.1)
        return pending

    def require_model_at_followers(self, frontend: str) -> None:
        """Call this before `Gate.migrate`. It refuses while a follower lacks a model, and so would admit nobody."""
        followers = doors.in_use(self._gate.store.database) if self.role == "leader" and frontend != "mfcc" else {}
        contacts = (ask_sync(self._gate.settings) or SyncState()).contacts if followers else {}
        if lacking := [door.name for door in followers.values() if contacts.get(door.id, Contact()).lacks_model]:
            raise ModelError(
                f"{join_names(lacking)} cannot use the new voiceprints yet, and would admit nobody; "
                "`voicegate building status` says what to do there."
            )

    def _any_in_touch(self, pending: list[UnconfirmedChange]) -> bool:
        contacts, waited_for = (ask_sync(self._gate.settings) or SyncState()).contacts, {each.door for each in pending}
        followers = doors.followers(self._gate.store.database)
        return any(door.name in waited_for and contacts.get(door.id, Contact()).is_recent for door in followers)

    def doors(self, meters: bool = False) -> list[DoorStatus]:
        """Returns the status of this door and, on a leader, of its followers.

        `meters` asks the followers to send their sound levels for the next few seconds.
        """
        database, settings = self._gate.store.database, self._gate.settings
        link = links.current(database)
        if link is None:
            return [DoorStatus(settings.gate.name, True, "single")]
        if isinstance(link, links.FollowerLink) and link.revoked:
            return [DoorStatus(link.invitation.door, True, "revoked", problem=_REVOKED)]
        live = ask_sync(settings, meters) or SyncState(_NOT_RUNNING)
        if isinstance(link, links.FollowerLink):
            contact = live.contacts.get(doors.HERE, Contact())
            synced = contact.synced or doors.last_in_step(database)
            problem = live.problem or (
                contact.problem if contact.is_recent else _NO_ANSWER.format(topic=link.invitation.topic)
            )
            if self._gate.door.trust_fault():
                problem = f"It admits nobody, as [building] trust_hours has run out. {problem or ''}".strip()
            return [DoorStatus(link.invitation.door, True, _state_of(contact), synced, problem)]
        followers = doors.followers(database)
        revoked = {name_key(door.name): door for door in followers if door.state == "revoked"}
        shown = [door for door in followers if door.state != "revoked"]
        shown += [revoked[key] for key in sorted(revoked.keys() - doors.in_use(database).keys())]
        here = DoorStatus(settings.gate.name, True, "leader", problem=live.problem if doors.in_use(database) else None)
        silent, pending = None if live.problem else _SILENT.format(topic=link.topic), self.unheard()
        return [
            here,
            *(_follower_status(door, live.contacts.get(door.id, Contact()), silent, pending) for door in shown),
        ]

    def revoke(self, name: str) -> None:
        """Cuts a follower off. If it reports again, it is told to erase its members."""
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
        database = self._gate.store.database
        with audit.change(database, None, f"left the building; members {'kept' if keep_members else 'erased'}"):
            if self.role != "follower":
                raise VoicegateError("This door follows no other; a leader lets a door go with `building revoke`.")
            if not keep_members:
                inventory.erase_members(database)
            doors.stop_following(database)
            database.set_setting(doors.LEFT, "1")

    def set_broker(self, address: str) -> None:
        """Moves this door alone to another broker. `address` is HOST, HOST:PORT, or "config" for that of `[mqtt]`."""
        database = self._gate.store.database
        with audit.change(database, None, "broker changed"):
            if (link := links.current(database)) is None:
                raise VoicegateError("This door is in no building; give --broker to `invite` or `join`.")
            links.save(database, replace(link, broker=links.parse_address(address)))


def _state_of(contact: Contact) -> State:
    if not contact.is_recent or (contact.problem and not contact.in_step):
        return "stale"
    return "in_step" if contact.in_step else "catching_up"


def _follower_status(
    door: doors.FollowerDoor, contact: Contact, if_silent: str | None, pending: list[UnconfirmedChange]
) -> DoorStatus:
    synced = contact.synced or door.synced
    if door.state == "revoked":
        return DoorStatus(door.name, False, door.state, synced)
    missed = tuple(each for each in pending if each.door == door.name)
    if door.state == "unconfirmed":
        return DoorStatus(door.name, False, door.state, synced, _UNCONFIRMED, unheard=missed)
    if door.public_key is None:
        return DoorStatus(door.name, False, "invited")
    problem, health = (contact.problem, contact.health) if contact.is_recent else (if_silent, None)
    return DoorStatus(door.name, False, _state_of(contact), synced, problem, health, missed)
