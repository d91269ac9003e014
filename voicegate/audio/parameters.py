"""This module loads the parameters that the scripts in `fitting/` fit on public speech. NOTICE credits the sources."""

from functools import cache
from pathlib import Path

import numpy as np

from voicegate.audio.units import Vectors


@cache
def load_parameters(path: Path) -> dict[str, Vectors]:
    """Returns the arrays of an .npz file by name. All callers share one copy, so they must not change it."""
    with np.load(path, allow_pickle=False) as arrays:
        return {key: arrays[key].astype(np.float32) for key in arrays.files}
