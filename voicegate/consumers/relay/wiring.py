"""This module describes how the relay is wired: which pin it is on, and which level closes it."""

from msgspec import Struct

from voicegate.errors import ConfigError
from voicegate.system.settings import LockSettings

PI_CHIPS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")
"""These label the header's GPIO chip on a Pi 5, a Pi 4 and older ones. A chip's number changes between kernels."""
# fmt: off
HEADER_POSITIONS = dict(enumerate([
    27, 28, 3, 5, 7, 29, 31, 26, 24, 21, 19, 23, 32, 33, 8, 10, 36, 11, 12, 35, 38, 40, 15, 16, 18, 22, 37, 13,
]))
"""This maps each of GPIO 0 to 27 to its place on a Raspberry Pi's 40-pin header."""
# fmt: on
EXAMPLE_PIN = 22
"""The docs and messages suggest this pin, because it is pulled down at power-on and no common bus uses it."""
HOW_TO_FIND_OUT = (
    "To find out, disconnect the lock, take the wire off the pin and touch it to ground, then to 3.3 V: "
    "it is active high if it clicks on at 3.3 V, and active low if at ground."
)


class PolarityUnknown(ConfigError):
    """The settings name a pin, but not its polarity. There is no default, because the wrong one holds the door open."""

    def __init__(self, pin: int) -> None:
        super().__init__(
            f"The relay on pin {pin} needs [lock] active_high = true or false "
            f"(for `service install`: --active-high or --active-low). {HOW_TO_FIND_OUT}"
        )
        self.pin = pin


class Wiring(Struct, frozen=True):
    """The wiring names a relay's pin and polarity. `chip` is a GPIO chip's label, or None for a Raspberry Pi's own."""

    chip: str | None
    pin: int
    active_high: bool

    @property
    def is_on_pi(self) -> bool:
        """Whether `pin` is a GPIO number of a Raspberry Pi's own chip."""
        return self.chip is None or self.chip in PI_CHIPS


def wiring_of(settings: LockSettings) -> Wiring | None:
    """Returns the wiring, or None if there is no relay. Raises `PolarityUnknown` if `active_high` is not set."""
    if settings.pin is None:
        return None
    if settings.active_high is None:
        raise PolarityUnknown(settings.pin)
    return Wiring(settings.chip or None, settings.pin, settings.active_high)
