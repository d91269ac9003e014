"""This module defines what the sync process knows of the other side just now, and lets other processes ask it."""

import time

import msgspec
import zmq
from msgspec import Struct, field

from voicegate.audio.units import Seconds
from voicegate.building.messages import Health
from voicegate.client import shared_context
from voicegate.system.clock import follow_time_zone, steady_time
from voicegate.system.endpoints import admin_endpoint, is_listening
from voicegate.system.settings import Settings

QUIET_AFTER: Seconds = 6.0
"""A door is out of touch after this long. It was chosen to allow for two lost messages in a row."""
_TIMEOUT_MS = 3000
"""How long to wait for the sync process. It was chosen to outlast the storing of a large batch."""


class Contact(Struct, frozen=True):
    """A contact is the outcome of the last exchange between a leader and one follower."""

    heard: Seconds = -QUIET_AFTER
    """When that exchange began, by `steady_time`."""
    synced: float | None = None
    """When the follower was last in step, by the wall clock."""
    in_step: bool = False
    problem: str | None = None
    health: Health | None = None
    lacks_model: bool = False
    """Whether the follower cannot use some of the leader's voiceprints."""

    @property
    def is_recent(self) -> bool:
        return steady_time() < self.heard + QUIET_AFTER


class SyncState(Struct, frozen=True):
    """This is the sync process's reply on its local socket."""

    problem: str | None = None
    """What is wrong with the broker or the store, if anything."""
    contacts: dict[str, Contact] = field(default_factory=dict)
    """A leader has one for each door, by the door's id. A follower has one, under ""."""


def utc_offset() -> int:
    """Returns the local time zone's offset in seconds, so that doors can compare their zones."""
    follow_time_zone()
    return time.localtime().tm_gmtoff


def sync_endpoint(settings: Settings) -> str:
    return admin_endpoint(settings.local_endpoint).removesuffix(".admin") + ".sync"


def ask_sync(settings: Settings, meters: bool = False) -> SyncState | None:
    """Asks this door's sync process for its state. Returns None if none is running or it does not reply."""
    if not is_listening(endpoint := sync_endpoint(settings)):
        return None
    with shared_context().socket(zmq.REQ) as request:
        request.linger = 0
        request.connect(endpoint)
        request.send_json({"meters": meters})
        return msgspec.json.decode(request.recv(), type=SyncState) if request.poll(_TIMEOUT_MS) else None
