"""This is `voicegate lock`, which opens the door for each fresh accept, by pulsing a relay or running a command.

"Open" has two senses here. The door opens when the relay closes, so an open relay is the safe state.
"""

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
from voicegate.system.systemd import loggable, notify

Actuator = Callable[[Decision | None], None]
"""An actuator opens the door once. It is given the accept, or None for a test."""
COMMAND_TIMEOUT = 30
"""A lock command is killed after this many seconds. It equals the longest pulse, and the watchdog allows more."""
TEST_SIGNAL = signal.SIGUSR1
"""This signal makes a running lock pulse its relay.

It grants nothing new, because only root and the lock's own user can send it, and both can drive the pin anyway.
"""

log = logging.getLogger(__name__)


def require_one_actuator(settings: LockSettings) -> None:
    """Raises `VoicegateError` unless the settings name either a pin or a command, and not both."""
    if (settings.pin is None) == (not settings.command):
        raise VoicegateError("The lock needs exactly one of [lock] pin and [lock] command; set one in the config.")


def require_program(command: list[str]) -> None:
    """Raises `VoicegateError` unless the command's first word is a program that can be run."""
    if not shutil.which(command[0]):
        raise VoicegateError(f"{command[0]!r} is not a program; list it and each argument in [lock] command.")


def _saved_wiring_path() -> Path | None:
    """Returns where the lock service saves its wiring for `release_relay`, or None if this is not that service.

    systemd keeps the unit's runtime folder until ExecStopPost, which releases the relay, has run.
    """
    folder = Path(os.environ.get("RUNTIME_DIRECTORY", ""))
    return folder / "relay.json" if folder.name == "voicegate-lock" else None


def _wiring_or_disconnect(settings: LockSettings) -> Wiring | None:
    """Returns the wiring. If the polarity is not set, it disconnects the pin before it raises `PolarityUnknown`."""
    try:
        return wiring_of(settings)
    except PolarityUnknown as unknown:
        with contextlib.suppress(VoicegateError):
            require_extra("relay")
            from voicegate.consumers.relay.pin import disconnect  # It needs the relay extra.

            if any(may_hold_idle(Wiring(settings.chip or None, unknown.pin, level)) for level in (True, False)):
                disconnect(settings.chip, unknown.pin)
        raise


@contextmanager
def _hold_pin(wiring: Wiring) -> Iterator[Callable[[float], None]]:
    require_extra("relay")
    from voicegate.consumers.relay.pin import hold  # It needs the relay extra.

    with hold(wiring) as pulse:
        yield pulse


@contextmanager
def open_actuator(settings: LockSettings) -> Iterator[Actuator]:
    """Provides the actuator that the settings name.

    A relay is put at its idle level on entry and on exit, even if the other settings are refused.
    """
    if not (wiring := _wiring_or_disconnect(settings)):
        require_one_actuator(settings)
        require_program(settings.command)
        yield lambda decision: _run_command(settings.command, decision) if decision else None
        return
    with contextlib.ExitStack() as stack:
        pulse = _take_pin(wiring, stack)
        require_one_actuator(settings)
        if saved := _saved_wiring_path():
            saved.write_bytes(msgspec.json.encode(wiring))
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
            stack.enter_context(_hold_pin(wiring))
        except VoicegateError:
            raise unsafe from None
        log.error("%s Until then the lock stays shut.", unsafe)
        return partial(_refuse_pulse, str(unsafe))
    pulse = stack.enter_context(_hold_pin(wiring))
    if (file := boot_file()) and (problem := boot_problem(wiring, file)):
        log.warning(problem)
    return pulse


def _refuse_pulse(reason: str, _seconds: float) -> None:
    raise UnsafePin(reason)


def release_relay(read_settings: Callable[[], Settings]) -> None:
    """Puts the relay at its idle level after the lock was killed. This is `voicegate lock --release`.

    The wiring that the lock saved is preferred, because the config may have been changed or broken since it started.
    """
    saved, wiring = _saved_wiring_path(), None
    with contextlib.suppress(OSError, msgspec.DecodeError):
        wiring = msgspec.json.decode(saved.read_bytes(), type=Wiring) if saved else None
    if not wiring and (wiring := _wiring_or_disconnect(read_settings().lock)) and not may_hold_idle(wiring):
        require_safe_pin(wiring)
    if wiring:
        with _hold_pin(wiring):
            pass


def _run_command(command: list[str], decision: Decision) -> None:
    """Runs the lock command for an accept, and raises a `subprocess.SubprocessError` if it fails or takes too long.

    If the lock is told to stop, the command may finish first, because it may be in the middle of a pulse of its own.
    """
    environment = os.environ | {"VOICEGATE_SPEAKER": decision.speaker or "", "VOICEGATE_GATE": decision.gate}
    give_up, interruption = time.monotonic() + COMMAND_TIMEOUT, None
    # The command gets its own process group, so that the terminal's Ctrl-C, Ctrl-Z and Ctrl-\ do not reach it.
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


def _require_trusted_endpoint(endpoint: str, key: Path | None) -> None:
    """Refuses an endpoint at which someone else could pose as the gate and send accepts."""
    path = ipc_path(endpoint)
    if path is None and key is None:
        raise VoicegateError(
            "The lock refuses TCP without CURVE, where anyone could pose as the gate; "
            "use ipc, or run `voicegate keys add lock` and set [subscribe] key and [publish] curve."
        )
    if path and path.parent.exists():
        require_private_folder(path)


def run_lock(settings: Settings) -> None:
    """Follows the gate and opens the door until it is interrupted. It handles a signal, so it needs the main thread."""
    endpoint, key = settings.gate_endpoint, settings.subscribe.key
    test_requests: list[int] = []
    signal.signal(TEST_SIGNAL, lambda number, _: test_requests.append(number))
    with open_actuator(settings.lock) as actuator:
        _require_trusted_endpoint(endpoint, key)
        # The topic "lock" has no events. The gate sees the subscription, and so can say in its status that this runs.
        with Client(endpoint, key=key, topics=["decision", "lock"], on_drop=log.warning) as client:
            log.info("Ready: the lock follows %s", endpoint)
            notify("READY=1")
            while True:
                event = client.receive(1.0)
                notify("WATCHDOG=1")
                if isinstance(event, Quiet):
                    log.warning("The gate is quiet. The lock stays shut.")
                elif isinstance(event, Decision) and event.accepted:
                    _require_trusted_endpoint(endpoint, key)  # The socket's folder may not have existed at first.
                    _handle_accept(event, actuator, settings.lock.require_live)
                elif test_requests:
                    log.warning("Pulsing the relay for a test.")
                    try:
                        actuator(None)
                    except UnsafePin as error:
                        log.error("Could not pulse: %s", error)
                    test_requests.clear()


def _handle_accept(accept: Decision, actuator: Actuator, require_live: bool) -> None:
    who = loggable(accept.speaker)
    if reason := accept.why_not_unlock(require_live=require_live):
        log.warning("Ignored the accept of %s: %s.", who, reason)
        return
    try:
        actuator(accept)
        log.info("Unlocked for %s.", who)
    except (subprocess.SubprocessError, UnsafePin) as error:
        log.error("Could not unlock for %s: %s", who, error)
