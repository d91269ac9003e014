"""Checks of the running gate."""

import os

from voicegate.client import Client, Status
from voicegate.errors import VoicegateError
from voicegate.system.endpoints import ipc_path, require_private_folder
from voicegate.system.settings import Settings
from voicegate.tools.doctor.findings import Notice


def answers(settings: Settings) -> str:
    endpoint = settings.gate_endpoint
    if (path := ipc_path(endpoint)) and path.parent.exists():
        require_private_folder(path)
        if not os.access(path.parent, os.X_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise VoicegateError(f"You may not open {path}; join the gate's group, or use sudo.")
    with Client(endpoint, key=settings.subscribe.key, topics=["status"]) as client:
        status = client.receive(0 if path and not path.exists() else 2.5)
    if not isinstance(status, Status):
        raise Notice(f"No gate answers at {endpoint}; start `voicegate run`, or see `journalctl -u voicegate`.")
    if status.fault:
        raise VoicegateError(f"The gate reports {status.fault}; see `journalctl -u voicegate`.")
    if status.loudspeaker == "absent":
        raise Notice("The gate answers, but has no loudspeaker to say its codes; see [loudspeaker] device.")
    return f"a gate in {status.mode} mode answers at {endpoint}"
