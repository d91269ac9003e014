"""Runs the recogniser's network on a stream. `fitting.digits` makes it from Moonshine tiny's encoder."""

from pathlib import Path

import numpy as np

from voicegate.audio.units import Samples, Vectors
from voicegate.errors import ModelError
from voicegate.recognition.digits.leveller import Leveller
from voicegate.recognition.digits.states import DELAY, HOP
from voicegate.recognition.onnx import open_session

SHIPPED = Path(__file__).with_name("digits.onnx")
_THRIFTY_FRAMES = 16
"""Most of a run's time goes on reading the weights, however few frames it has."""


class DigitNetwork:
    def __init__(self, path: Path = SHIPPED) -> None:
        try:
            self._session = open_session(path)
        except ModelError as error:
            raise ModelError(f"The digit recogniser {path} is missing or damaged; install voicegate again.") from error
        self.fresh_state = {feed.name: np.zeros(feed.shape, np.float32) for feed in self._session.get_inputs()[1:]}

    def run(self, samples: Samples, state: dict[str, Vectors]) -> tuple[Vectors, dict[str, Vectors]]:
        scores, *after = self._session.run(None, {"samples": samples[None], **state})
        return scores[0], dict(zip(state, after, strict=True))


class StateStream:
    """One stream through the network."""

    def __init__(self, network: DigitNetwork) -> None:
        self._network, self._state = network, network.fresh_state
        self._leveller = Leveller()
        self._rest: Samples = np.zeros(0, np.float32)
        self._levels: list[float] = []

    def push(self, samples: Samples, urgent: bool = True) -> list[tuple[list[float], float]]:
        """Takes up to a second. Gives each new frame's log probability of each state, and its level."""
        samples = np.concatenate((self._rest, samples))
        if len(samples) < HOP * (1 if urgent else _THRIFTY_FRAMES):
            self._rest = samples
            return []
        whole, self._rest = np.split(samples, [len(samples) // HOP * HOP])
        levelled, levels = self._leveller.push(whole)
        scores, self._state = self._network.run(levelled, self._state)
        self._levels += levels.tolist()
        count = max(len(self._levels) - DELAY, 0)
        described, self._levels = self._levels[:count], self._levels[count:]
        return list(zip(scores[len(scores) - count :].tolist(), described, strict=True))
