"""This module reads recordings of any format, rate, depth and channel count as 16 kHz mono, through FFmpeg."""

import contextlib
import io
import itertools
import os
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import av
import numpy as np

from voicegate.audio.damage import Decoder
from voicegate.audio.resample import MOST_CHANNELS, Resampler
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.errors import AudioError

_ENDINGS = (
    "3g2 3ga 3gp 3gpp aac aif aifc aiff amr au awb caf flac m4a mka mkv mov mp3 mp4 oga ogg opus qta w64 wav weba "
    "webm wma wv"
)
SUFFIXES = tuple(f".{ending}" for ending in _ENDINGS.split())
"""The endings that recordings usually have. A recording may be called anything."""
LONGEST: Seconds = 600
"""The longest recording that is read whole. The limit was chosen to bound memory: this much takes 38 MB."""
RATES = range(8_000, 384_001)
"""The sample rates that are accepted, from the telephone's to the highest that audio interfaces commonly offer."""
_LEAST_SOUND: Seconds = 0.5
"""A file with an unknown ending must give this much sound to count as a recording. It was chosen, not measured."""

File: TypeAlias = Path | IO[bytes]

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


def _name(file: File) -> str:
    name = file if isinstance(file, Path) else getattr(file, "name", None)
    return str(name) if isinstance(name, str | Path) else "The recording"


def _best_track(container: av.container.InputContainer, file: File) -> av.AudioStream:
    """Passes over tracks that FFmpeg has no decoder for, such as the spatial one beside an iPhone memo's AAC."""
    if not container.streams.audio:
        raise AudioError(f"{_name(file)} is not audio, and has no sound track; give a recording.")
    for track in (container.streams.best("audio"), *container.streams.audio):
        if isinstance(track, av.AudioStream) and track.codec_context is not None:
            return track
    raise _UnknownCodec(f"{_name(file)} holds sound in a codec that cannot be decoded; save it again as WAV or M4A.")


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
        raise AudioError(f"Cannot read {_name(file)}: {cause}; check the path and its permissions.") from error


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
    return AudioError(f"{_name(file)} is damaged or not audio; save it again as WAV, FLAC, M4A, MP3, OGG or WebM.")


def _decoded_frames(sound: av.AudioStream, file: File) -> Iterator[av.AudioFrame]:
    assert isinstance(sound.container, av.container.InputContainer)
    decoder = Decoder(sound)
    yield from decoder.frames(sound.container.demux(sound))
    if not decoder.kept and (decoder.bad_packets or sound.frames):
        raise _damaged(file)
    if decoder.lost_too_much:
        raise AudioError(
            f"{_name(file)} is damaged: about {decoder.lost:.0f} s of it cannot be decoded; "
            "copy it again from where it was made, or record it again."
        )


def _to_mono_samples(frames: Iterable[av.AudioFrame], rate: int, channels: int, file: File) -> Iterator[Samples]:
    if rate not in RATES:
        raise AudioError(f"{_name(file)} is sampled at {rate} Hz; record at 8 to 384 kHz.")
    if channels > MOST_CHANNELS:
        raise AudioError(f"{_name(file)} has {channels} channels; save it with {MOST_CHANNELS} at most.")
    as_floats, resampler = av.AudioResampler("flt", frame_size=rate), Resampler(rate)
    for frame in itertools.chain(frames, [None]):
        for second in as_floats.resample(frame):
            samples = np.asarray(second.to_ndarray(), np.float32).reshape(-1, channels)
            # The comparison is negated so that NaN fails it too.
            if not np.abs(samples).max() < 1e3:
                raise AudioError(f"{_name(file)} holds samples that are not valid numbers; export it again.")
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
                    raise AudioError(f"{_name(file)} is longer than {longest / 60:.0f} minutes; cut it shorter.")
                yield samples
    # Callers can rely on getting at least one chunk, even from a file with no samples.
    yield np.zeros(0, np.float32)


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


def low_rate_note(file: File) -> str | None:
    """Returns a note for the user if the file's sample rate is too low to match well, and otherwise None.

    Resampling cannot restore the high frequencies that such a recording lacks.
    """
    can_reread = file.is_file() if isinstance(file, Path) else file.seekable()
    if can_reread and (rate := sample_rate(file)) < SAMPLE_RATE:
        return f"Note: {_name(file)} is sampled at only {rate} Hz, which matches poorly; record at 16 kHz or more."
    return None


def wav_bytes(samples: Samples) -> bytes:
    """Returns the samples as a 16-bit WAV file."""
    with wave.open(content := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return content.getvalue()


def duration(samples: Samples) -> Seconds:
    return len(samples) / SAMPLE_RATE
