"""These tests drive the relay on mock GPIO chips. scripts/try_install drives it through a real kernel's GPIO device."""

import errno
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import gpiod
import pytest
from gpiod.line import Bias, Direction, Value
from hypothesis import given
from hypothesis import strategies as st

from tests.fake_gate import FakeGate
from tests.parts import PROJECT, eventually
from voicegate.consumers import lock
from voicegate.consumers.relay.boot import boot_problem, with_idle_level
from voicegate.consumers.relay.pin import find_pin, hold
from voicegate.consumers.relay.safety import UnsafePin, require_safe_pin
from voicegate.consumers.relay.wiring import EXAMPLE_PIN, PolarityUnknown, Wiring
from voicegate.errors import VoicegateError
from voicegate.system.config_file import load_settings
from voicegate.system.settings import LockSettings, Settings
from voicegate.tools.doctor.lock import examine_lock
from voicegate.tools.installer import install


class FakeBoard:
    """This stands in for `gpiod.Chip`. `levels` lists what the relay has seen; a released pin follows its pull."""

    def __init__(self):
        self.labels = {"gpiochip0": "gpio-brcmstb", "gpiochip4": "pinctrl-rp1"}
        self.levels, self.holder, self.settings, self.refuses = [], None, gpiod.LineSettings(), False

    def open(self, device):
        if self.refuses:
            raise PermissionError
        self._label = self.labels[os.path.basename(device)]  # noqa: PTH119
        return self

    def get_info(self):
        return SimpleNamespace(label=self._label, num_lines=54)

    def get_line_info(self, _pin):
        return SimpleNamespace(used=bool(self.holder), consumer=self.holder, active_low=self.settings.active_low)

    def request_lines(self, config, consumer):
        if self.holder:
            raise OSError(errno.EBUSY, "busy")
        ((pin, self.settings),) = config.items()
        self.holder, self.requested = consumer, (self._label, pin)
        line = FakeLine(self)
        if self.settings.direction == Direction.OUTPUT:
            line.set_value(pin, self.settings.output_value)
        return line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def closings(self, active_high):
        """Returns whether the relay was closed after each change of level."""
        return [level == ("high" if active_high else "low") for level in self.levels]


class FakeLine:
    """This stands in for `gpiod.LineRequest`."""

    def __init__(self, board):
        self._board = board

    def set_value(self, _pin, value):
        self._board.levels.append("high" if (value == Value.ACTIVE) != self._board.settings.active_low else "low")

    def release(self, *_):
        self._board.holder = None
        self._board.levels.append({Bias.PULL_UP: "high", Bias.DISABLED: "open"}.get(self._board.settings.bias, "low"))

    def __enter__(self):
        return self

    __exit__ = release


@pytest.fixture
def board(tmp_path, monkeypatch):
    board = FakeBoard()
    for name in board.labels:
        (tmp_path / name).touch()
    monkeypatch.setattr("voicegate.consumers.relay.pin.DEVICES", tmp_path)
    monkeypatch.setattr("voicegate.consumers.relay.safety.ROOT", tmp_path)
    monkeypatch.setattr(gpiod, "Chip", board.open)
    monkeypatch.setattr("voicegate.tools.doctor.lock._WARNING_SECONDS", 0)
    return board


@pytest.mark.parametrize("active_high", [True, False])
def test_the_relay_closes_only_for_an_accept_or_a_test_and_opens_if_stopped_in_mid_pulse(
    site, board, monkeypatch, active_high
):
    def visit():
        gate.await_subscriber()
        gate.decide(live=False)
        gate.decide()

    def pulse(seconds):
        pulses.append(seconds)
        if len(pulses) == 1:
            signal.raise_signal(lock.TEST_SIGNAL)
            threading.Timer(0.01, lambda: gate.decide(decision="reject", speaker=None)).start()
        else:
            raise KeyboardInterrupt

    pulses, handler = [], signal.getsignal(lock.TEST_SIGNAL)
    monkeypatch.setattr("voicegate.consumers.relay.pin.time", SimpleNamespace(sleep=pulse))
    with FakeGate(site) as gate, pytest.raises(KeyboardInterrupt):
        threading.Thread(target=visit).start()
        lock.run_lock(load_settings(site.set(lock={"pin": 22, "active_high": active_high}).config))
    signal.signal(lock.TEST_SIGNAL, handler)
    assert (pulses, board.requested) == ([3, 3], ("pinctrl-rp1", 22))
    assert board.closings(active_high) == [False, True, False, True, False, False, False]


