"""What the sync process knows of the other side just now, and the local socket at which it tells."""

import time

import msgspec
import zmq
from msgspec import Struct, field

from voicegate.audio.units import Seconds
from voicegate.building.messages import Health
from voicegate.client import shared_context
from voicegate.config.settings import Settings
from voicegate.system.clock import steady_time
from voicegate.wire.endpoints import admin_endpoint, ipc_path

QUIET_AFTER: Seconds = 6.0
_PATIENCE_MS = 1500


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


class Live(Struct, frozen=True):
    problem: str | None = None
    """With the broker or the store."""
    contacts: dict[str, Contact] = field(default_factory=dict)
    """On a leader, by the id of each door. A follower has one, under ""."""


def utc_offset() -> int:
    return time.localtime().tm_gmtoff


def sync_endpoint(settings: Settings) -> str:
    return admin_endpoint(settings.local_endpoint).removesuffix(".admin") + ".sync"


def ask(settings: Settings, meters: bool = False) -> Live | None:
    """None if no sync process answers."""
    path = ipc_path(endpoint := sync_endpoint(settings))
    if not (path and path.is_socket()):
        return None
    with shared_context().socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(endpoint)
        socket.send_json({"meters": meters})
        return msgspec.json.decode(socket.recv(), type=Live) if socket.poll(_PATIENCE_MS) else None
