"""This module says where a gate's sockets are, and checks that nobody else can take their place.

It uses only the standard library, because `voicegate.client` imports it.
"""

import ipaddress
import os
import socket
import stat
from pathlib import Path

from voicegate.errors import VoicegateError


def runtime_folder() -> Path:
    """Returns the folder for this user's sockets."""
    return Path(os.environ.get("XDG_RUNTIME_DIR") or Path.home() / ".local/state") / "voicegate"


def default_endpoint() -> str:
    """Returns the endpoint at which this user's gate publishes, unless its config names another."""
    return f"ipc://{runtime_folder() / 'events'}"


def ipc_path(endpoint: str) -> Path | None:
    """Returns the file of an ipc endpoint, or None for any other kind."""
    return Path(endpoint.removeprefix("ipc://")) if endpoint.startswith("ipc://") else None


def is_loopback(endpoint: str) -> bool:
    """Whether an endpoint's host is a loopback address. A host name never is, as it could resolve to anything."""
    host = endpoint.removeprefix("tcp://").rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def control_endpoint(events: str) -> str:
    """Returns the endpoint of the socket that starts attempts. It is open to the gate's user and group."""
    return f"{local_endpoint(events)}.control"


def admin_endpoint(events: str) -> str:
    """Returns the endpoint of the socket that shares the gate's microphone. It is open only to the gate's user."""
    return f"{local_endpoint(events)}.admin"


def local_endpoint(events: str) -> str:
    """Returns the ipc endpoint that the control and admin sockets are named after, since they never use TCP."""
    return events if ipc_path(events) else f"ipc://{runtime_folder()}/tcp-{events.rpartition(':')[2]}"


def local_path(events: str) -> Path:
    """Returns the path that the gate's sockets and other passing files are named after."""
    return Path(local_endpoint(events).removeprefix("ipc://"))


def require_private_folder(socket: Path) -> None:
    """Refuses a socket's folder if other users can write to it, because they could then pose as the gate."""
    folder = socket.parent.resolve()
    found = folder.stat()
    # Below a folder such as /tmp the owner matters too, because another user could have created the folder first.
    is_below_shared_folder = any(parent.stat().st_mode & stat.S_IWOTH for parent in folder.parents)
    if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or (
        is_below_shared_folder and found.st_uid not in (0, os.geteuid())
    ):
        raise VoicegateError(
            f"Other users can write to {folder}, or above it, and could pose as the gate; "
            "put [publish] endpoint in a folder that only the gate can write to."
        )


def is_listening(endpoint: str) -> bool:
    """Says whether a process listens at an ipc endpoint. ZeroMQ would wait at a socket that a killed one left."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(str(ipc_path(endpoint))) == 0