@pytest.mark.parametrize("active_high", [True, False])
def test_release_needs_no_config_after_a_kill(board, tmp_path, monkeypatch, active_high):
    settings = LockSettings(pin=22, active_high=active_high)
    lock.release_relay(lambda: Settings(lock=settings))
    (folder := tmp_path / "voicegate-lock").mkdir()
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(folder))
    with lock.open_actuator(settings):
        pass
    lock.release_relay(lambda: pytest.fail("the config was read"))
    assert board.closings(active_high) == [False] * 9


def test_without_a_polarity_the_pin_is_neither_driven_nor_pulled(board):
    with pytest.raises(PolarityUnknown), lock.open_actuator(LockSettings(pin=22)):
        pass
    with pytest.raises(PolarityUnknown):
        lock.release_relay(lambda: Settings(lock=LockSettings(pin=22)))
    assert board.levels == ["open", "open"]


def test_a_lock_that_refuses_its_settings_still_leaves_the_relay_open(board):
    with (
        pytest.raises(VoicegateError, match="exactly one"),
        lock.open_actuator(LockSettings(22, None, False, command=["true"])),
    ):
        pass
    assert set(board.levels) == {"high"}


def test_the_chip_is_found_by_its_label_whatever_its_number(board):
    assert find_pin(None, 22).device.name == "gpiochip4"
    board.labels = {"gpiochip0": "pinctrl-bcm2711", "gpiochip4": "expander"}
    assert (find_pin(None, 22).device.name, find_pin("expander", 3).device.name) == ("gpiochip0", "gpiochip4")
    board.labels["gpiochip0"] = "300b000.pinctrl"
    for chip, pin, remedy in [
        (None, 22, "'300b000.pinctrl', 'expander'"),
        ("x", 1, "'x'"),
        ("expander", 54, "0 to 53"),
    ]:
        with pytest.raises(VoicegateError, match=remedy):
            find_pin(chip, pin)


def test_doctor_looks_at_the_pin_and_pulses_it_only_when_asked(board, tmp_path, monkeypatch):
    def findings(pulse=False):
        return {found.title: f"{found.mark} {found.text}" for found in examine_lock(settings, pulse)}

    settings, wiring = LockSettings(pin=22, active_high=False, pulse_seconds=0.05), Wiring(None, 22, False)
    assert findings()["relay"].startswith("note No lock holds pin 22 of pinctrl-rp1, active low")
    assert board.levels == []
    assert findings(pulse=True)["pulse"].startswith("ok")
    assert board.closings(False) == [False, True, False, False, False]
    with hold(wiring):
        assert findings()["relay"].endswith("held by the lock")
    with hold(Wiring(None, 22, True)):
        assert "FAIL The running lock has the other polarity" in findings()["relay"]

    monkeypatch.setattr("voicegate.tools.doctor.lock.boot_file", lambda: tmp_path / "config.txt")
    for written, mark in [(wiring, "ok"), (Wiring(None, 22, True), "FAIL"), (Wiring(None, 4, False), "FAIL")]:
        (tmp_path / "config.txt").write_bytes(with_idle_level(b"", written))
        assert findings()["relay boot"].startswith(mark)

    board.holder = "spi0"
    assert "FAIL Pin 22 of pinctrl-rp1 is held by spi0" in findings(pulse=True)["relay"]
    with pytest.raises(VoicegateError, match="spi0 holds it"), hold(wiring):
        pass
    board.refuses = True
    assert "gpio group" in findings()["relay"]


WIRINGS = st.builds(Wiring, st.none(), st.integers(0, 27), st.booleans())


