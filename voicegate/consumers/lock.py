"""Opens a lock on each fresh, unseen accept."""

import logging
import os
import shutil
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from voicegate.client import Client, Decision, Quiet
from voicegate.config.settings import Lock
from voicegate.errors import VoicegateError
from voicegate.system.notify import notify
from voicegate.wire.endpoints import ipc_path, require_private_folder

Actuator = Callable[[Decision], None]
COMMAND_TIMEOUT = 30

log = logging.getLogger(__name__)


def require_polarity(settings: Lock) -> None:
    """It has no safe default: the wrong one holds the door open."""
    if settings.pin is not None and settings.active_high is None:
        raise VoicegateError(
            "[lock] pin needs [lock] active_high (for `service install`: --active-high or --active-low). To find out, "
            "disconnect the lock and touch the relay's IN to ground: if it clicks on, set false; if 3.3 V does, true."
        )


def require_one_actuator(settings: Lock) -> None:
    if (settings.pin is None) == (not settings.command):
        raise VoicegateError("The lock needs exactly one of [lock] pin and [lock] command; set one in the config.")


@contextmanager
def open_actuator(settings: Lock) -> Iterator[Actuator]:
    """A relay is released on the way in and on the way out."""
    require_one_actuator(settings)
    require_polarity(settings)
    if settings.command:
        if not shutil.which(settings.command[0]):
            raise VoicegateError(
                f"{settings.command[0]!r} is not a program; list it and each argument in [lock] command."
            )
        yield lambda decision: _run(settings.command, decision)
        return
    import gpiozero

    try:
        with warnings.catch_warnings(action="ignore"):  # one for each pin library that it tries
            relay = gpiozero.OutputDevice(settings.pin, active_high=settings.active_high, initial_value=False)
    except Exception as error:  # each pin library has errors of its own
        raise VoicegateError(
            f"Cannot drive GPIO {settings.pin} ({error}); check the pin and the gpio group."
        ) from error

    def pulse(_: Decision) -> None:
        relay.on()
        time.sleep(settings.pulse_seconds)
        relay.off()

    try:
        yield pulse
    finally:
        relay.off()
        relay.close()


def _run(command: list[str], decision: Decision) -> None:
    environment = os.environ | {"VOICEGATE_SPEAKER": decision.speaker or "", "VOICEGATE_GATE": decision.gate}
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, timeout=COMMAND_TIMEOUT, check=True)


def _require_trusted(endpoint: str, key: Path | None) -> None:
    path = ipc_path(endpoint)
    if path is None and key is None:
        raise VoicegateError(
            "The lock refuses TCP without CURVE, where anyone could pose as the gate; "
            "use ipc, or run `voicegate keys add lock` and set [subscribe] key and [publish] curve."
        )
    if path and path.parent.exists():
        require_private_folder(path)


def run_lock(actuator: Actuator, endpoint: str, key: Path | None, require_live: bool) -> None:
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
                if reason := event.why_not_unlock(require_live=require_live):
                    log.warning("Ignored the accept of %s: %s.", event.speaker, reason)
                    continue
                try:
                    actuator(event)
                    log.info("Unlocked for %s.", event.speaker)
                except subprocess.SubprocessError as error:
                    log.error("Could not unlock for %s: %s", event.speaker, error)
