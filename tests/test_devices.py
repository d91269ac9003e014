"""These tests check device names, rates and channels, with a stand-in for sounddevice that imitates common devices."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from voicegate.daemon.devices import find_device, working_rate
from voicegate.daemon.microphone import Microphone
from voicegate.daemon.shared_microphone import MicrophoneServer
from voicegate.errors import Fault
from voicegate.system.settings import AudioSettings
from voicegate.tools.doctor.findings import Notice
from voicegate.tools.doctor.sound import channels


class PortAudioError(Exception):
    pass


class FakeSounddevice:
    """This takes the place of the sounddevice module. `deliver` feeds the stream that was opened last."""

    PortAudioError = PortAudioError

    def __init__(self):
        self.devices = []

    def add(self, name, inputs=1, default=48_000, capture=(48_000,), play=(48_000,)):
        sizes = {"max_input_channels": inputs, "max_output_channels": 2, "default_samplerate": float(default)}
        self.devices.append({"name": name, "index": len(self.devices), "capture": capture, "play": play} | sizes)
        return self.devices[-1]

    def query_devices(self):
        return self.devices

    def check_input_settings(self, index, _channels, _dtype, samplerate, direction="capture"):
        if samplerate not in self.devices[index][direction]:
            raise PortAudioError("Invalid sample rate", -9997)

    def check_output_settings(self, *arguments, samplerate):
        self.check_input_settings(*arguments, samplerate, "play")

    def RawInputStream(self, rate, _block, index, channels, dtype, latency, callback):
        self.check_input_settings(index, channels, dtype, rate)
        calm = SimpleNamespace(inputBufferAdcTime=0, input_overflow=False)
        self.deliver = lambda frames: callback(frames[:, :channels].astype(dtype).tobytes(), len(frames), calm, calm)
        return SimpleNamespace(start=lambda: None, close=lambda: None)


@pytest.fixture
def cards(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", cards := FakeSounddevice())
    return cards


def test_each_direction_gets_a_rate_that_works(cards):
    headset = cards.add("Headset", capture=(8000, 16_000))
    assert (Microphone(AudioSettings("headset")).rate, working_rate(headset, "output", 2)) == (16_000, 48_000)
    assert working_rate(cards.add("a", default=8000, capture=(8000, 32_000)), "input", 1) == 32_000
    assert working_rate(cards.add("b", capture=(8000,)), "input", 1) == 8000
    with pytest.raises(Fault, match=r"loudspeaker 'c' \(Invalid sample rate\)"):
        working_rate(cards.add("c", play=()), "output", 2)


def test_a_name_still_matches_when_its_card_has_another_number(cards):
    for name in ("USB Audio: - (hw:2,0)", "USB Audio: - (hw:2,1)", "Array: - (hw:1,0)", "Array: - (hw:10,0)"):
        cards.add(name)
    names = ["USB Audio: - (hw:1,0)", "usb audio: - (hw:12,1)", "Array: - (hw:10,0)", "hw:1,0"]
    assert [find_device(name, "input")["index"] for name in names] == [0, 1, 3, 2]
    for name, cause in {"Array: - (hw:3,0)": "More than one", "hw:3,1": "No micro", "Gone: - (hw:2,0)": "No"}.items():
        with pytest.raises(Fault, match=cause):
            find_device(name, "input")


@pytest.mark.parametrize(
    ("inputs", "channel", "loudness"), [(6, 2, 0.2), (6, None, 0.35), (16, 12, 1.2), (16, None, 0.1)]
)
def test_only_the_chosen_channel_is_heard_and_doctor_gets_the_level_of_each(cards, inputs, channel, loudness):
    cards.add("Array: - (hw:1,0)", inputs, 16_000, (16_000,))
    microphone, server, gains = (
        Microphone(AudioSettings("array", channel)),
        MicrophoneServer(),
        0.1 * np.arange(1, inputs + 1),
    )
    cards.deliver(np.resize([1, -1], 1600)[:, None] * gains)
    capture = microphone.read()
    assert capture.samples.std() == pytest.approx(loudness, 0.01)
    server.handle({"op": "borrow"})
    server.push(capture)
    powers = server.handle({"op": "borrow"})["powers"]
    assert channels([powers], 2).startswith("1: -20 dBFS, 2: -14 dBFS, 3: -10 dBFS")


def test_a_channel_that_is_missing_or_should_be_chosen_is_named(cards):
    cards.add("Stereo", 2)
    with pytest.raises(Fault, match="no channel 3, only 2"):
        Microphone(AudioSettings("stereo", 3))
    assert channels([[0.01, 0.02]], None).endswith("mixed")
    for powers in ([0.01, 0], [0.01] * 6):
        with pytest.raises(Notice, match=r"set \[audio\] channel"):
            channels([powers], None)
