"""This module captures from a sound card, and notices when it is lost, freezes or delivers old audio."""

import queue
import threading
from typing import Any, Self

import numpy as np

from voicegate.audio.resample import Resampler
from voicegate.audio.units import Seconds
from voicegate.audio.voice_activity import BLOCK_SECONDS
from voicegate.daemon.devices import Device, find_device, list_devices_again, sound_library, working_rate
from voicegate.daemon.sources import OLDEST_AUDIO, Capture, Chunk, Gap, Source
from voicegate.errors import Fault
from voicegate.system.clock import steady_time
from voicegate.system.settings import AudioSettings

# The next four limits were chosen, not measured. They have been tried only with a virtual microphone.
FROZEN_AFTER: Seconds = 2.0
"""A stream that gives no audio for this long is frozen. PortAudio itself goes on calling it active."""
_FIRST_AUDIO_WITHIN: Seconds = 5.0
"""A device that has just been opened gets this long to wake up."""
_MOST_QUEUED_BLOCKS = 50
"""This bounds the memory that a stalled gate uses. The 5 s that it holds are more than `OLDEST_AUDIO`."""
_MOST_MIXED_CHANNELS = 8
"""With more channels than this, most are probably unused inputs, so only the first is taken by default."""
_SOUND_SERVER_CHANNELS = 32
"""A sound server or an ALSA plug-in offers this many channels or more, and mixes down by itself."""


def _channels_to_open(device: Device, chosen: int | None) -> int:
    """Opens all of a real card's channels, but of a sound server's only as many as are needed."""
    offered: int = device["max_input_channels"]
    if chosen and chosen > offered:
        message = f"The microphone {device['name']!r} has no channel {chosen}, only {offered}; change [audio] channel."
        raise Fault("microphone_absent", message)
    return offered if offered < _SOUND_SERVER_CHANNELS else chosen or 1


class Microphone(Source):
    """A microphone is the `Source` for a sound card. It captures at the device's own rate, and resamples."""

    def __init__(self, settings: AudioSettings) -> None:
        self._settings = settings
        self._interrupted = False
        self._open()

    def _open(self) -> None:
        settings, sounddevice = self._settings, sound_library()
        device = find_device(settings.device, "input")
        self.name = device["name"]
        self.channels = _channels_to_open(device, settings.channel)
        self.rate = working_rate(device, "input", self.channels)
        channel = settings.channel or (1 if self.channels > _MOST_MIXED_CHANNELS else None)
        self._used_channels = slice(channel - 1, channel) if channel else slice(None)
        self._resampler = Resampler(self.rate)
        self._queue: queue.SimpleQueue[tuple[bytes, Seconds, Seconds, bool]] = queue.SimpleQueue()
        self._last_arrival: Seconds | None = None
        self._distrust_until: Seconds = 0.0
        try:
            self._stream = sounddevice.RawInputStream(
                self.rate,
                round(self.rate * BLOCK_SECONDS),
                device["index"],
                self.channels,
                "float32",
                latency=BLOCK_SECONDS,
                callback=self._enqueue,
            )
            self._stream.start()
        except sounddevice.PortAudioError as error:
            message = f"Cannot open the microphone {self.name!r} ({error.args[0]}); run `voicegate doctor`."
            raise Fault("microphone_absent", message) from error
        self._frozen_at = steady_time() + _FIRST_AUDIO_WITHIN

    def rescan(self) -> None:
        """Lets `find_device` see what was plugged in since the start. That ends every stream, so none may be in use."""
        self._stream.close()
        list_devices_again()
        self._open()
        self._interrupted = True

    def _enqueue(self, data: Any, _count: int, times: Any, status: Any) -> None:
        """Runs on PortAudio's thread, so it only queues. An exception here would end the stream in silence."""
        if self._queue.qsize() < _MOST_QUEUED_BLOCKS:
            waited = times.currentTime - times.inputBufferAdcTime if times.inputBufferAdcTime else 0.0
            self._queue.put((bytes(data), steady_time(), waited, status.input_overflow))

    def read(self) -> Chunk | Gap | None:
        """Returns the next block, a `Gap` if audio was lost or is too old, or None if nothing has come yet."""
        if self._interrupted:
            self._interrupted = False
            return Gap("the sound devices were listed again")
        asked = steady_time()
        try:
            data, arrival, waited, overflowed = self._queue.get(timeout=0.25)
        except queue.Empty:
            self._check_alive(asked)
            return None
        now = steady_time()
        self._frozen_at = now + FROZEN_AFTER
        if self._last_arrival and arrival - self._last_arrival > OLDEST_AUDIO:
            # After a stall the backlog arrives in a burst with no overflow flag, so the next second is dropped.
            self._distrust_until = arrival + 1
        self._last_arrival = arrival
        captured = arrival - max(waited, 0)
        if now - captured > OLDEST_AUDIO or arrival < self._distrust_until:
            return Gap("a backlog of old audio was dropped")
        if overflowed:
            return Gap("the sound card overflowed")
        frames = np.frombuffer(data, np.float32).reshape(-1, self.channels)
        return Capture.of(frames, self._resampler, self._used_channels, captured)

    def _check_alive(self, asked: Seconds) -> None:
        if not self._stream.active:
            raise Fault("microphone_lost", f"The microphone {self.name!r} was lost; check its cable and sound server.")
        now = steady_time()
        # A wait this long means that this process was paused, which says nothing about the microphone.
        if now - asked > 1:
            self._frozen_at = now + FROZEN_AFTER
        if now > self._frozen_at:
            message = (
                f"The microphone {self.name!r} is frozen: no audio arrives; replug it or restart its sound server."
            )
            raise Fault("microphone_frozen", message)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Closing hangs if the sound server is frozen, so it is done on a thread that can be abandoned.
        closing = threading.Thread(target=self._stream.close, daemon=True)
        closing.start()
        closing.join(0.5)
