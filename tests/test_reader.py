"""These tests give `voicegate reader` the kernel's input events through a pipe. The emulated install has a device."""

import os
import struct
import threading
import time

import pytest
from evdev import InputEvent, ecodes
from evdev.eventio import EventIO

from tests.parts import assert_refused, eventually
from voicegate.consumers.reader.device import follow
from voicegate.consumers.reader.keys import KeyJoiner
from voicegate.system.config_file import load_settings

DROPPED = "the kernel's buffer overflows"


def typed(keys, gap, start=0.0):
    """Yields what a USB keyboard reports for each key: a frame for the press and one for the release."""
    for number, key in enumerate(keys):
        second, micro = divmod(round(1e6 * (start + number * gap)), 10**6)
        if key == DROPPED:
            yield second, micro, ecodes.EV_SYN, ecodes.SYN_DROPPED, 0
            continue
        for value in (1, 0):
            yield second, micro, ecodes.EV_MSC, ecodes.MSC_SCAN, 0x70027
            yield second, micro, ecodes.EV_KEY, ecodes.ecodes[f"KEY_{key}"], value
            yield second, micro, ecodes.EV_SYN, ecodes.SYN_REPORT, 0


@pytest.mark.parametrize(
    ("bursts", "numbers"),
    [
        ([([*"0004211337", "ENTER"], 0.016, 0)], ["0004211337"]),
        ([([*"04", "LEFTSHIFT", "A", *"2B3", "TAB", "ENTER"], 0.008, 0)], ["04A2B3"]),
        ([("4211337", 0.016, 0), ("4211338", 0.016, 1)], ["4211337", "4211338"]),  # This reader sends no Enter.
        ([(["KP1", "KP9", "BACKSPACE", "KP2", "KP3", "KP4", "KPENTER"], 0.7, 0)], ["1234"]),
        ([(["KP1", "KP2", "KP3", "KP4"], 0.7, 0)], []),
        ([(["KP9", "KPASTERISK", "KP1", "KPENTER"], 0.7, 0)], ["1"]),
        ([(["KP9"], 0, 0), ([*"4211337", "ENTER"], 0.016, 6)], ["4211337"]),
        ([([*"42", DROPPED, *"1337", "ENTER", "5", "ENTER"], 0.016, 0)], ["5"]),
        ([(["7"] * 1000 + ["ENTER"], 0.001, 0)], ["7" * 33]),
    ],
)
def test_keys_become_numbers(bursts, numbers):
    joiner = KeyJoiner()
    found = [joiner.take(InputEvent(*event)) for burst in bursts for event in typed(*burst)]
    assert list(filter(None, [*found, joiner.wait_until(100)])) == numbers


class PipedDevice(EventIO):
    """evdev reads this as it does a device. Once its pipe is closed, it fails as an unplugged one does."""

    def __init__(self):
        self.fd, self.other_end = os.pipe()

    def type(self, keys, age=0):
        events = typed(keys, 0.001, time.time() - age)
        os.write(self.other_end, b"".join(struct.pack("llHHi", *event) for event in events))

    def read(self):
        if not (events := list(super().read())):
            raise OSError(19, "No such device")
        return events


def test_a_number_reaches_the_gate_which_knows_whether_the_reader_is_there(door, gate, caplog):
    gate.allow("ada", badges="0004211337")
    gate.allow("ben", badges="555")
    _, events = door.set(reader={"device": "/dev/input/by-id/usb-reader-event-kbd"}).gate()
    events.next("status", reader="absent")
    device = PipedDevice()
    caplog.set_level("INFO")
    (reading := threading.Thread(target=follow, args=[device, load_settings(door.config)], daemon=True)).start()
    events.next("status", reader="present")
    device.type([*"555", "ENTER"], age=10)
    device.type([*"0004211337", "ENTER"])
    eventually(lambda: events.next("status")["claim"] == "ada")
    os.close(device.other_end)
    reading.join(5)
    events.next("status", reader="absent")
    assert caplog.messages == ["A badge was taken."]


def test_a_bad_device_gets_one_line(site):
    assert_refused(site.run("reader"), "[reader] device")
    for device, cause in [
        (site.folder / "absent", "plug it in"),
        (site.config, "not a keyboard"),
        (site.folder, "not a keyboard"),
    ]:
        assert_refused(site.set(reader={"device": str(device)}).run("reader"), cause)
    assert site.ok("reader", "--list")
