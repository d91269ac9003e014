"""This module sets speech in measured rooms with noise, for the fit of the playback check and for its benchmark.

The two share no speaker, room or noise clip. Loudspeakers are simulated in the fit, and measured in the benchmark.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from scipy.signal import fftconvolve

from fitting.loudspeakers import Response, filtered, low_shelf
from fitting.own_digits import LEVEL
from fitting.populations import speakers_of
from fitting.rooms import add_noise
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples
from voicegate.tools.evaluation.corpus import Speaker

Choice = TypeVar("Choice")
Sound = Callable[[np.random.Generator, int], Samples]
"""A function that makes so many samples of a hum, a rumble or the like."""


def pick(rng: np.random.Generator, choices: Sequence[Choice]) -> Choice:
    return choices[rng.integers(len(choices))]


def scaled(samples: Samples, decibels: Decibels = 0) -> Samples:
    """Brings the samples to this many dB above the usual level of speech."""
    return (samples * (LEVEL * 10 ** (decibels / 20) / samples.std())).astype(np.float32)


def half_of(root: Path, population: str, for_fit: bool) -> list[Speaker]:
    """Every other speaker is for the fit. Those of `aroused` are all for the benchmark, as their licence demands."""
    speakers = list(speakers_of(root, population))
    return speakers if population == "aroused" and not for_fit else speakers[not for_fit :: 2]


def rooms_of(root: Path, for_fit: bool) -> list[Samples]:
    paths = enumerate(sorted(root.glob("rooms/*.flac")))
    return [read_file(path)[: SAMPLE_RATE // 2] for index, path in paths if (index % 3 != 2) == for_fit]


def noises_of(root: Path, for_fit: bool) -> list[Samples]:
    """A crowd and plain hiss are each given as often as a few of the short clips."""
    clips = sorted(root.glob("noise/*-[01].flac" if for_fit else "noise/*-2.flac"))
    crowd = read_file(root / ("crowds/coffee-shop.flac" if for_fit else "crowds/city.flac"))
    hiss = np.random.default_rng(0).standard_normal(SAMPLE_RATE, np.float32)
    return [*map(read_file, clips), *[crowd, hiss] * (len(clips) // 3)]


@dataclass(frozen=True)
class Doorway:
    """A doorway is a room, its noises and a microphone in it."""

    room: Samples
    noises: Sequence[Samples]
    microphone: Sequence[Response] = ()

    def hear(
        self, samples: Samples, snr: Decibels, rng: np.random.Generator, beside: Sound | None = None, tail: float = 0.3
    ) -> Samples:
        """`beside` sounds all the while, from 12 dB below the speech to 6 dB above it."""
        padded = np.pad(samples, (SAMPLE_RATE // 2, int(tail * SAMPLE_RATE)))
        below = 10 * np.log10(len(samples) / len(padded))  # so that the speech has its level, whatever the padding
        heard = scaled(fftconvolve(padded, self.room)[: len(padded)], below)
        heard = add_noise(heard, pick(rng, self.noises), snr + below, rng)
        if beside:
            heard += scaled(beside(rng, len(heard)), rng.uniform(-12, 6))
        heard = filtered(heard, *self.microphone) if self.microphone else heard
        return heard + scaled(rng.standard_normal(len(heard), np.float32), -rng.uniform(45, 65))

    def a_step_back(self, rng: np.random.Generator) -> Self:
        """The direct sound is weaker, and so is the bass that a directional microphone adds to a near voice."""
        room = np.pad(self.room, (300, 0))
        room[: np.abs(room).argmax() + 60] *= 10 ** (-rng.uniform(3, 10) / 20)
        return replace(self, room=filtered(room, low_shelf(250, -rng.uniform(0, 5))))


NO_ROOM = np.ones(1, np.float32)


def with_a_word(samples: Samples, other: Samples, rng: np.random.Generator) -> Samples:
    """Puts about half a second of the loudest part of other speech before the samples, or after them."""
    length = int(rng.uniform(0.3, 0.7) * SAMPLE_RATE)
    word = other[max(np.abs(other).argmax() - length // 2, 0) :][:length]
    parts = [scaled(word * np.hanning(len(word)) ** 0.25, rng.uniform(-3, 3)), scaled(samples)]
    return np.concatenate(parts[:: pick(rng, [1, -1])])
