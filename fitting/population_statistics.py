"""Fits each bundle's population.npz, for `calibrate`, on the `background` speakers through several channels."""

from pathlib import Path

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.recognition.voice.codebook import unit

CHANNEL_PROJECTION = Path(__file__).with_name("channel_projection.npz")
"""The first stage of CAM++'s projection, which `fitting.campplus_projection` writes."""
_SHRINK_SHARED = 0.5
"""How strongly the directions that many voices share are shrunk. It was set by hand."""

Arrays = dict[str, Vectors]


def _usual_voices(vectors: Vectors) -> Arrays:
    """The mean and the whitening by which `atypicality` is measured."""
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    whitening = axes / np.sqrt(len(variances) * (variances + 0.3 * variances.mean()))
    return {"usual": vectors.mean(axis=0), "whitening": whitening}


def _as_saved(arrays: Arrays) -> Arrays:
    """The calibration must be fitted to the arrays as they will be read back."""
    return {name: array.astype(np.float16).astype(np.float32) for name, array in arrays.items()}


def campplus_population(voices: Arrays) -> Arrays:
    """`voices` maps each channel to unit vectors. Directions in which many of them lie say little about any one."""
    with np.load(CHANNEL_PROJECTION) as arrays:
        mean, first_stage = (arrays[name].astype(np.float32) for name in ("mean", "projection"))
    everyone = np.concatenate(list(voices.values()))
    projected = unit((everyone - mean) @ first_stage)
    variances, axes = np.linalg.eigh(np.eye(len(mean)) + _SHRINK_SHARED * len(mean) * np.cov(projected.T))
    projection = first_stage @ axes / np.sqrt(variances)
    return _as_saved(_usual_voices(voices[""]) | {"mean": everyone.mean(axis=0), "projection": projection})


def mfcc_population(voices: Arrays) -> Arrays:
    return _as_saved(_usual_voices(voices[""]))


FITS = {"campplus": campplus_population, "mfcc": mfcc_population}
