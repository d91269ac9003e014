"""These checks look at the lock's relay or command. They pulse the relay only if the owner asks for it."""

import grp
import os
import stat
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from voicegate.consumers.lock import TEST_SIGNAL, require_one_actuator, require_program
from voicegate.consumers.relay.boot import boot_file, boot_problem, is_idle_at_boot
from voicegate.consumers.relay.safety import require_safe_pin, wiring_caution
from voicegate.consumers.relay.wiring import Wiring, wiring_of
from voicegate.errors import VoicegateError
from voicegate.system.extras import require_extra
from voicegate.system.settings import LockSettings
from voicegate.tools.doctor.findings import Finding, Notice, check

_UNIT = Path("/etc/systemd/system/voicegate-lock.service")
_WARNING_SECONDS = 3
"""The pulse waits this long, so that the owner has time to look at the lock."""


def examine_lock(settings: LockSettings, pulse: bool) -> Iterator[Finding]:
    """Checks whichever of a relay and a command is configured. With `pulse`, it also opens the door once."""
    if settings.pin is None:
        if settings.command:
            yield from check("lock", partial(_check_command, settings))
        if pulse:
            yield Finding("FAIL", "pulse", "There is no relay to pulse; set [lock] pin.")
    elif (yield from check("relay", partial(_check_relay, settings))) and (wiring := wiring_of(settings)):
        yield from check("relay boot", partial(_check_boot_level, wiring))
        if caution := wiring_caution(wiring):
            yield Finding("note", "relay wires", caution)
        if pulse:
            yield Finding("", "", f"Watch the lock: it should be shut now, and open in {_WARNING_SECONDS} s.")
            time.sleep(_WARNING_SECONDS)
            yield from check("pulse", partial(_pulse_relay, wiring, settings.pulse_seconds))


def _check_command(settings: LockSettings) -> str:
    require_program(settings.command)
    return f"runs {settings.command[0]}"


def _check_relay(settings: LockSettings) -> str:
    """Checks that the pin is safe for a relay, and that the lock holds it with the configured polarity."""
    wiring = wiring_of(settings)
    assert wiring
    require_one_actuator(settings)
    require_safe_pin(wiring)
    require_extra("relay")
    from voicegate.consumers.relay.pin import HOLDER_NAME, find_pin, require_available  # It needs the relay extra.

    pin = find_pin(wiring.chip, wiring.pin)
    found = f"pin {wiring.pin} of {pin.chip}, active {'high' if wiring.active_high else 'low'}"
    if pin.holder == HOLDER_NAME:
        if pin.active_high != wiring.active_high:
            raise VoicegateError("The running lock has the other polarity; run `sudo voicegate service install`.")
        return f"{found}, held by the lock"
    require_available(pin, wiring.pin)
    if _UNIT.exists() and not _is_open_to_gpio_group(pin.device):
        raise VoicegateError(f"The lock service may not open {pin.device}; run `sudo voicegate service install`.")
    raise Notice(f"No lock holds {found}; start `voicegate lock`, or run `sudo voicegate service install --lock`.")


def _is_open_to_gpio_group(device: Path) -> bool:
    found = device.stat()
    groups = {group.gr_gid for group in grp.getgrall() if group.gr_name == "gpio"}
    return bool(found.st_mode & (stat.S_IWGRP if found.st_gid in groups else stat.S_IWOTH))


def _check_boot_level(wiring: Wiring) -> str:
    """Checks that the relay stays open during boot. It fails only on a Pi, since elsewhere only the wiring can help."""
    file = boot_file()
    if problem := boot_problem(wiring, file):
        raise (VoicegateError if file and wiring.is_on_pi else Notice)(problem)
    return f"{file} holds it open"


def _pulse_relay(wiring: Wiring, seconds: float) -> str:
    from voicegate.consumers.relay.pin import find_pin, hold  # It needs the relay extra.

    if find_pin(wiring.chip, wiring.pin).holder:
        _ask_service_to_pulse()
        time.sleep(seconds + 1)
    else:
        with hold(wiring) as pulse:
            pulse(seconds)
    return f"It should have opened for {seconds:g} s. If it is open now, {_how_to_reverse(wiring)}."


def _how_to_reverse(wiring: Wiring) -> str:
    """Returns the advice for reversing the polarity.

    An edit of the config is not enough, because it changes neither the running service, nor the pin's present level,
    nor the level that config.txt sets at boot.
    """
    file = boot_file()
    if _UNIT.exists() or (file and is_idle_at_boot(wiring, file)):
        return f"run `sudo voicegate service install --active-{'low' if wiring.active_high else 'high'}` at once"
    return f"set [lock] active_high = {str(not wiring.active_high).lower()} and run `voicegate lock --release` at once"


def _ask_service_to_pulse() -> None:
    """Signals the lock service to pulse the relay.

    The service holds the pin, so doctor cannot drive it. The service also ends the pulse if doctor is killed meanwhile.
    """
    ask = ["systemctl", "show", "--value", "-p", "MainPID", _UNIT.name]
    process = subprocess.run(ask, capture_output=True, text=True).stdout.strip() if _UNIT.exists() else ""
    if process in ("", "0"):
        raise VoicegateError("A `voicegate lock` that was started by hand holds the pin; stop it first.")
    try:
        os.kill(int(process), TEST_SIGNAL)
    except PermissionError:
        raise VoicegateError("Only root may have the lock service pulse the relay; use sudo.") from None
