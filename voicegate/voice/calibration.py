"""Turns a front end's raw similarity into a score of s, which one stranger in 10**s reaches against one member."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voicegate.audio.units import Vectors

FITTED = Path(__file__).with_name("calibration.json")


@dataclass(frozen=True)
class Calibration:
    """Two straight lines that meet where the measured strangers run out. `scripts/calibrate.py` fits them."""

    knee_raw: float
    knee_score: float
    raw_per_decade: float
    raw_per_decade_beyond: float

    @classmethod
    def shipped(cls, frontend: str) -> "Calibration":
        return cls(**json.loads(FITTED.read_text())[frontend])

    def scores(self, raw: Vectors) -> Vectors:
        excess = raw - self.knee_raw
        return np.asarray(
            self.knee_score + np.minimum(excess / self.raw_per_decade, excess / self.raw_per_decade_beyond)
        )
