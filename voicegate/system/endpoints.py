"""Where a gate's sockets are. Uses the standard library alone, since `voicegate.client` imports it."""

import ipaddress
import os
import stat
from pathlib import Path

from voicegate.errors import VoicegateError


def runtime_folder() -> Path:
    return Path(os.environ.get("XDG_RUNTIME_DIR") or Path.home() / ".local/state") / "voicegate"


def default_endpoint() -> str:
    return f"ipc://{runtime_folder() / 'events'}"


def ipc_path(endpoint: str) -> Path | None:
    return Path(endpoint.removeprefix("ipc://")) if endpoint.startswith("ipc://") else None


def is_loopback(endpoint: str) -> bool:
    host = endpoint.removeprefix("tcp://").rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def control_endpoint(events: str) -> str:
    """Starts attempts. Open to the gate's user and group."""
    return f"{_local(events)}.control"


def admin_endpoint(events: str) -> str:
    """Lends the microphone for enrolment. Open to the gate's user alone."""
    return f"{_local(events)}.admin"


def _local(events: str) -> str:
    return events if ipc_path(events) else f"ipc://{runtime_folder()}/tcp-{events.rpartition(':')[2]}"


def require_private_folder(socket: Path) -> None:
    """Whoever can write to the folder can put their own socket there and pose as the gate."""
    folder = socket.parent.resolve()
    found = folder.stat()
    # Anyone could have made a folder under /tmp first.
    squattable = any(parent.stat().st_mode & stat.S_IWOTH for parent in folder.parents)
    if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or (squattable and found.st_uid not in (0, os.geteuid())):
        raise VoicegateError(
            f"Other users can write to {folder}, or above it, and could pose as the gate; "
            "put [publish] endpoint in a folder that only the gate can write to."
        )
