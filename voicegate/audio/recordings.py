"""This module takes audio as callers have it: paths, open files, or arrays of any usual type, layout and rate."""

import io
import os
from collections.abc import Iterable, Iterator
from numbers import Real
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.files import LONGEST, File, stream_file
from voicegate.audio.resample import MOST_CHANNELS, RATES, Resampler
from voicegate.audio.units import Samples
from voicegate.errors import AudioError

Recording: TypeAlias = str | os.PathLike[str] | IO[bytes] | NDArray[Any]
Recordings: TypeAlias = Recording | Iterable[Recording]


def each_of(audio: Recordings) -> list[Recording]:
    """Returns one recording, or several, as a list that is not empty."""
    is_one = isinstance(audio, str | bytes | np.ndarray) or hasattr(audio, "read") or not isinstance(audio, Iterable)
    if not (each := [audio] if is_one else list(cast(Iterable[Recording], audio))):
        raise AudioError("No recording was given; give at least one.")
    return cast(list[Recording], each)


def as_file(recording: Recording) -> File | None:
    """Returns the recording as a path or an open file, or None if it is an array."""
    if isinstance(recording, str | os.PathLike):
        if "\0" in (path := os.fsdecode(recording)):
            raise AudioError("A path cannot hold a null character; check it.")
        return Path(path)
    if isinstance(recording, np.ndarray):
        return None
    if not (hasattr(recording, "read") and hasattr(recording, "seekable")):
        raise AudioError(f"Audio is a path, an open binary file or a numpy array, not {type(recording).__name__}.")
    if isinstance(recording, io.TextIOBase) or recording.closed or not recording.readable():
        raise AudioError("The file is not open for reading bytes; open it with mode 'rb'.")
    return recording


def checked_rate(rate: float | None) -> int:
    """Returns the sample rate that a caller gave for an array, or raises `AudioError` if it cannot be used."""
    if not isinstance(rate, Real):
        raise AudioError("An array does not say its sample rate; give it as a number, as in rate=48000.")
    if not RATES.start <= rate <= RATES[-1]:
        raise AudioError(f"A sample rate of {rate} Hz cannot be used; record at 8 to 384 kHz.")
    return round(rate)


def _by_channel(array: object) -> NDArray[Any]:
    """Returns a view with a column for each channel, whichever way round the array is."""
    if not isinstance(array, np.ndarray) or array.ndim not in (1, 2):
        raise AudioError("Samples are a numpy array, flat or of frames by channels; give one of these.")
    if array.dtype.kind != "f" and array.dtype.name not in ("int16", "int32"):
        raise AudioError(f"Samples of type {array.dtype} have no usual scale; give float32, float64 or int16.")
    if array.ndim == 1 or not array.size:
        return np.asarray(array).reshape(array.size, 1)
    if min(array.shape) > MOST_CHANNELS:
        raise AudioError(f"An array of shape {array.shape} has over {MOST_CHANNELS} channels; give frames by channels.")
    return np.asarray(array.T if array.shape[1] > MOST_CHANNELS else array)


def as_frames(array: NDArray[Any]) -> NDArray[np.float32]:
    """Returns a copy scaled to [-1, 1], with a column for each channel. The caller may then reuse its buffer."""
    frames = _by_channel(array)
    # Processed audio may overshoot 1 a little. Far larger floats are unscaled integers, and NaN fails this test too.
    if frames.dtype.kind == "f" and not np.abs(frames).max(initial=0) < 16:
        raise AudioError("The samples are not valid numbers between -1 and 1; scale them, or give them as int16.")
    scale = 1 if frames.dtype.kind == "f" else 1 / (np.iinfo(frames.dtype).max + 1)
    return np.asarray(np.multiply(frames, scale, dtype=np.float32, order="C"))


def stream(recording: Recording, rate: float | None = None) -> Iterator[Samples]:
    """Returns one recording as chunks of 16 kHz mono. Only an array needs `rate`.

    The recording is read to its end first, so that no time goes into judging one that is then refused.
    """
    # A claim or a second file that was passed in the place of the rate would otherwise be ignored in silence.
    if not isinstance(rate, Real | None):
        raise AudioError(f"{rate!r} is not a sample rate; give a name as claim=, and several files as a list.")
    if (file := as_file(recording)) is not None:
        return iter(list(stream_file(file, LONGEST)))
    frames, rate = _by_channel(recording), checked_rate(rate)
    if len(frames) > LONGEST * rate:
        raise AudioError(f"The audio is longer than {LONGEST / 60:.0f} minutes; cut it shorter, or use a session.")
    resampler = Resampler(rate)
    seconds = [resampler.convert(as_frames(frames[start : start + rate])) for start in range(0, len(frames), rate)]
    return iter([*seconds, resampler.finish()])
