"""What ties a store to its building. It is kept in the store, so that a backup holds it."""

import re
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from voicegate.building.messages import Note, Short
from voicegate.errors import VoicegateError
from voicegate.store import doors
from voicegate.store.database import Database
from voicegate.store.models import StoredModel
from voicegate.system.settings import MqttSettings

Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
DoorId = Annotated[str, Meta(pattern=r"^[0-9a-f]{24}\Z")]
Address = tuple[Short, Annotated[int, Meta(ge=1, le=65535)]]
"""A broker that takes plain MQTT with no password."""


class Leading(Struct, frozen=True):
    secret: Key
    """Every key of the leader's is derived from it."""
    topic: str
    broker: Address | None = None


class Invitation(Struct, frozen=True):
    door: Short
    id: DoorId
    secret: Key
    leader: Short
    signing_key: Key
    exchange_key: Key
    topic: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_/-]{1,128}\Z")]
    broker: Address | None
    note: Note
    """Shows who this door is to a leader that has been restored from before the invitation."""
    models: tuple[StoredModel, ...] = ()
    """Those of the leader's members, so that the door can fetch or refuse them when it joins."""


class Following(Struct, frozen=True):
    invitation: Invitation
    secret: Key
    """Made at the follower, so that a used invitation is worth nothing."""
    broker: Address | None = None
    revoked: bool = False


Link = TypeVar("Link", Leading, Following)
_SETTINGS = {Leading: doors.LEADER, Following: doors.FOLLOWER}


def load(database: Database, kind: type[Link]) -> Link | None:
    text = database.setting(_SETTINGS[kind])
    try:
        return msgspec.json.decode(text, type=kind) if text else None
    except msgspec.DecodeError as error:
        raise database.damaged("the building's keys cannot be read") from error


def current(database: Database) -> Leading | Following | None:
    return load(database, Following) or load(database, Leading)


def save(database: Database, link: Leading | Following) -> None:
    database.set_setting(_SETTINGS[type(link)], msgspec.json.encode(link).decode())


def parse_address(text: str) -> Address | None:
    """None for the word config."""
    if text.strip().lower() == "config":
        return None
    found = re.fullmatch(r"(?:mqtt://)?(?:([\w.-]{1,253})|\[([0-9a-f:.]+)\])(?::(\d{1,5}))?", text.strip().lower())
    if not found or not 0 < (port := int(found[3] or 1883)) < 65536:
        raise VoicegateError(f"{text!r} is not a broker's address; write HOST, HOST:PORT, or config to use [mqtt].")
    return found[1] or found[2], port


def broker_settings(link: Leading | Following, configured: MqttSettings) -> MqttSettings:
    """The password of `[mqtt]` never goes to another broker, or over a plain connection that it did not choose."""
    return MqttSettings(*link.broker, tls=False) if link.broker else configured
