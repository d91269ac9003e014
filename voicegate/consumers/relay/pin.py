"""Drives the relay's pin through the kernel's GPIO device.

When its holder ends, a pin either keeps its level (Raspberry Pi OS) or becomes an input with the pull that it had
(most other kernels). So it is pulled to the idle level as well as driven there, and let go only while idle.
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

HOLDER = "voicegate-lock"
DEVICES = Path("/dev")


@dataclass(frozen=True)
class Pin:
    device: Path
    chip: str
    holder: str | None
    active_high: bool
    """As its holder has it."""


def find_pin(chip: str | None, number: int) -> Pin:
    """Looks without touching it."""
    labels, refused = [], None
    for device in sorted(path for path in DEVICES.glob("gpiochip*") if not path.is_symlink()):
        try:
            with gpiod.Chip(str(device)) as opened:
                about = opened.get_info()
                labels.append(about.label)
                if about.label not in ((chip,) if chip else PI_CHIPS):
                    continue
                if number >= about.num_lines:
                    raise VoicegateError(f"{about.label} has pins 0 to {about.num_lines - 1}; change [lock] pin.")
                line = opened.get_line_info(number)
                return Pin(
                    device, about.label, line.consumer or "the kernel" if line.used else None, not line.active_low
                )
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


def require_unclaimed(pin: Pin, number: int) -> None:
    """Refuses a pin that a driver, or a program other than the lock, holds."""
    if pin.holder not in (None, HOLDER):
        raise VoicegateError(
            f"Pin {number} of {pin.chip} is held by {pin.holder}; stop that, or use another pin "
            "(for the service: `sudo voicegate service install --relay-pin N`)."
        )


def _request(chip: str | None, number: int, settings: gpiod.LineSettings) -> gpiod.LineRequest:
    pin = find_pin(chip, number)
    try:
        with gpiod.Chip(str(pin.device)) as opened:
            return opened.request_lines({number: settings}, HOLDER)
    except OSError as error:
        if error.errno == errno.EBUSY:
            cause, remedy = f"{pin.holder or 'another program'} holds it", "stop that, or change [lock] pin"
        else:
            cause, remedy = str(error.strerror), "check [lock] pin"
        raise VoicegateError(f"Cannot drive pin {number} of {pin.chip}: {cause}; {remedy}.") from error


@contextmanager
def hold(wiring: Wiring) -> Iterator[Callable[[float], None]]:
    """Gives a function that closes the relay for so many seconds. The one request carries the level, so no blip."""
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
    """For a relay of unknown polarity. Modules of both kinds rest while their input is neither driven nor pulled."""
    _request(chip, number, gpiod.LineSettings(direction=Direction.INPUT, bias=Bias.DISABLED)).release()
