"""This module defines the units and array types that all the audio code shares."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
"""The rate of all audio inside the package, in hertz. The speaker and digit networks were trained at it."""

Seconds: TypeAlias = float
Decibels: TypeAlias = float
Samples: TypeAlias = NDArray[np.float32]
"""Mono audio at SAMPLE_RATE, in [-1, 1]."""
Vectors: TypeAlias = NDArray[np.float32]
"""One feature vector or codeword to a row."""


def duration(samples: Samples) -> Seconds:
    return len(samples) / SAMPLE_RATE
