"""This module runs the digit network on a stream, behind automatic gain control.

`fitting.digits` makes the network from Moonshine tiny's encoder.
"""

from pathlib import Path

import numpy as np

from voicegate.audio.units import Samples, Vectors
from voicegate.errors import ModelError
from voicegate.recognition.digits.english.states import DELAY, FRAME_SECONDS, HOP
from voicegate.recognition.onnx import open_session

SHIPPED = Path(__file__).with_name("digits.onnx")
_BATCH_FRAMES = 16
"""Unless a result is urgent, frames wait until there are this many. The number was chosen, not measured.

Most of a run's time goes on reading the weights, however few frames it has, so batches save CPU time.
"""

# The three levels below were chosen, not measured. The network was trained on audio that went through them.
_TARGET_RMS = 0.12
"""The loudest recent frame is brought to this level, which leaves 18 dB of headroom."""
_RELEASE = 3.0 * FRAME_SECONDS
"""The decibels by which the tracked peak falls in each frame. It falls slowly, so that pauses are not amplified."""
_LOWEST_PEAK = -70.0
"""The tracked peak never falls below this many decibels, which limits the gain in silence."""
_RAMP = np.arange(1, HOP + 1, dtype=np.float32) / HOP


class GainControl:
    """Automatic gain control brings the loudest recent voice to one level, so that distant voices stay softer."""

    def __init__(self) -> None:
        self._peak = self._last = _LOWEST_PEAK

    def push(self, samples: Samples) -> tuple[Samples, Vectors]:
        """Takes whole frames. Returns them amplified, and the level in decibels that each had before."""
        frames = samples.reshape(-1, HOP)
        levels = 10 * np.log10(frames.var(axis=1) + 1e-12)
        # A level may rise by only 6 dB a frame, so that a click does not turn down the seconds after it.
        held = np.minimum(levels, np.concatenate(([self._last], levels[:-1])) + 6)
        fall = _RELEASE * np.arange(len(frames) + 1)
        peaks = np.maximum(np.maximum.accumulate(np.concatenate(([self._peak], held)) + fall) - fall, _LOWEST_PEAK)
        self._peak, self._last = float(peaks[-1]), float(levels[-1])
        gains = (_TARGET_RMS * 10 ** (-peaks / 20)).astype(np.float32)[:, None]
        ramped = np.minimum(gains[:-1] + (gains[1:] - gains[:-1]) * _RAMP, 2 * gains[1:])
        return np.clip(frames * ramped, -1, 1).ravel(), levels


class DigitNetwork:
    """This is the loaded network. Each stream keeps its own cache of past frames, so streams can share it."""

    def __init__(self, path: Path = SHIPPED) -> None:
        try:
            self._session = open_session(path)
        except ModelError as error:
            raise ModelError(f"The digit recogniser {path} is missing or damaged; install voicegate again.") from error
        self.empty_cache = {feed.name: np.zeros(feed.shape, np.float32) for feed in self._session.get_inputs()[1:]}

    def run(self, samples: Samples, cache: dict[str, Vectors]) -> tuple[Vectors, dict[str, Vectors]]:
        """Returns each frame's log probability of each state, and the cache to pass with the next samples."""
        scores, *after = self._session.run(None, {"samples": samples[None], **cache})
        return scores[0], dict(zip(cache, after, strict=True))


class StateStream:
    """A state stream turns one answer's audio into state probabilities, frame by frame."""

    def __init__(self, network: DigitNetwork) -> None:
        self._network, self._cache = network, network.empty_cache
        self._gain_control = GainControl()
        self._rest: Samples = np.zeros(0, np.float32)
        self._levels: list[float] = []

    def push(self, samples: Samples, urgent: bool = True) -> list[tuple[list[float], float]]:
        """Takes up to a second of audio. Returns each new frame's log probabilities of the states, and its level."""
        samples = np.concatenate((self._rest, samples))
        if len(samples) < HOP * (1 if urgent else _BATCH_FRAMES):
            self._rest = samples
            return []
        whole, self._rest = np.split(samples, [len(samples) // HOP * HOP])
        levelled, levels = self._gain_control.push(whole)
        scores, self._cache = self._network.run(levelled, self._cache)
        self._levels += levels.tolist()
        # The network's output is DELAY frames late, so the levels are held back to match.
        count = max(len(self._levels) - DELAY, 0)
        ready, self._levels = self._levels[:count], self._levels[count:]
        return list(zip(scores[len(scores) - count :].tolist(), ready, strict=True))
