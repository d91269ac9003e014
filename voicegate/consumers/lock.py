"""Opens a lock on each fresh, unseen accept."""

import contextlib
import logging
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec

from voicegate.client import Client, Decision, Quiet
from voicegate.consumers.relay.boot import boot_file, boot_problem
from voicegate.consumers.relay.safety import UnsafePin, may_hold_idle, require_safe_pin
from voicegate.consumers.relay.wiring import PolarityUnknown, Wiring, wiring_of
from voicegate.errors import VoicegateError
from voicegate.system.endpoints import ipc_path, require_private_folder
from voicegate.system.extras import require_extra
from voicegate.system.settings import LockSettings, Settings
from voicegate.system.systemd import notify

Actuator = Callable[[Decision | None], None]
"""Opens the lock for an accept, or for a test."""
COMMAND_TIMEOUT = 30
TEST_SIGNAL = signal.SIGUSR1
"""Has a running lock pulse its relay. Only root and the lock's own user can send it, and both can drive the pin."""

log = logging.getLogger(__name__)


def require_one_actuator(settings: LockSettings) -> None:
    if (settings.pin is None) == (not settings.command):
        raise VoicegateError("The lock needs exactly one of [lock] pin and [lock] command; set one in the config.")


def require_program(command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise VoicegateError(f"{command[0]!r} is not a program; list it and each argument in [lock] command.")


def _note_of_wiring() -> Path | None:
    """In the unit's own folder, which lasts until its last step has run."""
    folder = Path(os.environ.get("RUNTIME_DIRECTORY", ""))
    return folder / "relay.json" if folder.name == "voicegate-lock" else None


def _wiring_or_disconnect(settings: LockSettings) -> Wiring | None:
    try:
        return wiring_of(settings)
    except PolarityUnknown as unknown:
        with contextlib.suppress(VoicegateError):
            require_extra("relay")
            from voicegate.consumers.relay.pin import disconnect  # late: it needs that extra

            if any(may_hold_idle(Wiring(settings.chip or None, unknown.pin, level)) for level in (True, False)):
                disconnect(settings.chip, unknown.pin)
        raise


@contextmanager
def _held(wiring: Wiring) -> Iterator[Callable[[float], None]]:
    require_extra("relay")
    from voicegate.consumers.relay.pin import hold  # late: it needs that extra

    with hold(wiring) as pulse:
        yield pulse


@contextmanager
def open_actuator(settings: LockSettings) -> Iterator[Actuator]:
    """A relay is released on the way in and on the way out, even if the other settings are refused."""
    if not (wiring := _wiring_or_disconnect(settings)):
        require_one_actuator(settings)
        require_program(settings.command)
        yield lambda decision: _run(settings.command, decision) if decision else None
        return
    with contextlib.ExitStack() as stack:
        pulse = _take_pin(wiring, stack)
        require_one_actuator(settings)
        if note := _note_of_wiring():
            note.write_bytes(msgspec.json.encode(wiring))
        yield lambda _: pulse(settings.pulse_seconds)


def _take_pin(wiring: Wiring, stack: contextlib.ExitStack) -> Callable[[float], None]:
    """Holds the pin until the stack closes, and returns the function that pulses it.

    An unsafe pin is never pulsed. It is still held where that is possible, since letting it go could open the door.
    """
    try:
        require_safe_pin(wiring)
    except UnsafePin as unsafe:
        if not may_hold_idle(wiring):
            raise
        try:
            stack.enter_context(_held(wiring))
        except VoicegateError:
            raise unsafe from None
        log.error("%s Until then the lock stays shut.", unsafe)
        return partial(_refuse, str(unsafe))
    pulse = stack.enter_context(_held(wiring))
    if (file := boot_file()) and (problem := boot_problem(wiring, file)):
        log.warning(problem)
    return pulse


def _refuse(reason: str, _seconds: float) -> None:
    raise UnsafePin(reason)


def release_relay(read_settings: Callable[[], Settings]) -> None:
    """After a kill. The config may have been changed or broken since that lock read it, so its note comes first."""
    note, wiring = _note_of_wiring(), None
    with contextlib.suppress(OSError, msgspec.DecodeError):
        wiring = msgspec.json.decode(note.read_bytes(), type=Wiring) if note else None
    if not wiring and (wiring := _wiring_or_disconnect(read_settings().lock)) and not may_hold_idle(wiring):
        require_safe_pin(wiring)
    if wiring:
        with _held(wiring):
            pass


def _run(command: list[str], decision: Decision) -> None:
    """Lets the command finish even if the lock is told to stop, since it may be in the middle of a pulse of its own."""
    environment = os.environ | {"VOICEGATE_SPEAKER": decision.speaker or "", "VOICEGATE_GATE": decision.gate}
    give_up, interruption = time.monotonic() + COMMAND_TIMEOUT, None
    # In a process group of its own, it is spared the terminal's Ctrl-C, Ctrl-Z and Ctrl-\.
    process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, process_group=0)
    while process.poll() is None and time.monotonic() < give_up:
        try:
            time.sleep(0.02)
        except KeyboardInterrupt as caught:
            interruption = caught
    if is_overdue := process.poll() is None:
        process.kill()
        process.wait()
    if interruption:
        raise interruption
    if is_overdue:
        raise subprocess.TimeoutExpired(command, COMMAND_TIMEOUT)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def _require_trusted(endpoint: str, key: Path | None) -> None:
    path = ipc_path(endpoint)
    if path is None and key is None:
        raise VoicegateError(
            "The lock refuses TCP without CURVE, where anyone could pose as the gate; "
            "use ipc, or run `voicegate keys add lock` and set [subscribe] key and [publish] curve."
        )
    if path and path.parent.exists():
        require_private_folder(path)


def run_lock(settings: Settings) -> None:
    """Runs on the main thread until it is interrupted."""
    endpoint, key = settings.gate_endpoint, settings.subscribe.key
    tests: list[int] = []
    signal.signal(TEST_SIGNAL, lambda number, _: tests.append(number))
    with open_actuator(settings.lock) as actuator:
        _require_trusted(endpoint, key)
        with Client(endpoint, key=key, topics=["decision"], on_drop=log.warning) as client:
            log.info("Ready: the lock follows %s", endpoint)
            notify("READY=1")
            while True:
                event = client.receive(1.0)
                notify("WATCHDOG=1")
                if isinstance(event, Quiet):
                    log.warning("The gate is quiet. The lock stays shut.")
                elif isinstance(event, Decision) and event.accepted:
                    _require_trusted(endpoint, key)  # the folder may have appeared since the start
                    _act_on(event, actuator, settings.lock.require_live)
                elif tests:
                    log.warning("Pulsing the relay for a test.")
                    try:
                        actuator(None)
                    except UnsafePin as error:
                        log.error("Could not pulse: %s", error)
                    tests.clear()


def _act_on(accept: Decision, actuator: Actuator, require_live: bool) -> None:
    if reason := accept.why_not_unlock(require_live=require_live):
        log.warning("Ignored the accept of %s: %s.", accept.speaker, reason)
        return
    try:
        actuator(accept)
        log.info("Unlocked for %s.", accept.speaker)
    except (subprocess.SubprocessError, UnsafePin) as error:
        log.error("Could not unlock for %s: %s", accept.speaker, error)
