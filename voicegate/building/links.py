"""A link holds the keys and the topic that tie a store to its building. It is in the store, so a backup has it too."""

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
"""The host and port of a broker that takes plain MQTT with no password."""


class LeaderLink(Struct, frozen=True):
    """This is the link of a door that leads."""

    secret: Key
    """Every key of the leader's is derived from it."""
    topic: str
    broker: Address | None = None


class Invitation(Struct, frozen=True):
    """An invitation is the content of the file that the leader writes for a new door. It works once."""

    door: Short
    id: DoorId
    secret: Key
    leader: Short
    signing_key: Key
    exchange_key: Key
    topic: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_/-]{1,128}\Z")]
    broker: Address | None
    note: Note
    """This note shows who the door is to a leader that has been restored from before the invitation."""
    models: tuple[StoredModel, ...] = ()
    """The speaker models of the leader's members, so that the door can fetch or refuse them when it joins."""


class FollowerLink(Struct, frozen=True):
    """This is the link of a door that follows."""

    invitation: Invitation
    secret: Key
    """This private key is made at the follower, so that a used invitation is worth nothing to a thief."""
    broker: Address | None = None
    revoked: bool = False


Link = TypeVar("Link", LeaderLink, FollowerLink)
_SETTINGS = {LeaderLink: doors.LEADER, FollowerLink: doors.FOLLOWER}


def load(database: Database, kind: type[Link]) -> Link | None:
    text = database.setting(_SETTINGS[kind])
    try:
        return msgspec.json.decode(text, type=kind) if text else None
    except msgspec.DecodeError as error:
        raise database.damaged("the building's keys cannot be read") from error


def current(database: Database) -> LeaderLink | FollowerLink | None:
    """Returns the store's link, or None if the door is in no building."""
    return load(database, FollowerLink) or load(database, LeaderLink)


def save(database: Database, link: LeaderLink | FollowerLink) -> None:
    database.set_setting(_SETTINGS[type(link)], msgspec.json.encode(link).decode())


def parse_address(text: str) -> Address | None:
    """Parses HOST or HOST:PORT. Returns None for the word "config", which means the broker of `[mqtt]`."""
    if text.strip().lower() == "config":
        return None
    found = re.fullmatch(r"(?:mqtt://)?(?:([\w.-]{1,253})|\[([0-9a-f:.]+)\])(?::(\d{1,5}))?", text.strip().lower())
    if not found or not 0 < (port := int(found[3] or 1883)) < 65536:
        raise VoicegateError(f"{text!r} is not a broker's address; write HOST, HOST:PORT, or config to use [mqtt].")
    return found[1] or found[2], port


def broker_settings(link: LeaderLink | FollowerLink, configured: MqttSettings) -> MqttSettings:
    """Returns the settings for the link's broker.

    A broker that the link names gets no password, because that of `[mqtt]` must not go to another host, or without TLS.
    """
    return MqttSettings(*link.broker, tls=False) if link.broker else configured
