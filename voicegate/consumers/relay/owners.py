"""Finds out whether a bus or a sound card has one of a Raspberry Pi's header pins.

The GPIO device cannot tell. Unless the kernel's pin multiplexer is strict, it shows a pin of the UART, I2C or SPI as
free, and takes it from the bus for whoever asks. So this reads the device tree, for the running system, and
config.txt, for the next boot.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

from voicegate.consumers.relay.boot import boot_file

_TREE = "sys/firmware/devicetree/base"
_BROADCOM_CONTROLLERS = {"brcm,bcm2835-gpio", "brcm,bcm2711-gpio"}
_HEADER_CONTROLLERS = _BROADCOM_CONTROLLERS | {"raspberrypi,rp1-gpio"}
_PLAIN_FUNCTIONS = (0, 1, "gpio", "gpio_in", "gpio_out")
_UART_PINS = (14, 15)
_RESPEAKER_BUTTON = 17

_PINS_OF_SWITCH = {"i2c_arm": (2, 3), "spi": (7, 8, 9, 10, 11), "i2s": (18, 19, 20, 21), "enable_uart": _UART_PINS}
_OTHER_NAMES = {"i2c": "i2c_arm", "i2c1": "i2c_arm", "uart0": "enable_uart"}
_BUS_OF_SWITCH = {"i2c_arm": "I2C", "spi": "SPI", "i2s": "I2S", "enable_uart": "the UART"}


def owner_of(pin: int, root: Path) -> str | None:
    """Returns words for what has the pin on the system under `root`, or None if it is free."""
    claims = [*_claims_in_boot_file(boot_file(root)), *_claims_in_tree(root / _TREE)]
    return next((owner for claimed, owner in claims if claimed == pin), None)


def _claims_in_boot_file(file: Path | None) -> Iterator[tuple[int, str]]:
    """Counts only what is sure to apply. Overlays and filters such as [pi4] show in the tree after the next boot."""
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
                switched_on[_OTHER_NAMES.get(name, name)] = line if is_on else None
    for switch, pins in _PINS_OF_SWITCH.items():
        if switch == "spi" and "dtoverlay=spi0-" in text:
            pins = (10, 11)  # those overlays free or move the other three
        if cause := switched_on.get(switch):
            yield from ((pin, f"{_BUS_OF_SWITCH[switch]} (`{cause}` in {file})") for pin in pins)


def _claims_in_tree(tree: Path) -> Iterator[tuple[int, str]]:
    nodes = list(_enabled_nodes(tree)) if tree.is_dir() else []
    controller = next((node for node in nodes if _HEADER_CONTROLLERS & set(_strings(node / "compatible"))), None)
    if controller is None:
        return
    # A Pi 5 has other pin controllers, whose pins have the same names.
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
    """Leaves out pins that stay plain GPIO. If a driver uses one of those, the GPIO device names it as the holder."""
    for node in _enabled_nodes(group):
        named = [int(name[4:]) for name in _strings(node / "pins") if re.fullmatch(r"gpio\d+", name)]
        pins = _cells(node / "brcm,pins") or named
        functions: list[int | str] = [*_cells(node / "brcm,function"), *_strings(node / "function")]
        for pin, function in zip(pins, functions * len(pins) if len(functions) == 1 else functions, strict=False):
            if function not in _PLAIN_FUNCTIONS:
                yield pin


def _strings(path: Path) -> list[str]:
    return path.read_text("latin-1").split("\0")[:-1] if path.is_file() else []


def _cells(path: Path) -> list[int]:
    content = path.read_bytes() if path.is_file() else b""
    return list(struct.unpack_from(f">{len(content) // 4}I", content))
