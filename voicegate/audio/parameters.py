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


def network_log_odds(path: Path, inputs: Vectors) -> Vectors:
    """Runs the fitted classifier in that file, which has one hidden layer, on each row of inputs."""
    net = load_parameters(path)
    hidden = np.maximum(inputs @ net["hidden"] + net["hidden_bias"], 0)
    return np.asarray(hidden @ net["output"] + net["output_bias"])
