"""Reads recordings of any rate, depth and channel count as 16 kHz mono."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from voicegate.audio.resample import Resampler
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.errors import AudioError

SUFFIXES = frozenset({".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"})
LONGEST: Seconds = 600
RATES = range(8_000, 384_001)


def stream_file(path: Path, longest: Seconds | None = None) -> Iterator[Samples]:
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as sound:
            if sound.samplerate not in RATES:
                raise AudioError(f"{path} is sampled at {sound.samplerate} Hz; record at 8 to 384 kHz.")
            if longest and sound.frames > longest * sound.samplerate:
                raise AudioError(f"{path} is longer than {longest / 60:.0f} minutes; cut it shorter.")
            resampler = Resampler(sound.samplerate)
            while len(frames := sound.read(sound.samplerate, "float32", always_2d=True)):
                if not np.abs(frames).max() < 1e3:
                    raise AudioError(f"{path} holds samples that are not valid numbers; export it again.")
                yield resampler.convert(frames)
            yield resampler.finish()
    except OSError as error:
        raise AudioError(f"Cannot read {path}: {error.strerror}; check the path and its permissions.") from error
    except soundfile.SoundFileError as error:
        raise AudioError(f"{path} is damaged or not audio; save it as WAV, FLAC, OGG or MP3.") from error


def read_file(path: Path) -> Samples:
    return np.concatenate(list(stream_file(path, LONGEST)))


def sample_rate(path: Path) -> int:
    with path.open("rb") as raw:
        return int(soundfile.info(raw).samplerate)


def low_rate_note(path: Path) -> str | None:
    """What a low sample rate took from a voice cannot be put back, so it is named as a cause."""
    if path.is_file() and (rate := sample_rate(path)) < SAMPLE_RATE:
        return f"Note: {path} is sampled at only {rate} Hz, which matches poorly; record at 16 kHz or more."
    return None


def duration(samples: Samples) -> Seconds:
    return len(samples) / SAMPLE_RATE
