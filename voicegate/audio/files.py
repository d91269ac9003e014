"""Reads recordings of any format, rate, depth and channel count as 16 kHz mono."""

import contextlib
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TypeAlias

import av
import numpy as np

from voicegate.audio.resample import MOST_CHANNELS, Resampler
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.errors import AudioError

_ENDINGS = "3gp aac aif aifc aiff amr au caf flac m4a mka mkv mov mp3 mp4 oga ogg opus w64 wav weba webm wma wv"
SUFFIXES = frozenset(f".{ending}" for ending in _ENDINGS.split())
"""What counts as a recording in a folder. A file that is named outright may be called anything."""
LONGEST: Seconds = 600
RATES = range(8_000, 384_001)

File: TypeAlias = Path | IO[bytes]

_NOTHING_ELSE = {"protocol_whitelist": "none"}  # an open file alone does not stop a playlist from naming others
_MOST_BAD_PACKETS = 2  # the one in which a recorder was cut off, or a stray tag


def _name(file: File) -> str:
    name = file if isinstance(file, Path) else getattr(file, "name", None)
    return str(name) if isinstance(name, str | Path) else "The recording"


@contextlib.contextmanager
def _sound_in(file: File) -> Iterator[av.AudioStream]:
    try:
        with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as raw:
            if raw.seekable():
                raw.seek(0)
            with av.open(_Bytes(raw), "r", container_options=_NOTHING_ELSE, metadata_errors="ignore") as container:
                if not isinstance(sound := container.streams.best("audio"), av.AudioStream):
                    raise AudioError(f"{_name(file)} is not audio, and has no sound track; give a recording.")
                yield sound
    except av.FFmpegError as error:
        raise _damaged(file) from error
    except OSError as error:
        cause = error.strerror or "it is not open for reading"
        raise AudioError(f"Cannot read {_name(file)}: {cause}; check the path and its permissions.") from error


class _Bytes:
    """Hides the file's name, so that only its content says what it is."""

    def __init__(self, raw: IO[bytes]) -> None:
        self.read, self.tell, self.seekable, self._seek = raw.read, raw.tell, raw.seekable, raw.seek

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):  # a false length in a header; PyAV would print the exception
            return -1


def _damaged(file: File) -> AudioError:
    if isinstance(file, Path) and file.is_fifo():
        return AudioError(f"{file} is not audio that can be read from a pipe; give the file itself, or pipe WAV.")
    return AudioError(f"{_name(file)} is damaged or not audio; save it again as WAV, FLAC, M4A, MP3, OGG or WebM.")


def _decoded(sound: av.AudioStream, file: File) -> Iterator[av.AudioFrame]:
    assert isinstance(sound.container, av.container.InputContainer)
    good = bad = 0
    for packet in sound.container.demux(sound):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if (bad := bad + 1) > _MOST_BAD_PACKETS:
                raise
            continue
        good += len(frames)
        yield from frames
    if not good and (bad or sound.frames):
        raise _damaged(file)


def _converted(frames: Iterable[av.AudioFrame], rate: int, channels: int, file: File) -> Iterator[Samples]:
    if rate not in RATES:
        raise AudioError(f"{_name(file)} is sampled at {rate} Hz; record at 8 to 384 kHz.")
    if channels > MOST_CHANNELS:
        raise AudioError(f"{_name(file)} has {channels} channels; save it with {MOST_CHANNELS} at most.")
    as_floats, resampler = av.AudioResampler("flt", frame_size=rate), Resampler(rate)
    for frame in itertools.chain(frames, [None]):
        for second in as_floats.resample(frame):
            samples = np.asarray(second.to_ndarray(), np.float32).reshape(-1, channels)
            if not np.abs(samples).max() < 1e3:
                raise AudioError(f"{_name(file)} holds samples that are not valid numbers; export it again.")
            yield resampler.convert(samples)
    yield resampler.finish()


def stream_file(file: File, longest: Seconds | None = None) -> Iterator[Samples]:
    """About a second at a time. The length is counted, since a header may give none or a wrong one."""
    count = 0
    with _sound_in(file) as sound:
        # Files that were joined end to end may change their form part way.
        forms = itertools.groupby(_decoded(sound, file), lambda it: (it.rate, it.layout.nb_channels, it.format.name))
        for (rate, channels, _), frames in forms:
            for samples in _converted(frames, rate, channels, file):
                if longest and (count := count + len(samples)) > (longest + 0.5) * SAMPLE_RATE:  # codecs pad the end
                    raise AudioError(f"{_name(file)} is longer than {longest / 60:.0f} minutes; cut it shorter.")
                yield samples
    yield np.zeros(0, np.float32)


def read_file(file: File) -> Samples:
    return np.concatenate(list(stream_file(file, LONGEST)))


def sample_rate(file: File) -> int:
    with _sound_in(file) as sound:
        return sound.rate


def low_rate_note(file: File) -> str | None:
    """What a low sample rate took from a voice cannot be put back, so it is named as a cause."""
    can_reread = file.is_file() if isinstance(file, Path) else file.seekable()
    if can_reread and (rate := sample_rate(file)) < SAMPLE_RATE:
        return f"Note: {_name(file)} is sampled at only {rate} Hz, which matches poorly; record at 16 kHz or more."
    return None


def duration(samples: Samples) -> Seconds:
    return len(samples) / SAMPLE_RATE
