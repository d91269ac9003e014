"""What the sync process knows of the other side just now, and the local socket at which it tells."""

import socket
import time

import msgspec
import zmq
from msgspec import Struct, field

from voicegate.audio.units import Seconds
from voicegate.building.messages import Health
from voicegate.client import shared_context
from voicegate.system.clock import follow_time_zone, steady_time
from voicegate.system.endpoints import admin_endpoint, ipc_path
from voicegate.system.settings import Settings

QUIET_AFTER: Seconds = 6.0
_PATIENCE_MS = 3000


class Contact(Struct, frozen=True):
    heard: Seconds = -QUIET_AFTER
    """By `steady_time`."""
    synced: float | None = None
    in_step: bool = False
    problem: str | None = None
    health: Health | None = None

    @property
    def is_recent(self) -> bool:
        return steady_time() < self.heard + QUIET_AFTER


class SyncState(Struct, frozen=True):
    problem: str | None = None
    """With the broker or the store."""
    contacts: dict[str, Contact] = field(default_factory=dict)
    """On a leader, by the id of each door. A follower has one, under ""."""


def utc_offset() -> int:
    follow_time_zone()
    return time.localtime().tm_gmtoff


def sync_endpoint(settings: Settings) -> str:
    return admin_endpoint(settings.local_endpoint).removesuffix(".admin") + ".sync"


def ask_sync(settings: Settings, meters: bool = False) -> SyncState | None:
    """None if no sync process answers."""
    endpoint = sync_endpoint(settings)
    with socket.socket(socket.AF_UNIX) as probe:  # ZeroMQ would wait at a socket that a killed process left behind
        probe.setblocking(False)
        if probe.connect_ex(str(ipc_path(endpoint))):
            return None
    with shared_context().socket(zmq.REQ) as request:
        request.linger = 0
        request.connect(endpoint)
        request.send_json({"meters": meters})
        return msgspec.json.decode(request.recv(), type=SyncState) if request.poll(_PATIENCE_MS) else None
