"""Checks of the relay or the lock's command."""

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


def examine_lock(settings: LockSettings, pulse: bool) -> Iterator[Finding]:
    if settings.pin is None:
        if settings.command:
            yield from check("lock", partial(_command, settings))
        if pulse:
            yield Finding("FAIL", "pulse", "There is no relay to pulse; set [lock] pin.")
    elif (yield from check("relay", partial(_relay, settings))) and (wiring := wiring_of(settings)):
        yield from check("relay boot", partial(_boot, wiring))
        if caution := wiring_caution(wiring):
            yield Finding("note", "relay wires", caution)
        if pulse:
            yield Finding("", "", f"Watch the lock: it should be shut now, and open in {_WARNING_SECONDS} s.")
            time.sleep(_WARNING_SECONDS)
            yield from check("pulse", partial(_pulse, wiring, settings.pulse_seconds))


def _command(settings: LockSettings) -> str:
    require_program(settings.command)
    return f"runs {settings.command[0]}"


def _relay(settings: LockSettings) -> str:
    wiring = wiring_of(settings)
    assert wiring
    require_one_actuator(settings)
    require_safe_pin(wiring)
    require_extra("relay")
    from voicegate.consumers.relay.pin import HOLDER, find_pin, require_unclaimed  # late: it needs that extra

    pin = find_pin(wiring.chip, wiring.pin)
    found = f"pin {wiring.pin} of {pin.chip}, active {'high' if wiring.active_high else 'low'}"
    if pin.holder == HOLDER:
        if pin.active_high != wiring.active_high:
            raise VoicegateError("The running lock has the other polarity; run `sudo voicegate service install`.")
        return f"{found}, held by the lock"
    require_unclaimed(pin, wiring.pin)
    if _UNIT.exists() and not _is_open_to_gpio_group(pin.device):
        raise VoicegateError(f"The lock service may not open {pin.device}; run `sudo voicegate service install`.")
    raise Notice(f"No lock holds {found}; start `voicegate lock`, or run `sudo voicegate service install --lock`.")


def _is_open_to_gpio_group(device: Path) -> bool:
    found = device.stat()
    groups = {group.gr_gid for group in grp.getgrall() if group.gr_name == "gpio"}
    return bool(found.st_mode & (stat.S_IWGRP if found.st_gid in groups else stat.S_IWOTH))


def _boot(wiring: Wiring) -> str:
    file = boot_file()
    if problem := boot_problem(wiring, file):
        raise (VoicegateError if file and wiring.is_on_pi else Notice)(problem)
    return f"{file} holds it open"


def _pulse(wiring: Wiring, seconds: float) -> str:
    from voicegate.consumers.relay.pin import find_pin, hold  # late: it needs the relay extra

    if find_pin(wiring.chip, wiring.pin).holder:
        _ask_the_service()
        time.sleep(seconds + 1)
    else:
        with hold(wiring) as pulse:
            pulse(seconds)
    return f"It should have opened for {seconds:g} s. If it is open now, {_how_to_reverse(wiring)}."


def _how_to_reverse(wiring: Wiring) -> str:
    """An edit alone reaches neither the running service, nor the pin, nor the level that config.txt sets at boot."""
    file = boot_file()
    if _UNIT.exists() or (file and is_idle_at_boot(wiring, file)):
        return f"run `sudo voicegate service install --active-{'low' if wiring.active_high else 'high'}` at once"
    return f"set [lock] active_high = {str(not wiring.active_high).lower()} and run `voicegate lock --release` at once"


def _ask_the_service() -> None:
    """It holds the pin, and its unit shuts the lock again whatever befalls this process."""
    ask = ["systemctl", "show", "--value", "-p", "MainPID", _UNIT.name]
    process = subprocess.run(ask, capture_output=True, text=True).stdout.strip() if _UNIT.exists() else ""
    if process in ("", "0"):
        raise VoicegateError("A `voicegate lock` that was started by hand holds the pin; stop it first.")
    try:
        os.kill(int(process), TEST_SIGNAL)
    except PermissionError:
        raise VoicegateError("Only root may have the lock service pulse the relay; use sudo.") from None
