"""This module plays a test tone of two notes, and tells whether a recording holds it."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.daemon.devices import Device, sound_library
from voicegate.errors import VoicegateError

SECONDS: Seconds = 1.2
"""Each note lasts half of this, so that it fills at least one whole window of the analysis."""
_PITCHES = (1000, 1500)
"""These pitches, in Hz, were chosen because small loudspeakers and telephone-band microphones both pass them."""
_WINDOW = SAMPLE_RATE // 4
"""This many samples resolve 4 Hz, which is fine enough to tell a steady note from the harmonics of speech."""
_LEAST_PROMINENCE, _LEAST_RISE = 200, 4
"""A note must stand out by the first ratio of powers, and by the second times more than before it was played.

Both were chosen, not measured in a room. tests/test_doctor.py tries them on noise, speech and a steady whine.
"""


def notes(rate: int) -> Samples:
    """Returns the tone at a sample rate. Each note fades in and out over 20 ms, so that it does not click."""
    time = np.arange(round(rate * SECONDS / len(_PITCHES))) / rate
    fade = np.minimum(1, 50 * np.minimum(time, time[::-1]))
    return np.concatenate([0.25 * fade * np.sin(2 * np.pi * pitch * time) for pitch in _PITCHES]).astype(np.float32)


@contextmanager
def playing(device: Device, rate: int, channels: int) -> Iterator[None]:
    """Plays the tone while the block runs. Afterwards it raises `VoicegateError` if the device failed or is stuck."""
    sounddevice = sound_library()
    result: Future[str | None] = Future()

    def play() -> None:
        try:
            with sounddevice.OutputStream(rate, 0, device["index"], channels, "float32") as stream:
                stream.write(np.repeat(notes(rate)[:, None], channels, axis=1))
            result.set_result(None)
        except sounddevice.PortAudioError as error:
            result.set_result(error.args[0])

    Thread(target=play, daemon=True).start()  # A stuck device must not hold up the other checks, or the exit.
    yield
    try:
        cause = result.result(SECONDS + 5)
    except TimeoutError:
        cause = "it is stuck"
    if cause:
        raise VoicegateError(f"Cannot play on {device['name']!r} ({cause}); check [loudspeaker] device.")


def _prominence(heard: Samples, pitch: int) -> float:
    """Returns the highest ratio, over all windows, of the power at a pitch to that within 300 Hz on either side."""
    windows = np.lib.stride_tricks.sliding_window_view(heard, _WINDOW)[:: _WINDOW // 2]
    power = np.abs(np.fft.rfft(windows * np.hanning(_WINDOW))) ** 2
    distance = np.abs(np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE) - pitch)
    beside = power[:, (distance > 20) & (distance < 300)].mean(axis=1)
    return float(np.max(power[:, distance <= 8].max(axis=1) / (beside + 1e-6)))


def is_heard(during: Samples, before: Samples) -> bool:
    """Whether both notes are in the recording `during`. A steady whine that was there `before` does not count."""
    return all(
        _prominence(during, pitch) > max(_LEAST_PROMINENCE, _LEAST_RISE * _prominence(before, pitch))
        for pitch in _PITCHES
    )
