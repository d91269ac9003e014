"""The units and array types that the audio path shares."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000

Seconds: TypeAlias = float
Decibels: TypeAlias = float
Samples: TypeAlias = NDArray[np.float32]
"""Mono audio at SAMPLE_RATE, in [-1, 1]."""
Vectors: TypeAlias = NDArray[np.float32]
"""One feature vector or codeword to a row."""
