"""This module finds out whether a bus or a sound card uses one of a Raspberry Pi's header pins.

The GPIO device cannot tell. Unless the kernel's pin multiplexer is strict, it shows a pin of the UART, I2C or SPI as
free, and takes it from the bus for whoever asks. So this reads the device tree for the running system, and config.txt
for the next boot.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

from voicegate.consumers.relay.boot import boot_file

_DEVICE_TREE = "sys/firmware/devicetree/base"
_BROADCOM_CONTROLLERS = {"brcm,bcm2835-gpio", "brcm,bcm2711-gpio"}
_HEADER_CONTROLLERS = _BROADCOM_CONTROLLERS | {"raspberrypi,rp1-gpio"}
_PLAIN_FUNCTIONS = (0, 1, "gpio", "gpio_in", "gpio_out")
"""A device tree marks a plain input or output with these: by number before the Pi 5, and by name on it."""
_UART_PINS = (14, 15)
_RESPEAKER_BUTTON = 17
"""Seeed's wiki gives this as the GPIO of the button on the ReSpeaker 2-Mics HAT."""

_PINS_OF_SWITCH = {"i2c_arm": (2, 3), "spi": (7, 8, 9, 10, 11), "i2s": (18, 19, 20, 21), "enable_uart": _UART_PINS}
"""Each of these switches in config.txt turns on a bus, which by default takes these pins."""
_SWITCH_ALIASES = {"i2c": "i2c_arm", "i2c1": "i2c_arm", "uart0": "enable_uart"}
_BUS_OF_SWITCH = {"i2c_arm": "I2C", "spi": "SPI", "i2s": "I2S", "enable_uart": "the UART"}


def reserved_by(pin: int, root: Path) -> str | None:
    """Returns a phrase that names what uses the pin on the system under `root`, or None if the pin is free."""
    reservations = [*_reserved_in_boot_file(boot_file(root)), *_reserved_in_device_tree(root / _DEVICE_TREE)]
    return next((user for reserved, user in reservations if reserved == pin), None)


def _reserved_in_boot_file(file: Path | None) -> Iterator[tuple[int, str]]:
    """Yields each pin that config.txt gives to a bus, with a phrase that names the bus.

    Only lines that are sure to apply count. The effects of overlays, and of lines under a filter such as [pi4], show in
    the device tree after the next boot.
    """
    text = file.read_text("latin-1") if file else ""
    switched_on: dict[str, str | None] = {}
    applies_to_all = True
    for line in (line.partition("#")[0].strip() for line in text.splitlines()):
        if line.startswith("["):
            applies_to_all = line == "[all]"
        elif line.startswith(("dtparam=", "enable_uart=")):
            for setting in line.removeprefix("dtparam=").split(","):
                name, _, value = setting.partition("=")
                is_on = applies_to_all and value in ("", "on", "true", "yes", "1")
                switched_on[_SWITCH_ALIASES.get(name, name)] = line if is_on else None
    for switch, pins in _PINS_OF_SWITCH.items():
        if switch == "spi" and "dtoverlay=spi0-" in text:
            pins = (10, 11)  # The spi0 overlays may free or move the other three pins.
        if cause := switched_on.get(switch):
            yield from ((pin, f"{_BUS_OF_SWITCH[switch]} (`{cause}` in {file})") for pin in pins)


def _reserved_in_device_tree(tree: Path) -> Iterator[tuple[int, str]]:
    """Yields each header pin that an enabled device uses, with a phrase that names the device."""
    nodes = list(_enabled_nodes(tree)) if tree.is_dir() else []
    controller = next((node for node in nodes if _HEADER_CONTROLLERS & set(_strings(node / "compatible"))), None)
    if controller is None:
        return
    # Only the header's controller counts, because a Pi 5 has others whose pins have the same names.
    groups = {handle: node for node in nodes if controller in node.parents for handle in _cells(node / "phandle")}
    # Before the Pi 5, the firmware puts the first UART on the header, and the tree need not list its pins.
    first_uart = []
    if _BROADCOM_CONTROLLERS & set(_strings(controller / "compatible")):
        first_uart = [tree / path.lstrip("/") for path in _strings(tree / "aliases/serial0")]
    for node in nodes:
        pins = [pin for handle in _cells(node / "pinctrl-0") if handle in groups for pin in _bus_pins(groups[handle])]
        for pin in pins or (_UART_PINS if node in first_uart else ()):
            yield pin, f"the device {node.name}"
        if any(re.match("seeed-?2mic", name) for name in _strings(node / "simple-audio-card,name")):
            yield _RESPEAKER_BUTTON, "the button of the ReSpeaker 2-Mics HAT"


def _enabled_nodes(node: Path) -> Iterator[Path]:
    if _strings(node / "status") in ([], ["okay"], ["ok"]):
        yield node
        for child in sorted(filter(Path.is_dir, node.iterdir())):
            yield from _enabled_nodes(child)


def _bus_pins(group: Path) -> Iterator[int]:
    """Yields the pins of a pin group that have a function other than plain GPIO.

    Plain pins need no search here, because the GPIO device names the driver that holds one.
    """
    for node in _enabled_nodes(group):
        named = [int(name[4:]) for name in _strings(node / "pins") if re.fullmatch(r"gpio\d+", name)]
        pins = _cells(node / "brcm,pins") or named
        functions: list[int | str] = [*_cells(node / "brcm,function"), *_strings(node / "function")]
        for pin, function in zip(pins, functions * len(pins) if len(functions) == 1 else functions, strict=False):
            if function not in _PLAIN_FUNCTIONS:
                yield pin


def _strings(path: Path) -> list[str]:
    """Reads a device tree property that holds strings, each ended by a zero byte."""
    return path.read_text("latin-1").split("\0")[:-1] if path.is_file() else []


def _cells(path: Path) -> list[int]:
    """Reads a device tree property that holds cells, which are big-endian 32-bit numbers."""
    content = path.read_bytes() if path.is_file() else b""
    return list(struct.unpack_from(f">{len(content) // 4}I", content))
