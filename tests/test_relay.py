"""The relay, on chips that stand in for the kernel's. scripts/try_install has it on the kernel's own GPIO device."""

import errno
import os
import signal
import threading
from types import SimpleNamespace

import gpiod
import pytest
from gpiod.line import Bias, Direction, Value
from hypothesis import given
from hypothesis import strategies as st

from tests.fake_gate import FakeGate
from voicegate.checkup.lock import examine_lock
from voicegate.config.file import load_settings
from voicegate.config.settings import Lock, Settings
from voicegate.consumers import lock
from voicegate.consumers.relay.boot import boot_problem, with_idle_level
from voicegate.consumers.relay.pin import find_pin, hold
from voicegate.consumers.relay.wiring import PolarityUnknown, Wiring
from voicegate.errors import VoicegateError


class Board:
    """Chips by device name. `levels` is what a relay would see on the header; a pin that is let go follows its pull."""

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
        line = Line(self)
        if self.settings.direction == Direction.OUTPUT:
            line.set_value(pin, self.settings.output_value)
        return line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def closings(self, active_high):
        """Whether the relay was closed, after each change."""
        return [level == ("high" if active_high else "low") for level in self.levels]


class Line:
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
    board = Board()
    for name in board.labels:
        (tmp_path / name).touch()
    monkeypatch.setattr("voicegate.consumers.relay.pin.DEVICES", tmp_path)
    monkeypatch.setattr(gpiod, "Chip", board.open)
    monkeypatch.setattr("voicegate.checkup.lock._WARNING_SECONDS", 0)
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
        lock.run_lock(load_settings(site.set(lock={"pin": 17, "active_high": active_high}).config))
    signal.signal(lock.TEST_SIGNAL, handler)
    assert (pulses, board.requested) == ([3, 3], ("pinctrl-rp1", 17))
    assert board.closings(active_high) == [False, True, False, True, False, False]


@pytest.mark.parametrize("active_high", [True, False])
def test_release_needs_no_config_after_a_kill(board, tmp_path, monkeypatch, active_high):
    settings = Lock(pin=17, active_high=active_high)
    lock.release_relay(lambda: Settings(lock=settings))
    (folder := tmp_path / "voicegate-lock").mkdir()
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(folder))
    with lock.open_actuator(settings):
        pass
    lock.release_relay(lambda: pytest.fail("the config was read"))
    assert board.closings(active_high) == [False] * 9


def test_without_a_polarity_the_pin_is_neither_driven_nor_pulled(board):
    with pytest.raises(PolarityUnknown), lock.open_actuator(Lock(pin=17)):
        pass
    with pytest.raises(PolarityUnknown):
        lock.release_relay(lambda: Settings(lock=Lock(pin=17)))
    assert board.levels == ["open", "open"]


def test_a_lock_that_refuses_its_settings_still_leaves_the_relay_open(board):
    with (
        pytest.raises(VoicegateError, match="exactly one"),
        lock.open_actuator(Lock(17, None, False, command=["true"])),
    ):
        pass
    assert set(board.levels) == {"high"}


def test_the_chip_is_found_by_its_label_whatever_its_number(board):
    assert find_pin(None, 17).device.name == "gpiochip4"
    board.labels = {"gpiochip0": "pinctrl-bcm2711", "gpiochip4": "expander"}
    assert (find_pin(None, 17).device.name, find_pin("expander", 3).device.name) == ("gpiochip0", "gpiochip4")
    board.labels["gpiochip0"] = "300b000.pinctrl"
    for chip, pin, remedy in [
        (None, 17, "'300b000.pinctrl', 'expander'"),
        ("x", 1, "'x'"),
        ("expander", 54, "0 to 53"),
    ]:
        with pytest.raises(VoicegateError, match=remedy):
            find_pin(chip, pin)


def test_doctor_looks_at_the_pin_and_pulses_it_only_when_asked(board, tmp_path, monkeypatch):
    def findings(pulse=False):
        return {found.title: f"{found.mark} {found.text}" for found in examine_lock(settings, pulse)}

    settings, wiring = Lock(pin=17, active_high=False, pulse_seconds=0.05), Wiring(None, 17, False)
    assert findings()["relay"].startswith("note No lock holds pin 17 of pinctrl-rp1, active low")
    assert board.levels == []
    assert findings(pulse=True)["pulse"].startswith("ok")
    assert board.closings(False) == [False, True, False, False, False]
    with hold(wiring):
        assert findings()["relay"].endswith("held by the lock")
    with hold(Wiring(None, 17, True)):
        assert "FAIL The running lock has the other polarity" in findings()["relay"]

    monkeypatch.setattr("voicegate.checkup.lock.boot_file", lambda: tmp_path / "config.txt")
    for written, mark in [(wiring, "ok"), (Wiring(None, 17, True), "FAIL"), (Wiring(None, 4, False), "FAIL")]:
        (tmp_path / "config.txt").write_bytes(with_idle_level(b"", written))
        assert findings()["relay boot"].startswith(mark)

    board.holder = "spi0"
    assert "FAIL Pin 17 of pinctrl-rp1 is held by spi0" in findings(pulse=True)["relay"]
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
