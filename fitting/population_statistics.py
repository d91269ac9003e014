"""Fits each front end's space.npz, for `calibrate`, on `background/` through several channels."""

from pathlib import Path

import numpy as np

from voicegate.recognition.voice.codebook import unit

STEADYING = Path(__file__).with_name("steadying.npz")
"""From `fit_neural`."""
_SHRINK_SHARED = 0.5


def _usual(vectors):
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    whitening = axes / np.sqrt(len(variances) * (variances + 0.3 * variances.mean()))
    return {"usual": vectors.mean(axis=0), "whitening": whitening}


def _rounded(space):
    return {name: array.astype(np.float16).astype(np.float32) for name, array in space.items()}


def neural_space(voices):
    """`voices` maps each channel to unit vectors. Directions in which many of them lie say little about any one."""
    with np.load(STEADYING) as arrays:
        mean, steadying = (arrays[name].astype(np.float32) for name in ("mean", "projection"))
    everyone = np.concatenate(list(voices.values()))
    placed = unit((everyone - mean) @ steadying)
    variances, axes = np.linalg.eigh(np.eye(len(mean)) + _SHRINK_SHARED * len(mean) * np.cov(placed.T))
    projection = steadying @ axes / np.sqrt(variances)
    return _rounded(_usual(voices[""]) | {"mean": everyone.mean(axis=0), "projection": projection})


def mfcc_space(voices):
    return _rounded(_usual(voices[""]))


FITS = {"neural": neural_space, "mfcc": mfcc_space}


def save(frontend, space):
    path = {"neural": neural.SPACE, "mfcc": mfcc.SPACE}[frontend]
    np.savez(path, **{name: array.astype(np.float16) for name, array in space.items()})