@given(st.binary(), st.lists(WIRINGS | st.none()), WIRINGS, st.sampled_from([b"\n", b"\r\n"]))
def test_the_boot_file_keeps_the_owners_lines_and_drives_only_the_pin_in_use(tmp_path_factory, own, earlier, last, end):
    text = own.replace(b"\n", end) + end
    for wiring in earlier:
        text = with_idle_level(text, wiring).replace(b"# voicegate: end\n", b"# voicegate: end" + end)
    text = with_idle_level(text, last)
    assert text.startswith(own.replace(b"\n", end))
    assert with_idle_level(text, last) == text
    assert (text.count(b"=op,"), text.count(b"[all]")) == (1, 1)
    (file := tmp_path_factory.getbasetemp() / "config.txt").write_bytes(text.replace(b"\n", end))
    assert boot_problem(last, file) is None


STOPPING = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
HARMLESS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH, signal.SIGPIPE, signal.SIGXFSZ}
"""Linux or Python ignores these signals."""


def lock_in_mid_pulse(site, gate, seconds):
    """Returns a real lock process, and a function that gives its relay's present level."""

    def level():
        return (site.folder / "levels").read_text().split()[-1]

    (site.folder / "levels").write_text("INACTIVE\n")
    site.set(lock={"pin": 22, "active_high": True, "pulse_seconds": seconds})
    process = site.spawn(sys.executable, "-m", "tests.on_a_board", site.folder, "--config", site.config, "lock")
    gate.await_subscriber()
    gate.decide()
    eventually(lambda: level() == "ACTIVE")
    return process, level


def test_every_signal_that_ends_the_lock_in_mid_pulse_opens_the_relay(site):
    with FakeGate(site) as gate:
        for number in sorted(set(signal.Signals) - STOPPING - HARMLESS - {lock.TEST_SIGNAL}):
            process, level = lock_in_mid_pulse(site, gate, 30)
            os.killpg(process.pid, number)
            assert process.finished() in (0, -number)  # This also waits for the guard, which shares the output.
            assert level() == "INACTIVE", number.name


@pytest.mark.parametrize("number", sorted(STOPPING))
def test_a_stopped_lock_ends_its_pulse_and_works_on_afterwards(site, number):
    with FakeGate(site) as gate:
        process, level = lock_in_mid_pulse(site, gate, 1)
        os.killpg(process.pid, number)
        eventually(lambda: level() == "INACTIVE", 10)
        assert "(stopped)" in Path(f"/proc/{process.pid}/status").read_text()
        process.resume()
        process.expect("Unlocked")
        assert (level(), Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()) == ("INACTIVE", "")


def test_without_a_guard_there_is_no_pulse(board, monkeypatch):
    monkeypatch.setattr(os, "fork", Mock(side_effect=BlockingIOError))
    with pytest.raises(BlockingIOError), hold(Wiring(None, 22, True)) as pulse:
        pulse(1)
    assert set(board.levels) == {"low"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGTSTP])
def test_a_lock_command_finishes_its_own_pulse(site, number):
    script = f"cd {site.folder}; echo closed >relay; sleep 0.6; echo open >relay"
    (relay := site.folder / "relay").touch()
    site.set(lock={"command": ["sh", "-c", script]})
    with FakeGate(site) as gate:
        process = site.spawn(sys.executable, "-m", "tests.on_a_board", site.folder, "--config", site.config, "lock")
        gate.await_subscriber()
        gate.decide()
        eventually(lambda: relay.read_text() == "closed\n")
        os.killpg(process.pid, number)
        eventually(lambda: relay.read_text() == "open\n", 10)
        assert number == signal.SIGTSTP or process.finished() in (0, -number)


def test_a_lock_command_that_fails_or_hangs_is_reported(monkeypatch):
    monkeypatch.setattr(lock, "COMMAND_TIMEOUT", 0.5)
    for command, error in [(["false"], subprocess.CalledProcessError), (["sleep", "60"], subprocess.TimeoutExpired)]:
        with pytest.raises(error), lock.open_actuator(LockSettings(command=command)) as actuator:
            actuator(SimpleNamespace(speaker="ada", gate="front"))


def test_doctors_remedy_for_the_wrong_polarity_suits_how_the_lock_runs(board, tmp_path, monkeypatch):
    def remedy():
        return list(examine_lock(LockSettings(pin=22, active_high=True, pulse_seconds=0.05), pulse=True))[-1].text

    monkeypatch.setattr("voicegate.tools.doctor.lock._UNIT", tmp_path / "voicegate-lock.service")
    monkeypatch.setattr("voicegate.tools.doctor.lock._is_open_to_gpio_group", lambda _: True)
    assert "set [lock] active_high = false and run `voicegate lock --release`" in remedy()
    lock.release_relay(lambda: Settings(lock=LockSettings(pin=22, active_high=False)))
    assert board.levels[-1] == "high"
    (tmp_path / "voicegate-lock.service").touch()
    assert "run `sudo voicegate service install --active-low`" in remedy()


