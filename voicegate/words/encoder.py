"""Turns audio into the frames that both the decoder and the aligner read."""

from pathlib import Path

import numpy as np

from voicegate.audio.units import Samples, Vectors
from voicegate.models.onnx import open_session

HOP = 384
"""Samples from one frame to the next."""
OFFSET = 256
"""Frame i is centred on the HOP samples that start at OFFSET + i * HOP."""
WORKING_RMS = 0.05


class Encoder:
    def __init__(self, path: Path) -> None:
        self._session = open_session(path)

    def encode(self, samples: Samples) -> Vectors:
        rms = max(float(np.sqrt(np.mean(np.square(samples)))), 1e-9)
        levelled = (samples * (WORKING_RMS / rms)).astype(np.float32)
        frames: Vectors = self._session.run(None, {"input_values": levelled[None]})[0][0]
        return frames
