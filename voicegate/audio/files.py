"""This module reads and writes recordings as files.

`decoding` is imported on first use, because FFmpeg takes 25 MB that a gate which only listens never needs.
"""

import io
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds

_ENDINGS = (
    "3g2 3ga 3gp 3gpp aac aif aifc aiff amr au awb caf flac m4a mka mkv mov mp3 mp4 oga ogg opus qta w64 wav weba "
    "webm wma wv"
)
SUFFIXES = tuple(f".{ending}" for ending in _ENDINGS.split())
"""The endings that recordings usually have. A recording may be called anything."""
LONGEST: Seconds = 600
"""The longest recording that is read whole. The limit was chosen to bound memory: this much takes 38 MB."""

File: TypeAlias = Path | IO[bytes]


def stream_file(file: File, longest: Seconds | None = None) -> Iterator[Samples]:
    """Yields a file's samples as 16 kHz mono, and raises `AudioError` once they pass `longest`."""
    from voicegate.audio import decoding

    return decoding.stream_file(file, longest)


def read_file(file: File) -> Samples:
    """Returns all of a file's samples, or raises `AudioError` with the cause and the remedy."""
    return np.concatenate(list(stream_file(file, LONGEST)))


def is_recording(path: Path) -> bool:
    """Says whether a file that was found in a folder is to be read as a recording.

    Any file that starts with sound is one. So is a file that has a recording's ending or cannot be opened, so that
    reading it reports what is wrong, and a broken recording is not passed over as if it were a photo.
    """
    if path.is_dir():
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    # Opening a named pipe would wait for ever.
    if not path.is_file():
        return False
    from voicegate.audio import decoding

    return decoding.starts_with_sound(path)


def low_rate_note(file: File) -> str | None:
    """Returns a note for the user if the file's sample rate is too low to match well, and otherwise None.

    Resampling cannot restore the high frequencies that such a recording lacks.
    """
    from voicegate.audio import decoding

    can_reread = file.is_file() if isinstance(file, Path) else file.seekable()
    if can_reread and (rate := decoding.sample_rate(file)) < SAMPLE_RATE:
        name = decoding.name_of(file)
        return f"Note: {name} is sampled at only {rate} Hz, which matches poorly; record at 16 kHz or more."
    return None


def wav_bytes(samples: Samples) -> bytes:
    """Returns the samples as a 16-bit WAV file."""
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return content.getvalue()
