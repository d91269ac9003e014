"""This module drives the relay's pin through the kernel's GPIO device. It needs the relay extra.

When the process that holds a pin ends, the pin either keeps its level (on Raspberry Pi OS) or becomes an input with the
pull that it had (on most other kernels). So the pin is pulled to the idle level as well as driven there, and is
released only while it is idle.
"""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import gpiod
from gpiod.line import Bias, Direction, Value

from voicegate.consumers.relay.guard import guarded
from voicegate.consumers.relay.wiring import PI_CHIPS, Wiring
from voicegate.errors import VoicegateError

HOLDER_NAME = "voicegate-lock"
"""The lock requests its pin under this name, which the kernel shows to other programs as the line's consumer."""
DEVICES = Path("/dev")


@dataclass(frozen=True)
class PinInfo:
    """This is what the kernel reports about a GPIO pin."""

    device: Path
    chip: str
    holder: str | None
    """This names the program or driver that holds the pin. It is None if the pin is free."""
    active_high: bool
    """This is the polarity with which the holder requested the pin."""


def find_pin(chip: str | None, number: int) -> PinInfo:
    """Looks a pin up without changing it. `chip` is a chip's label, or None for the header of a Raspberry Pi."""
    labels, refused = [], None
    for device in sorted(path for path in DEVICES.glob("gpiochip*") if not path.is_symlink()):
        try:
            with gpiod.Chip(str(device)) as opened:
                info = opened.get_info()
                labels.append(info.label)
                if info.label not in ((chip,) if chip else PI_CHIPS):
                    continue
                if number >= info.num_lines:
                    raise VoicegateError(f"{info.label} has pins 0 to {info.num_lines - 1}; change [lock] pin.")
                line = opened.get_line_info(number)
                holder = (line.consumer or "the kernel") if line.used else None
                return PinInfo(device, info.label, holder, not line.active_low)
        except PermissionError:
            refused = device
    if refused:
        raise VoicegateError(
            f"You may not open {refused}; join the gpio group, or run `sudo voicegate service install`."
        )
    if not labels:
        raise VoicegateError("This machine has no GPIO chip; use [lock] command in place of pin.")
    cause = f"No GPIO chip is labelled {chip!r}" if chip else "This is not a Raspberry Pi"
    raise VoicegateError(f"{cause}; set [lock] chip to one of {', '.join(map(repr, labels))}.")


def require_available(pin: PinInfo, number: int) -> None:
    """Refuses a pin that a driver, or a program other than the lock, holds."""
    if pin.holder not in (None, HOLDER_NAME):
        raise VoicegateError(
            f"Pin {number} of {pin.chip} is held by {pin.holder}; stop that, or use another pin "
            "(for the service: `sudo voicegate service install --relay-pin N`)."
        )


def _request(chip: str | None, number: int, settings: gpiod.LineSettings) -> gpiod.LineRequest:
    pin = find_pin(chip, number)
    try:
        with gpiod.Chip(str(pin.device)) as opened:
            return opened.request_lines({number: settings}, HOLDER_NAME)
    except OSError as error:
        if error.errno == errno.EBUSY:
            cause, remedy = f"{pin.holder or 'another program'} holds it", "stop that, or change [lock] pin"
        else:
            cause, remedy = str(error.strerror), "check [lock] pin"
        raise VoicegateError(f"Cannot drive pin {number} of {pin.chip}: {cause}; {remedy}.") from error


@contextmanager
def hold(wiring: Wiring) -> Iterator[Callable[[float], None]]:
    """Holds the pin at its idle level, and provides a function that closes the relay for a number of seconds.

    The request for the pin also sets its level, so the relay cannot close for an instant at the start.
    """
    idle = gpiod.LineSettings(
        direction=Direction.OUTPUT,
        output_value=Value.INACTIVE,
        active_low=not wiring.active_high,
        bias=Bias.PULL_DOWN if wiring.active_high else Bias.PULL_UP,
    )
    with _request(wiring.chip, wiring.pin, idle) as line:

        def open_relay() -> None:
            line.set_value(wiring.pin, Value.INACTIVE)

        def pulse(seconds: float) -> None:
            with guarded(open_relay, seconds):
                line.set_value(wiring.pin, Value.ACTIVE)
                time.sleep(seconds)

        try:
            yield pulse
        finally:
            open_relay()


def disconnect(chip: str | None, number: int) -> None:
    """Leaves a pin neither driven nor pulled, which keeps a relay module of either polarity open."""
    _request(chip, number, gpiod.LineSettings(direction=Direction.INPUT, bias=Bias.DISABLED)).release()
