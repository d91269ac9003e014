"""Which pin the relay is on, and which level closes it."""

from msgspec import Struct

from voicegate.config.settings import Lock
from voicegate.errors import ConfigError

PI_CHIPS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")
"""The labels of the header's chip on a Pi 5, a Pi 4 and the older ones. Its number changes between kernels."""
HOW_TO_FIND_OUT = (
    "To find out, disconnect the lock and touch the relay's IN to ground, then to 3.3 V: "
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
    def is_on_pi_header(self) -> bool:
        return self.chip is None or self.chip in PI_CHIPS


def wiring_of(settings: Lock) -> Wiring | None:
    """None if there is no relay."""
    if settings.pin is None:
        return None
    if settings.active_high is None:
        raise PolarityUnknown(settings.pin)
    return Wiring(settings.chip or None, settings.pin, settings.active_high)
