"""An hour at a door: each minute is quiet, but for three clips of noise and one attempt."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples

QUIET = 10 ** (-68 / 20)
NOISE_AT = (2, 12, 48)
ATTEMPT_AT = 30


@dataclass(frozen=True)
class Hour:
    """The stream, as 16-bit samples at 16 kHz."""

    pcm: bytes
    onsets: list[tuple[float, str]]
    """When each attempt's speech starts, and who speaks."""


def onset(samples: Samples) -> float:
    """The first 20 ms within 20 dB of the loudest."""
    powers = samples[: len(samples) // 320 * 320].reshape(-1, 320).var(axis=1)
    return np.argmax(powers > powers.max() / 100) * 320 / SAMPLE_RATE


def make_hour(root: Path, attempts: Sequence[tuple[str, Samples]]) -> Hour:
    """`attempts` holds 60 pairs of speaker and samples."""
    rng = np.random.default_rng(0)
    noises = [read_file(path) for path in sorted(root.glob("noise/*.flac"))]
    minutes, onsets = [], []
    for index, (speaker, speech) in enumerate(attempts):
        minute = rng.normal(0, QUIET, 60 * SAMPLE_RATE)
        sounds = [(second, noises[(3 * index + turn) % len(noises)]) for turn, second in enumerate(NOISE_AT)]
        attempt_at = ATTEMPT_AT + rng.random()
        for second, sound in [*sounds, (attempt_at, speech)]:
            minute[int(second * SAMPLE_RATE) :][: len(sound)] += sound
        minutes.append((minute.clip(-1, 1) * 32767).astype("<i2").tobytes())
        onsets.append((60 * index + attempt_at + onset(speech), speaker))
    return Hour(b"".join(minutes), onsets)
