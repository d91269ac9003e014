"""Plays two notes, and tells whether a recording holds them."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.daemon.devices import Device, sound_library
from voicegate.errors import VoicegateError

SECONDS: Seconds = 1.2
_PITCHES = (1000, 1500)
_WINDOW = SAMPLE_RATE // 4


def notes(rate: int) -> Samples:
    time = np.arange(round(rate * SECONDS / len(_PITCHES))) / rate
    fade = np.minimum(1, 50 * np.minimum(time, time[::-1]))
    return np.concatenate([0.25 * fade * np.sin(2 * np.pi * pitch * time) for pitch in _PITCHES]).astype(np.float32)


@contextmanager
def playing(device: Device, rate: int, channels: int) -> Iterator[None]:
    sounddevice = sound_library()
    trouble: Future[str | None] = Future()

    def play() -> None:
        try:
            with sounddevice.OutputStream(rate, 0, device["index"], channels, "float32") as stream:
                stream.write(np.repeat(notes(rate)[:, None], channels, axis=1))
            trouble.set_result(None)
        except sounddevice.PortAudioError as error:
            trouble.set_result(error.args[0])

    Thread(target=play, daemon=True).start()  # a stuck device must not hold up the other checks
    yield
    try:
        cause = trouble.result(SECONDS + 5)
    except TimeoutError:
        cause = "it is stuck"
    if cause:
        raise VoicegateError(f"Cannot play on {device['name']!r} ({cause}); check [loudspeaker] device.")


def _prominence(heard: Samples, pitch: int) -> float:
    """How far the pitch ever stands above the 300 Hz on either side, as a ratio of powers."""
    windows = np.lib.stride_tricks.sliding_window_view(heard, _WINDOW)[:: _WINDOW // 2]
    power = np.abs(np.fft.rfft(windows * np.hanning(_WINDOW))) ** 2
    distance = np.abs(np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE) - pitch)
    beside = power[:, (distance > 20) & (distance < 300)].mean(axis=1)
    return float(np.max(power[:, distance <= 8].max(axis=1) / (beside + 1e-6)))


def is_in(during: Samples, before: Samples) -> bool:
    """A whine that was there before does not count."""
    return all(_prominence(during, pitch) > max(200, 4 * _prominence(before, pitch)) for pitch in _PITCHES)
