"""This module says which pins of a Raspberry Pi are safe for a relay. The installer, the lock and doctor all use it.

docs/relay.md gives the sources for each rule.
"""

from pathlib import Path

from voicegate.consumers.relay.boot import boot_file, is_idle_at_boot
from voicegate.consumers.relay.reserved_pins import reserved_by
from voicegate.consumers.relay.wiring import EXAMPLE_PIN, HEADER_POSITIONS, Wiring
from voicegate.errors import ConfigError

ROOT = Path("/")
_REMEDY = (
    f"wire the relay to a free pin, such as GPIO {EXAMPLE_PIN}, and give that as [lock] pin "
    "(for the service: `sudo voicegate service install --relay-pin N`)"
)


class UnsafePin(ConfigError):
    """The pin is not on the header, or something other than voicegate could close a relay on it."""


def require_safe_pin(wiring: Wiring, root: Path | None = None) -> None:
    """Raises `UnsafePin` unless the pin suits a relay on the system under `root`. Other boards are not judged."""
    if not wiring.is_on_pi:
        return
    pin = wiring.pin
    if pin not in HEADER_POSITIONS:
        meant = [f" (header pin {pin} is GPIO {gpio})" for gpio, place in HEADER_POSITIONS.items() if place == pin]
        raise UnsafePin(
            f"A Raspberry Pi's header has GPIO 0 to 27, and no GPIO {pin}; give the GPIO number, not the place on the "
            f"header{''.join(meant)}. On another board, set [lock] chip or --relay-chip."
        )
    if pin in (0, 1):
        raise UnsafePin(f"The firmware looks for a HAT on GPIO {pin} at each boot, which can close a relay; {_REMEDY}.")
    if pin in (2, 3) and wiring.active_high:
        raise UnsafePin(f"GPIO {pin} has a fixed pull-up, which closes an active-high relay at each boot; {_REMEDY}.")
    if user := reserved_by(pin, root or ROOT):
        raise UnsafePin(f"GPIO {pin} belongs to {user}, which can close a relay on it; {_REMEDY}.")


def may_hold_idle(wiring: Wiring) -> bool:
    """Whether the lock may take the pin, even an unsafe one, to keep a relay on it open.

    Taking a pin from a bus breaks the bus. But if an earlier install put a relay there, the bus would open the door.
    """
    if not wiring.is_on_pi:
        return True
    if wiring.pin not in HEADER_POSITIONS:
        return False
    file = boot_file(ROOT)
    return bool(file and is_idle_at_boot(wiring, file)) or not reserved_by(wiring.pin, ROOT)


def wiring_caution(wiring: Wiring) -> str | None:
    """Returns what the owner should check in the wires, which software cannot see."""
    if not wiring.is_on_pi:
        return None
    if not wiring.active_high:
        return (
            "An active-low module that is powered from 5 V closes when the Pi's 3.3 V goes off, as it can in a reboot "
            "or halt; wire it as docs/relay.md shows."
        )
    if wiring.pin <= 8:
        return f"GPIO {wiring.pin} is pulled up at power-on; fit 4.7 kΩ between it and ground, or use GPIO 9 to 27."
    return None
