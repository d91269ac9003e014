"""This module decodes recordings of any format, rate, depth and channel count to 16 kHz mono, through FFmpeg."""

import contextlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from voicegate.audio.damage import Decoder
from voicegate.audio.files import File
from voicegate.audio.resample import MOST_CHANNELS, RATES, Resampler
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.errors import AudioError

_LEAST_SOUND: Seconds = 0.5
"""A file with an unknown ending must give this much sound to count as a recording. It was chosen, not measured."""

# FFmpeg's readers for the formats that hold their own sound. Playlists and manifests (HLS, DASH, concat, SDP) name
# other files and addresses, and the DASH reader fetches those in spite of the protocol whitelist.
_FORMATS = (
    "aac ac3 act aiff amr amrnb amrwb ape asf au avi avr caf codec2 dhav dsf dss dts dtshd dv eac3 flac flv gsm iff "
    "ilbc ircam loas matroska mlp mmf mov mp3 mpc mpc8 mpeg mpegts mxf nistsphere nut ogg oma pvf qcp rm shn sox tak "
    "truehd tta voc w64 wav wtv wv"
)
_OPEN_NOTHING_ELSE = {"format_whitelist": ",".join(_FORMATS.split()), "protocol_whitelist": "none"}
# Before version 19, PyAV fails on a tag that is not UTF-8 unless it is given this argument, which 19 no longer takes.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


class _UnknownCodec(AudioError):
    """A file has a sound track, but FFmpeg has no decoder for it."""


def name_of(file: File) -> str:
    name = file if isinstance(file, Path) else getattr(file, "name", None)
    return str(name) if isinstance(name, str | Path) else "The recording"


def _best_track(container: av.container.InputContainer, file: File) -> av.AudioStream:
    """Passes over tracks that FFmpeg has no decoder for, such as the spatial one beside an iPhone memo's AAC."""
    if not container.streams.audio:
        raise AudioError(f"{name_of(file)} is not audio, and has no sound track; give a recording.")
    for track in (container.streams.best("audio"), *container.streams.audio):
        if isinstance(track, av.AudioStream) and track.codec_context is not None:
            return track
    raise _UnknownCodec(f"{name_of(file)} holds sound in a codec that cannot be decoded; save it again as WAV or M4A.")


@contextlib.contextmanager
def _open_sound_track(file: File) -> Iterator[av.AudioStream]:
    try:
        with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as raw:
            if raw.seekable():
                raw.seek(0)
            with av.open(_UnnamedFile(raw), "r", container_options=dict(_OPEN_NOTHING_ELSE), **_ANY_TAGS) as container:
                yield _best_track(container, file)
    except av.FFmpegError as error:
        raise _damaged(file) from error
    except OSError as error:
        cause = error.strerror or "it is not open for reading"
        raise AudioError(f"Cannot read {name_of(file)}: {cause}; check the path and its permissions.") from error


class _UnnamedFile:
    """This wrapper hides a file's name from FFmpeg, so that only the content decides what format it is read as."""

    def __init__(self, raw: IO[bytes]) -> None:
        self.read, self.tell, self.seekable, self._seek = raw.read, raw.tell, raw.seekable, raw.seek

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):
            # A false length in a header leads here. PyAV would print the exception, so the failure is returned instead.
            return -1


def _damaged(file: File) -> AudioError:
    if isinstance(file, Path) and file.is_fifo():
        return AudioError(f"{file} is not audio that can be read from a pipe; give the file itself, or pipe WAV.")
    return AudioError(f"{name_of(file)} is damaged or not audio; save it again as WAV, FLAC, M4A, MP3, OGG or WebM.")


def _decoded_frames(sound: av.AudioStream, file: File) -> Iterator[av.AudioFrame]:
    assert isinstance(sound.container, av.container.InputContainer)
    decoder = Decoder(sound)
    yield from decoder.frames(sound.container.demux(sound))
    if not decoder.kept and (decoder.bad_packets or sound.frames):
        raise _damaged(file)
    if decoder.lost_too_much:
        raise AudioError(
            f"{name_of(file)} is damaged: about {decoder.lost:.0f} s of it cannot be decoded; "
            "copy it again from where it was made, or record it again."
        )


def _to_mono_samples(frames: Iterable[av.AudioFrame], rate: int, channels: int, file: File) -> Iterator[Samples]:
    if rate not in RATES:
        raise AudioError(f"{name_of(file)} is sampled at {rate} Hz; record at 8 to 384 kHz.")
    if channels > MOST_CHANNELS:
        raise AudioError(f"{name_of(file)} has {channels} channels; save it with {MOST_CHANNELS} at most.")
    as_floats, resampler = av.AudioResampler("flt", frame_size=rate), Resampler(rate)
    for frame in itertools.chain(frames, [None]):
        for second in as_floats.resample(frame):
            samples = np.asarray(second.to_ndarray(), np.float32).reshape(-1, channels)
            # The comparison is negated so that NaN fails it too.
            if not np.abs(samples).max() < 1e3:
                raise AudioError(f"{name_of(file)} holds samples that are not valid numbers; export it again.")
            yield resampler.convert(samples)
    yield resampler.finish()


def _sample_format(frame: av.AudioFrame) -> tuple[int, int, str, str]:
    return frame.rate, frame.layout.nb_channels, frame.layout.name, frame.format.name


def stream_file(file: File, longest: Seconds | None = None) -> Iterator[Samples]:
    """Yields a file's samples, about a second at a time, and raises `AudioError` once they pass `longest`.

    The length is counted while decoding, since a header may give none or a wrong one.
    """
    count = 0
    with _open_sound_track(file) as sound:
        # Files that were joined end to end may change their rate, channels or sample format part way.
        runs = itertools.groupby(_decoded_frames(sound, file), _sample_format)
        for (rate, channels, *_), frames in runs:
            for samples in _to_mono_samples(frames, rate, channels, file):
                # Half a second more is allowed, because codecs pad the end of a recording.
                if longest and (count := count + len(samples)) > (longest + 0.5) * SAMPLE_RATE:
                    raise AudioError(f"{name_of(file)} is longer than {longest / 60:.0f} minutes; cut it shorter.")
                yield samples
    # Callers can rely on getting at least one chunk, even from a file with no samples.
    yield np.zeros(0, np.float32)


def starts_with_sound(path: Path) -> bool:
    """A file that cannot be opened, or whose sound cannot be decoded, counts too."""
    try:
        with _open_sound_track(path) as sound:
            # FFmpeg takes some other files for MP3 or AMR, such as text in UTF-16, but gets little out of them.
            seconds = itertools.accumulate(frame.samples / max(frame.rate, 1) for frame in _decoded_frames(sound, path))
            return any(heard >= _LEAST_SOUND for heard in seconds)
    except _UnknownCodec:
        return True
    except AudioError:
        return not os.access(path, os.R_OK)


def sample_rate(file: File) -> int:
    with _open_sound_track(file) as sound:
        return sound.codec_context.sample_rate
