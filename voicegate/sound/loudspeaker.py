"""Says the code and plays tones. The prompts are synthetic speech."""

import logging
import queue
import threading
from pathlib import Path

import numpy as np
import soxr

from voicegate.audio.files import duration, read_file
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.errors import Fault
from voicegate.sound.devices import find_device, sound_library
from voicegate.system.clock import steady_time

_PROMPTS = Path(__file__).with_name("prompts")
_ECHO: Seconds = 0.3

log = logging.getLogger(__name__)


def _tones(*hertz: float) -> Samples:
    time = np.arange(int(0.12 * SAMPLE_RATE)) / SAMPLE_RATE
    notes = [0.25 * np.sin(2 * np.pi * pitch * time) * np.hanning(len(time)) ** 0.5 for pitch in hertz]
    return np.concatenate(notes).astype(np.float32)


class Loudspeaker:
    """Plays on its own thread, so a stuck sound device cannot hold up the gate."""

    def __init__(self, name: str) -> None:
        self._device = find_device(name, "output")
        try:
            self._write(
                np.zeros(SAMPLE_RATE // 100, np.float32)
            )  # a socket with nothing in it may be listed, yet not open
        except sound_library().PortAudioError as error:
            raise Fault("loudspeaker_absent", f"{error.args[0]}; check [loudspeaker] device.") from error
        self._clips = {path.stem: read_file(path) for path in _PROMPTS.glob("*.ogg")}
        self._queue: queue.SimpleQueue[tuple[Samples, Seconds]] = queue.SimpleQueue()
        self._playing_until: Seconds = 0.0
        self._echo_until: Seconds = 0.0
        self._asked = self._done = 0
        threading.Thread(target=self._work, daemon=True).start()

    def is_audible(self, when: Seconds) -> bool:
        """Whether audio captured at that `steady_time` may hold the gate's own voice."""
        return when < self._echo_until or (self._done < self._asked and when < self._playing_until + 2)

    def say_code(self, code: str) -> Seconds:
        """Returns how long it will be until the gate listens again."""
        pause = np.zeros(int(0.08 * SAMPLE_RATE), np.float32)
        words = [part for word in ("say", *code) for part in (self._clips[word], pause)]
        return self._play(np.concatenate([*words, _tones(880)]))

    def sound_verdict(self, accepted: bool) -> None:
        self._play(_tones(660, 990) if accepted else _tones(330, 220))

    def _play(self, samples: Samples) -> Seconds:
        now = steady_time()
        self._playing_until = max(self._playing_until, now) + duration(samples)
        self._asked += 1
        self._queue.put((samples, self._playing_until - duration(samples)))
        return self._playing_until + _ECHO - now

    def _write(self, samples: Samples) -> None:
        rate, channels = self._device["default_samplerate"], min(self._device["max_output_channels"], 2)
        with sound_library().OutputStream(rate, 0, self._device["index"], channels, "float32") as stream:
            stream.write(np.repeat(soxr.resample(samples, SAMPLE_RATE, rate)[:, None], channels, axis=1))

    def _work(self) -> None:
        while True:
            samples, due = self._queue.get()
            try:
                if steady_time() < due + 1.5:
                    self._write(samples)
                    self._echo_until = steady_time() + _ECHO
            except sound_library().PortAudioError as error:
                log.warning("The loudspeaker failed (%s); check [loudspeaker] device.", error.args[0])
            self._done += 1
