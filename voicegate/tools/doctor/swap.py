"""Checks that the running gate and console keep their audio out of swap."""

import contextlib
import socket
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from voicegate.system.endpoints import control_endpoint, ipc_path
from voicegate.system.memory import cgroup_forbids_swap, has_swap, is_locked
from voicegate.system.settings import Settings
from voicegate.tools.doctor.findings import Finding, Notice, check

_CREDENTIALS = struct.Struct("iII")
_LISTENING = "0A"


def examine_swap(settings: Settings) -> Iterator[Finding]:
    if not has_swap():
        yield Finding("ok", "swap", "this machine has none, so no audio can reach it")
        return
    yield from check("swap", partial(_judge, "gate", partial(_gate_process, settings)))
    if sockets := _listeners(settings.console.port):
        yield from check("swap", partial(_judge, "console", partial(_process_with, sockets)))


def _judge(name: str, find_process: Callable[[], int]) -> str:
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
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        probe.connect(str(ipc_path(control_endpoint(settings.local_endpoint))))
        return int(_CREDENTIALS.unpack(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))[0])


def _listeners(port: int) -> set[str]:
    """Returns the sockets that listen on a TCP port, named as in /proc/PID/fd."""
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}") and row[3] == _LISTENING}


def _process_with(sockets: set[str]) -> int:
    for process in Path("/proc").glob("[0-9]*"):
        descriptors = []
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            descriptors = list((process / "fd").iterdir())
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                if str(descriptor.readlink()) in sockets:
                    return int(process.name)
    raise PermissionError
