"""These checks look at the running services.

They ask whether the gate answers, whether the doors of a building are in step, and whether the gate and the console
keep their audio out of swap.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from voicegate.building.building import Building, DoorStatus
from voicegate.building.health import current_status
from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.system.endpoints import control_endpoint, ipc_path, require_private_folder
from voicegate.system.memory import cgroup_forbids_swap, has_swap, is_locked
from voicegate.system.settings import Settings
from voicegate.tools.doctor.findings import Finding, Notice, check

_CREDENTIALS = struct.Struct("iII")
"""This is Linux's `struct ucred`, which holds a process id, a user id and a group id."""
_LISTENING = "0A"
"""/proc/net/tcp gives this state for a listening socket."""


def check_gate_answers(settings: Settings) -> str:
    """Checks that this user can subscribe to the gate, and that the gate reports no fault."""
    endpoint = settings.gate_endpoint
    if (path := ipc_path(endpoint)) and path.parent.exists():
        require_private_folder(path)
        if not os.access(path.parent, os.X_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise VoicegateError(f"You may not open {path}; join the gate's group, or use sudo.")
    if (status := current_status(settings)) is None:
        raise Notice(f"No gate answers at {endpoint}; start `voicegate run`, or see `journalctl -u voicegate`.")
    if status.fault:
        raise VoicegateError(f"The gate reports {status.fault}; see `journalctl -u voicegate`.")
    if status.reader == "absent":
        raise Notice("The gate answers, but `voicegate reader` is not running or has no device; start it.")
    if status.loudspeaker == "absent":
        raise Notice("The gate answers, but has no loudspeaker to say its codes; its journal says why.")
    return f"a gate in {status.mode} mode answers at {endpoint}"


def examine_building(settings: Settings) -> Iterator[Finding]:
    """Yields a finding for each door of the building, and none if this door is not part of one."""
    try:
        with Gate(settings) as gate:
            doors = Building(gate).doors()
    except VoicegateError as error:
        yield Finding("FAIL", "building", str(error))
    else:
        yield from (_finding_for_door(door) for door in doors if door.state != "single")


def _finding_for_door(door: DoorStatus) -> Finding:
    text = f"{door.name}: {door.summary}" + (f". {door.problem}" if door.problem else "")
    if door.still_admits:
        return Finding("FAIL", "building", f"{text.removesuffix('.')}. {door.still_admits}")
    if door.here and door.state == "revoked":
        return Finding("FAIL", "building", text)
    return Finding("note" if door.problem or door.state in ("stale", "unconfirmed") else "ok", "building", text)


def examine_swap(settings: Settings) -> Iterator[Finding]:
    """Checks that the audio of the running gate and console cannot be written to swap."""
    if not has_swap():
        yield Finding("ok", "swap", "this machine has none, so no audio can reach it")
        return
    yield from check("swap", partial(_check_no_swap, "gate", partial(_gate_process, settings)))
    if sockets := _listening_sockets(settings.console.port):
        yield from check("swap", partial(_check_no_swap, "console", partial(_process_with_socket, sockets)))


def _check_no_swap(name: str, find_process: Callable[[], int]) -> str:
    try:
        process = find_process()
        if is_locked(process):
            return f"the {name}'s memory is locked, so its audio stays out of swap"
        if cgroup_forbids_swap(process):
            return f"the {name}'s cgroup may not swap"
    except PermissionError:
        raise Notice(f"The {name} is another user's, so it was not checked; use sudo.") from None
    except OSError:
        raise Notice(f"This machine swaps, and no running {name} was found to check.") from None
    raise Notice(
        f"The {name}'s audio can reach swap, since it could not lock its memory; run `sudo voicegate service install`, "
        "or start it with `ulimit -l unlimited`, or turn swap off."
    )


def _gate_process(settings: Settings) -> int:
    """Returns the gate's process id, which the kernel reports for the other end of the control socket."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        probe.connect(str(ipc_path(control_endpoint(settings.local_endpoint))))
        return int(_CREDENTIALS.unpack(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[0])


def _listening_sockets(port: int) -> set[str]:
    """Returns the sockets that listen on a TCP port, named as in /proc/PID/fd."""
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}") and row[3] == _LISTENING}


def _process_with_socket(sockets: set[str]) -> int:
    """Returns the id of the process that has one of the sockets open. If none shows, it must be another user's."""
    for process in Path("/proc").glob("[0-9]*"):
        descriptors = []
        with contextlib.suppress(OSError):  # The process may have ended, or belong to another user.
            descriptors = list((process / "fd").iterdir())
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                if str(descriptor.readlink()) in sockets:
                    return int(process.name)
    raise PermissionError
