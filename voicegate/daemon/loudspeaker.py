"""This module plays sounds, and keeps looking for a loudspeaker that is absent.

When it is run as a program with a device's name, it exits with 0 if that device can be played on.
"""

import contextlib
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

import numpy as np
import soxr

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.daemon.devices import find_device, sound_card_nodes, sound_library, working_rate
from voicegate.errors import Fault
from voicegate.system.clock import steady_time

# These times were chosen, not measured.
_FIRST_SEARCH_AFTER: Seconds = 2.0
_LONGEST_SEARCH_INTERVAL: Seconds = 120.0
"""Each search starts a process, so a door that has no loudspeaker ends up searching only this often."""
_LATEST_START: Seconds = 1.5
"""A sound that has waited longer than this is dropped, since it would no longer fit what is happening."""
_WRITE_LENGTH: Seconds = 0.1
"""A sound is written in pieces of this length, so that a newer one can cut it short."""

log = logging.getLogger(__name__)


class _Output:
    """This is an output device that works. It is open only while it plays, so that `doctor` can try it too."""

    def __init__(self, name: str) -> None:
        self._device = find_device(name, "output")
        self._channels = min(self._device["max_output_channels"], 2)
        self._rate = working_rate(self._device, "output", self._channels)
        # A jack with nothing plugged in may be listed and yet fail to open, so a moment of silence is played.
        self.play(np.zeros(SAMPLE_RATE // 100, np.float32), lambda: True)

    def play(self, samples: Samples, is_wanted: Callable[[], bool]) -> None:
        frames = np.repeat(soxr.resample(samples, SAMPLE_RATE, self._rate)[:, None], self._channels, axis=1)
        step, sounddevice = int(_WRITE_LENGTH * self._rate), sound_library()
        try:
            with sounddevice.OutputStream(
                self._rate, 0, self._device["index"], self._channels, "float32", 2 * _WRITE_LENGTH
            ) as stream:
                for start in range(0, len(frames), step):
                    if is_wanted():
                        stream.write(frames[start : start + step])
        except sounddevice.PortAudioError as error:
            raise Fault("loudspeaker_absent", f"{error.args[0]}; check [loudspeaker] device.") from error


class Loudspeaker:
    """The loudspeaker plays and searches on its own thread, so that a stuck sound device cannot hold up the gate."""

    is_remote = False

    def __init__(self, name: str) -> None:
        self._name = name
        self._output: _Output | None = None
        self._queue: SimpleQueue[tuple[Samples, Seconds]] = SimpleQueue()
        self.has_appeared = False
        """Whether a search has found the device. Call `attach` once PortAudio has listed the devices again."""
        self.attach()
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def is_present(self) -> bool:
        return self._output is not None

    def attach(self) -> None:
        """Starts to use the device, if PortAudio lists it and it plays."""
        try:
            self._output = _Output(self._name)
        except Fault as fault:
            log.info("Codes are not spoken until a loudspeaker is found. %s", fault)
        self.has_appeared = False

    def play(self, samples: Samples) -> None:
        """Starts a sound and returns at once. It cuts short whatever is playing."""
        self._queue.put((samples, steady_time()))

    def _work(self) -> None:
        while True:
            self._play_while_present()
            self._search_while_absent()

    def _play_while_present(self) -> None:
        while self._output:
            samples, asked = self._queue.get()
            try:
                if steady_time() < asked + _LATEST_START:
                    self._output.play(samples, self._queue.empty)
            except Fault as fault:
                log.warning("The loudspeaker failed, and is looked for again. %s", fault)
                self._output = None

    def _search_while_absent(self) -> None:
        """Searches less and less often, but at once when a sound card is plugged in, and soon after a sound was due."""
        seen, interval, due = sound_card_nodes(), _FIRST_SEARCH_AFTER, steady_time() + _FIRST_SEARCH_AFTER
        while not self._output:
            with contextlib.suppress(Empty):
                wanted = self._queue.get(timeout=1)
                if self._output:
                    self._queue.put(wanted)
                    return
                due = min(due, steady_time() + 5 * _FIRST_SEARCH_AFTER)
            if not (self._output or self.has_appeared) and (steady_time() >= due or sound_card_nodes() != seen):
                seen, interval = sound_card_nodes(), min(1.5 * interval, _LONGEST_SEARCH_INTERVAL)
                self.has_appeared = self._is_found_by_subprocess()
                due = steady_time() + interval

    def _is_found_by_subprocess(self) -> bool:
        """Asks a new process, because this one cannot list the devices again without closing the microphone."""
        try:
            return not subprocess.run(
                [sys.executable, "-Pm", __name__, self._name], capture_output=True, timeout=20
            ).returncode
        except (OSError, subprocess.TimeoutExpired):
            return False


if __name__ == "__main__":
    _Output(sys.argv[1])
