"""The groups of people that doors are calibrated and measured on: the recorded sets, and those sets changed.

A name is a set, then "+" and a channel that everyone is enrolled and tried through, as in `office+telephone`. After
">" comes a channel for the attempts alone.
"""

import io
import re
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

from fitting.rooms import add_noise, reverberate
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.tools.evaluation.corpus import Speaker, find_speakers

_RAW = ["-t", "f32", "-r", str(SAMPLE_RATE), "-c", "1", "-"]


def compress(samples: Samples) -> Samples:
    """Passes the samples through MP3 at a low bit rate."""
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, SAMPLE_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.88)
    encoded.seek(0)
    return soundfile.read(encoded, dtype="float32")[0]


def _telephone(samples: Samples, codec: str, *effects: str) -> Samples:
    def sox(data: bytes, *arguments: str) -> bytes:
        return subprocess.run(["sox", "-R", "-V0", *arguments], input=data, capture_output=True, check=True).stdout

    line = ["-t", codec, "-r", "8000", "-c", "1", "-"]
    return np.frombuffer(sox(sox((0.8 * samples).tobytes(), *_RAW, *line, *effects), *line, *_RAW), np.float32).copy()


@cache
def _cafe(root: Path) -> tuple[Samples, Samples]:
    return read_file(sorted(root.glob("rooms/*.flac"))[2]), read_file(root / "crowds/coffee-shop.flac")


def through(channel: str, samples: Samples, root: Path) -> Samples:
    """Passes the samples through a named channel. The empty name changes nothing."""
    rng = np.random.default_rng(len(samples))
    match channel.split():
        case ["speed", factor]:
            return soxr.resample(samples, SAMPLE_RATE * float(factor), SAMPLE_RATE)
        case ["mp3"]:
            return compress(samples)
        case ["telephone"]:
            return _telephone(samples, "ul", "sinc", "300-3400")
        case ["g711"]:  # as a doorbell sends it, with the low end that a telephone lacks
            return _telephone(samples, "ul")
        case ["hall"]:
            noises = sorted(root.glob("noise/*.flac"))
            return add_noise(reverberate(samples, rng, 0.4), read_file(noises[rng.integers(len(noises))]), 10, rng)
        case ["gsm"]:
            return _telephone(samples, "gsm", "highpass", "200")
        case ["hiss"]:
            return add_noise(samples, rng.standard_normal(len(samples), np.float32), 15, rng)
        case ["cafe"]:
            room, crowd = _cafe(root)
            wet = fftconvolve(samples, room)[: len(samples)].astype(np.float32)
            return add_noise(wet * samples.std() / wet.std(), crowd, 15, rng)
        case ["reversed"]:  # a language that no model has heard
            return samples[::-1].copy()
        case ["pitched"]:
            from fitting.augment import raise_voice  # late: it needs the fit extra

            return raise_voice(samples, np.random.default_rng(3), 1.5, 1.5)
        case []:
            return samples
    raise ValueError(channel)


def speakers_of(root: Path, population: str) -> Iterator[Speaker]:
    """The speakers of a named population, with their recordings as arrays."""
    name, sign, channel = re.fullmatch(r"(\w+)([+>]?)(.*)", population).groups()
    speakers = find_speakers(root / {"raised": "aroused", "arabic": "digits"}.get(name, name))
    for speaker in speakers[: 44 if channel else None]:
        enrol, tests = ([read_file(path) for path in paths] for paths in (speaker.enrol, speaker.tests))
        if name == "raised":
            enrol, tests = tests[::4], [samples for index, samples in enumerate(tests) if index % 4]
        elif name == "arabic":  # five of its single digits make an attempt
            tests = [np.concatenate((2 * tests)[start : start + 5]) for start in (0, 3, 5, 8)]
        enrol = [through(channel, samples, root) for samples in enrol] if sign == "+" else enrol
        yield Speaker(speaker.name, enrol, [through(channel, samples, root) for samples in tests])
