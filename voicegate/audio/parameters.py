"""Parameters fitted on public speech by the scripts in `fitting/`. NOTICE credits the sources."""

from functools import cache
from pathlib import Path

import numpy as np

from voicegate.audio.units import Vectors


@cache
def load_parameters(path: Path) -> dict[str, Vectors]:
    with np.load(path, allow_pickle=False) as arrays:
        return {key: arrays[key].astype(np.float32) for key in arrays.files}
