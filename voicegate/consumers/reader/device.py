"""This module finds the reader among the input devices, holds it for itself alone, and asks the gate for attempts."""

import errno
import logging
import select
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import evdev

from voicegate.audio.units import Seconds
from voicegate.client import Client, request_attempt
from voicegate.consumers.reader.keys import KeyJoiner
from voicegate.errors import VoicegateError
from voicegate.system.settings import Settings

_BY_ID = Path("/dev/input/by-id")
_POLL: Seconds = 0.1
_RETRY_EVERY: Seconds = 0.5
"""While the reader is unplugged, it is looked for this often. Until it is held again, its keys reach the console."""
_OLDEST_NUMBER: Seconds = 3.0
"""A number that has waited longer than this is dropped, since whoever showed it may have left."""

log = logging.getLogger(__name__)


class ReaderAbsent(VoicegateError):
    """The reader is not plugged in."""


def keyboards() -> list[str]:
    """Returns the paths of the USB keyboards and readers. They stay the same when a device is plugged in again."""
    return sorted(map(str, _BY_ID.glob("*-event-kbd")))


def open_reader(path: str) -> "evdev.InputDevice[str]":
    """Opens the device and grabs it, so that its keys reach neither the console nor any other program."""
    try:
        device = evdev.InputDevice(path)
        if evdev.ecodes.EV_KEY not in device.capabilities():
            raise OSError(errno.ENOTTY, "")
        device.grab()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
            raise ReaderAbsent(f"There is no reader at {path}; plug it in, or see `voicegate reader --list`.") from None
        problems: dict[int | None, str] = {
            errno.EACCES: f"You may not open {path}; join the group input, or use the service.",
            errno.EBUSY: f"Another program holds {path}; stop that one first.",
        }
        otherwise = f"{path} is not a keyboard-type reader; `voicegate reader --list` shows those."
        raise VoicegateError(problems.get(error.errno, otherwise)) from error
    return device


def numbers_from(device: Any) -> Iterator[str | None]:
    """Yields each number, and None whenever none has come for a moment. It ends if the device is unplugged."""
    joiner = KeyJoiner()
    while True:
        if not select.select([device], [], [], _POLL)[0]:
            yield joiner.wait_until(time.time())
            continue
        try:
            events = list(device.read())
        except OSError:
            return
        for event in events:
            number = joiner.take(event)
            yield number if time.time() - event.timestamp() < _OLDEST_NUMBER else None


def follow(device: Any, settings: Settings) -> None:
    """Asks the gate for an attempt with each number, until the device is unplugged. No number is ever logged."""
    # The gate sees this subscription, and so can say in its status that the reader is there.
    with Client(settings.gate_endpoint, key=settings.subscribe.key, topics=["reader"]) as presence:
        for number in numbers_from(device):
            if number is None:
                presence.receive(0)
                continue
            try:
                reply = request_attempt(settings.local_endpoint, badge=number)
                log.info("A badge was %s.", "taken" if reply["ok"] else f"refused ({reply['error']})")
            except VoicegateError as error:
                log.warning("A badge was not passed on. %s", error)


def run_reader(settings: Settings) -> None:
    """Runs until it is interrupted. The reader must be there at the start. Later, it is waited for if it goes."""
    if not (path := settings.reader.device):
        raise VoicegateError("No reader is named; set [reader] device to one from `voicegate reader --list`.")
    device = open_reader(path)
    while True:
        log.info("Ready: reading badges from %s", path)
        with closing(device):
            follow(device, settings)
        log.warning("The reader was unplugged. Waiting for it.")
        device = _wait_for(path)


def _wait_for(path: str) -> "evdev.InputDevice[str]":
    while True:
        time.sleep(_RETRY_EVERY)
        try:
            return open_reader(path)
        except ReaderAbsent:
            continue
