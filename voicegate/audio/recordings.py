"""Takes audio as callers have it: paths, or arrays of any usual type, layout and rate."""

import os
from collections.abc import Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.files import LONGEST, RATES, stream_file
from voicegate.audio.resample import Resampler
from voicegate.audio.units import Samples
from voicegate.errors import AudioError

MOST_CHANNELS = 32

Recording: TypeAlias = str | os.PathLike[str] | NDArray[Any]
Recordings: TypeAlias = Recording | Sequence[Recording]


def each_of(audio: Recordings) -> list[Recording]:
    return [audio] if isinstance(audio, str | os.PathLike | np.ndarray) else list(audio)


def checked_rate(rate: float | None) -> int:
    if not isinstance(rate, Real):
        raise AudioError("An array does not say its sample rate; give it as a number, as in rate=48000.")
    if not RATES.start <= rate < RATES.stop:
        raise AudioError(f"A sample rate of {rate} Hz cannot be used; record at 8 to 384 kHz.")
    return round(rate)


def as_frames(array: NDArray[Any]) -> NDArray[np.float32]:
    """A copy in [-1, 1], with a column for each channel. The caller may reuse its buffer."""
    if not isinstance(array, np.ndarray) or array.ndim not in (1, 2):
        raise AudioError("Audio is a path, or a numpy array of samples or of frames by channels; give one of these.")
    if array.dtype.kind != "f" and array.dtype.name not in ("int16", "int32"):
        raise AudioError(f"Samples of type {array.dtype} have no usual scale; give float32, float64 or int16.")
    frames = array[:, None] if array.ndim == 1 else array.T if array.shape[1] > MOST_CHANNELS else array
    if frames.size and frames.shape[1] > MOST_CHANNELS:
        raise AudioError(f"An array of shape {array.shape} has over {MOST_CHANNELS} channels; give frames by channels.")
    if array.dtype.kind == "f" and not np.abs(frames).max(initial=0) < 16:
        raise AudioError("The samples are not valid numbers between -1 and 1; scale them, or give them as int16.")
    scale = 1 if array.dtype.kind == "f" else 1 / (np.iinfo(array.dtype).max + 1)
    return np.multiply(frames, scale, dtype=np.float32, order="C") if frames.size else np.zeros((0, 1), np.float32)


def stream(recording: Recording, rate: float | None = None) -> Iterator[Samples]:
    """One recording, at 16 kHz mono. A file knows its own rate."""
    if isinstance(recording, str | os.PathLike):
        yield from stream_file(Path(recording), LONGEST)
        return
    frames, rate = as_frames(recording), checked_rate(rate)
    if len(frames) > LONGEST * rate:
        raise AudioError(f"The audio is longer than {LONGEST / 60:.0f} minutes; cut it shorter, or use a session.")
    resampler = Resampler(rate)
    for start in range(0, len(frames), rate):
        yield resampler.convert(frames[start : start + rate])
    yield resampler.finish()