def write_tree(folder, node):
    """Writes a device tree as the kernel shows it: a folder for each node, and a file for each property."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in node.items():
        if isinstance(value, dict):
            write_tree(folder / name, value)
        else:
            cells = (f"{each}\0".encode() if isinstance(each, str) else each.to_bytes(4) for each in value)
            (folder / name).write_bytes(b"".join(cells))


PI_4 = {
    "aliases": {"serial0": ["/soc/serial@7e215040"]},
    "soc": {
        "gpio@7e200000": {
            "compatible": ["brcm,bcm2711-gpio"],
            "pinctrl-0": [6],
            "i2c1": {"phandle": [1], "brcm,pins": [2, 3], "brcm,function": [4]},
            "spi0_pins": {"phandle": [2], "brcm,pins": [9, 10, 11], "brcm,function": [4]},
            "i2s": {"phandle": [3], "brcm,pins": [18, 19, 20, 21], "brcm,function": [4]},
            "uart1_pins": {"phandle": [4], "brcm,pins": [], "brcm,function": []},
            "bt_pins": {"phandle": [5], "brcm,pins": ["-"], "brcm,function": [0]},
            "own_pins": {"phandle": [6], "brcm,pins": [22, 12], "brcm,function": [1, 4]},
        },
        "i2c@7e804000": {"status": ["okay"], "pinctrl-0": [1]},
        "spi@7e204000": {"pinctrl-0": [2]},
        "i2s@7e203000": {"status": ["disabled"], "pinctrl-0": [3]},
        "serial@7e215040": {"status": ["okay"], "pinctrl-0": [4, 5]},
        "sound": {"simple-audio-card,name": ["seeed-2mic-voicecard"]},
    },
}
PI_5 = {
    "aliases": {"serial0": ["/soc/serial@7d001000"]},
    "soc": {
        "pinctrl@7d504100": {"uarta": {"phandle": [1], "function": ["uart0"], "pins": ["gpio24"]}},
        "serial@7d50c000": {"pinctrl-0": [1]},
        "serial@7d001000": {"status": ["okay"]},
    },
    "rp1": {
        "gpio@d0000": {
            "compatible": ["raspberrypi,rp1-gpio"],
            "uart2": {"phandle": [2], **{f"pin{n}": {"function": ["uart2"], "pins": [f"gpio{n}"]} for n in (4, 5)}},
            "i2s0": {"phandle": [3], "function": ["i2s0"], "pins": ["gpio18", "gpio19", "gpio20", "gpio21"]},
            "plain": {"phandle": [4], "function": ["gpio"], "pins": ["gpio22"]},
        },
        "serial@38000": {"status": ["okay"], "pinctrl-0": [2]},
        "i2s@a0000": {"status": ["okay"], "pinctrl-0": [3, 4]},
    },
}


def refused(root, active_high=False, chip=None):
    """Returns the GPIO numbers below 60 that are refused for a relay."""
    pins = set()
    for pin in range(60):
        try:
            require_safe_pin(Wiring(chip, pin, active_high), root)
        except UnsafePin:
            pins.add(pin)
    return pins


NEVER_SAFE = {0, 1, *range(28, 60)}


def test_a_pi_refuses_pins_off_the_header_and_those_with_a_fixed_pull_up(tmp_path):
    assert (refused(tmp_path), refused(tmp_path, True)) == (NEVER_SAFE, NEVER_SAFE | {2, 3})
    assert (refused(tmp_path, True, "pinctrl-rp1"), refused(tmp_path, True, "expander")) == (NEVER_SAFE | {2, 3}, set())


@pytest.mark.parametrize(
    ("tree", "owned"), [(PI_4, {2, 3, 9, 10, 11, 12, 14, 15, 17}), (PI_5, {4, 5, 18, 19, 20, 21})], ids=["4", "5"]
)
def test_a_pin_of_an_enabled_device_is_refused(tmp_path, tree, owned):
    write_tree(tmp_path / "sys/firmware/devicetree/base", tree)
    assert refused(tmp_path) - NEVER_SAFE == owned


@pytest.mark.parametrize(
    ("text", "owned"),
    [
        ("#dtparam=i2c_arm=on\ndtparam=audio=on\ndtparam=i2c_arm_baudrate=1\nenable_uart=0", set()),
        ("dtparam=i2c_arm=on,i2s\r\nenable_uart=1 # console\r\n", {2, 3, 14, 15, 18, 19, 20, 21}),
        ("[cm4]\ndtparam=i2s=on\n[all]\ndtparam=spi=on", {7, 8, 9, 10, 11}),
        ("dtparam=spi=on\ndtoverlay=spi0-0cs", {10, 11}),
        ("dtparam=i2c=on\ndtparam=spi=on\ndtparam=i2c_arm=off\n[pi5]\ndtparam=spi=off", set()),
    ],
)
def test_a_pin_that_a_bus_takes_at_the_next_boot_is_refused(tmp_path, text, owned):
    (tmp_path / "boot").mkdir()
    (tmp_path / "boot/config.txt").write_text(text)
    assert refused(tmp_path) - NEVER_SAFE == owned


@pytest.mark.parametrize(("pin", "words"), [(37, "header pin 37 is GPIO 26"), (14, "serial@7e215040"), (10, "spi@")])
def test_the_lock_and_doctor_refuse_a_pin_without_touching_it(board, tmp_path, pin, words):
    write_tree(tmp_path / "sys/firmware/devicetree/base", PI_4)
    settings = LockSettings(pin=pin, active_high=True)
    with pytest.raises(UnsafePin, match=words), lock.open_actuator(settings):
        pass
    with pytest.raises(UnsafePin, match=words):
        lock.release_relay(lambda: Settings(lock=settings))
    with pytest.raises(PolarityUnknown):
        lock.release_relay(lambda: Settings(lock=LockSettings(pin=pin)))
    (finding,) = examine_lock(settings, pulse=True)
    assert (finding.mark, words in finding.text, board.levels) == ("FAIL", True, [])


@pytest.mark.parametrize("pin", [3, 14])
def test_a_relay_that_is_already_on_an_unsafe_pin_is_held_open_and_never_pulsed(board, tmp_path, caplog, pin):
    """Both pins are high when they are left alone, which would close an active-high relay."""
    (tmp_path / "boot").mkdir()
    (tmp_path / "boot/config.txt").write_bytes(with_idle_level(b"enable_uart=1", Wiring(None, 14, True)))
    with lock.open_actuator(LockSettings(pin=pin, active_high=True)) as actuator:
        lock._handle_accept(Mock(speaker="ada", why_not_unlock=lambda require_live: None), actuator, True)
        assert (board.holder, board.levels) == ("voicegate-lock", ["low"])
    assert f"Could not unlock for ada: GPIO {pin} " in caplog.text


def test_the_installer_refuses_a_pin_that_a_driver_holds(board, tmp_path):
    live, wiring = SimpleNamespace(root=tmp_path, is_live=True), Wiring(None, 22, True)
    with hold(wiring):
        install._require_suitable_pin(live, wiring)
    board.holder = "onewire@16"
    with pytest.raises(VoicegateError, match="held by onewire@16"):
        install._require_suitable_pin(live, wiring)


@pytest.mark.parametrize(
    ("pin", "active_high", "words"), [(22, False, "reboot"), (4, True, "pulled up"), (22, True, "")]
)
def test_doctor_notes_wiring_that_may_close_at_boot(board, pin, active_high, words):
    notes = [
        found.text
        for found in examine_lock(LockSettings(pin, None, active_high), False)
        if found.title == "relay wires"
    ]
    assert [words in note for note in notes] == [True] * bool(words)


def test_the_example_pin_is_the_same_everywhere():
    text = "".join((PROJECT / name).read_text() for name in ("config.toml", "docs/install.md", "docs/relay.md"))
    assert set(re.findall(r"(?:--relay-pin|# pin =) (\d+)", text)) == {str(EXAMPLE_PIN)} == {"22"}
