"""This module invites a door, and joins with the invitation.

Neither needs the broker or the other side to be running.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import astuple
from msgspec.structs import replace as replaced

from voicegate.building import links, notes
from voicegate.building.encryption import FollowerKeys, LeaderKeys
from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.models import fetch_model, usable_model
from voicegate.protocol.names import name_key, new_name
from voicegate.recognition.voice.model import CAMPPLUS
from voicegate.store import audit, doors, models
from voicegate.store.clock import stamp_after
from voicegate.store.database import Database
from voicegate.system.config_file import read_text
from voicegate.system.files import require_new, write_private

MOST_FOLLOWERS = 100
"""This limit was chosen, not measured. `benchmarks.building` tries 50 followers."""


def invite(gate: Gate, name: str, path: Path, broker: str | None = None) -> None:
    """Writes the file that the door `name` joins with. The first invitation makes this door a leader."""
    name, this_door = new_name(name), gate.settings.gate.name
    if name_key(name) in (name_key(this_door), doors.EVERY_DOOR):
        raise VoicegateError(
            f"{name!r} means {'this' if name_key(name) == name_key(this_door) else 'every'} door; choose another name."
        )
    if name_key(name) in map(name_key, gate.settings.gates):
        raise VoicegateError(f"{name!r} is a gate of this box; choose another name.")
    address = None if broker is None else links.parse_address(broker)
    require_new(path)
    database = gate.door.members(create=True).database
    with audit.change(database, None, f"door invited: {name}"):
        if doors.role(database) == "follower":
            raise VoicegateError("This door follows another; invite from the leader.")
        _cancel_unused_invitation(database, name)
        link = links.load(database, links.LeaderLink) or links.LeaderLink(
            os.urandom(32), f"{gate.settings.mqtt.prefix}/building/{os.urandom(8).hex()}"
        )
        if broker is not None and address != link.broker:
            if any(door.public_key for door in doors.in_use(database).values()):
                raise VoicegateError("This building uses another broker; leave --broker out, or give it to `join`.")
            link = replaced(link, broker=address)
        door = doors.FollowerDoor(os.urandom(12).hex(), name, "admitted", time.time())
        links.save(database, link)
        doors.save(database, door)
        keys = LeaderKeys(link.secret)
        invitation = links.Invitation(
            door=name,
            id=door.id,
            secret=keys.invitation_secret(door.id),
            leader=this_door,
            signing_key=keys.signing_key,
            exchange_key=keys.exchange_key,
            topic=link.topic,
            broker=link.broker,
            models=tuple(models.in_use(database)),
            note=notes.seal(keys, notes.Admission(door.id, name, door.changed, None)),
        )
        write_private(path, msgspec.json.encode(invitation) + b"\n")


def _cancel_unused_invitation(database: Database, name: str) -> None:
    """Revokes an unused invitation of the same name, and checks that there is room for another follower."""
    present = doors.in_use(database)
    if earlier := present.pop(name_key(name), None):
        if earlier.public_key:
            raise VoicegateError(f"{earlier.name!r} has joined; to replace it, `voicegate building revoke` it first.")
        doors.save(database, earlier._replace(state="revoked", changed=stamp_after(earlier.changed)))
    if len(present) >= MOST_FOLLOWERS:
        raise VoicegateError(f"A building has at most {MOST_FOLLOWERS} followers; revoke one first.")


def join(
    gate: Gate,
    path: Path,
    broker: str | None = None,
    replace: bool = False,
    tell: Callable[[str], None] = lambda _: None,
) -> links.Invitation:
    """Makes this door a follower, and fetches the leader's speaker model if it needs to.

    With `replace`, its own members go on working until the leader's arrive.
    """
    try:
        invitation = msgspec.json.decode(read_text(path), type=links.Invitation)
        link = links.FollowerLink(invitation, os.urandom(32), invitation.broker)
        # Deriving the keys checks that those in the invitation are usable.
        FollowerKeys(link)
    except (msgspec.DecodeError, ValueError, RuntimeError) as error:
        raise VoicegateError(f"{path} is not an invitation; make one with `voicegate building invite`.") from error
    if broker is not None:
        link = replaced(link, broker=links.parse_address(broker))
    _require_able_to_join(gate, invitation, replace)
    for model in invitation.models:
        if model.name == CAMPPLUS.name:
            fetch_model(gate.settings, model.frontend, tell)
        usable_model(gate.settings, model.id, [*invitation.models, *models.stored(gate.store.database)])
    database = gate.door.members(create=True).database
    with audit.change(database, None, f"joined {invitation.leader} as {invitation.door}"):
        _require_able_to_join(gate, invitation, replace)
        doors.start_following(database, astuple(invitation.note))
        links.save(database, link)
    return invitation


def _require_able_to_join(gate: Gate, invitation: links.Invitation, replace: bool) -> None:
    database = gate.store.database
    if doors.in_use(database):
        raise VoicegateError("This door leads others; run `join` at the invited door, or revoke these first.")
    if (old := links.load(database, links.FollowerLink)) and old.invitation.id == invitation.id:
        raise VoicegateError("This door has used that invitation; see `voicegate building status`.")
    if old and old.invitation.signing_key == invitation.signing_key:
        # The members came from this same leader, so joining again loses nothing.
        return
    if (count := len(gate.members())) and not replace:
        raise VoicegateError(
            f"This door's members ({count}) would be replaced by the leader's. To keep them, `voicegate export` here "
            "and `voicegate import` at the leader; then repeat this with --replace."
        )
