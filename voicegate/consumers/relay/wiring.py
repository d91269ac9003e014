"""Which pin the relay is on, and which level closes it."""

from msgspec import Struct

from voicegate.errors import ConfigError
from voicegate.system.settings import LockSettings

PI_CHIPS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")
"""The labels of the header's chip on a Pi 5, a Pi 4 and the older ones. Its number changes between kernels."""
# fmt: off
HEADER_POSITIONS = dict(enumerate([
    27, 28, 3, 5, 7, 29, 31, 26, 24, 21, 19, 23, 32, 33, 8, 10, 36, 11, 12, 35, 38, 40, 15, 16, 18, 22, 37, 13,
]))
"""Where each of GPIO 0 to 27 is on a Raspberry Pi's 40-pin header."""
# fmt: on
EXAMPLE_PIN = 22
HOW_TO_FIND_OUT = (
    "To find out, disconnect the lock, take the wire off the pin and touch it to ground, then to 3.3 V: "
    "it is active high if it clicks on at 3.3 V, and active low if at ground."
)


class PolarityUnknown(ConfigError):
    """It has no safe default: the wrong one holds the door open."""

    def __init__(self, pin: int) -> None:
        super().__init__(
            f"The relay on pin {pin} needs [lock] active_high = true or false "
            f"(for `service install`: --active-high or --active-low). {HOW_TO_FIND_OUT}"
        )
        self.pin = pin


class Wiring(Struct, frozen=True):
    chip: str | None
    pin: int
    active_high: bool

    @property
    def is_on_pi(self) -> bool:
        """Whether `pin` is a GPIO number of a Raspberry Pi's own chip."""
        return self.chip is None or self.chip in PI_CHIPS


def wiring_of(settings: LockSettings) -> Wiring | None:
    """None if there is no relay."""
    if settings.pin is None:
        return None
    if settings.active_high is None:
        raise PolarityUnknown(settings.pin)
    return Wiring(settings.chip or None, settings.pin, settings.active_high)
