"""Rows and answers in a member's own digits, joined from the single takes of `own-digits`.

A population is named as in `populations`: a language, then "+" and a channel for everything, or ">" and a channel for
the answers alone. Only `arabic` may be fitted on; the other languages' licences allow no more than measuring.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve, firwin2, welch

from fitting.populations import through
from fitting.rooms import add_noise, reverberate
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds, Vectors
from voicegate.audio.utterance import blocks_of
from voicegate.recognition.digits.codes import is_easy
from voicegate.recognition.digits.own.features import frame_powers
from voicegate.recognition.digits.own.rows import ROWS, EnrolledDigits, RecordedRow, enrol_digits, rows_in

TAKES = 8
LEVEL = 0.03
"""The RMS of the digits, which is about -30 dBFS."""
_LEAD: Seconds = 0.6


def seeded_code(rng: np.random.Generator, length: int = 6) -> str:
    while not is_easy(code := "".join(map(str, rng.integers(10, size=length)))):
        pass
    return code


@dataclass(frozen=True)
class DigitSpeaker:
    """One person. Their first three takes of each digit enrol them, and the rest answer."""

    name: str
    takes: Sequence[Sequence[Samples]]
    """By digit."""
    root: Path
    row_channel: str = ""
    answer_channel: str = ""

    def rows(self, pauses: tuple[Seconds, Seconds] = (0.15, 0.4)) -> list[Samples]:
        rng = np.random.default_rng(len(self.takes[0][0]))
        rows = ([self.takes[int(digit)][take] for digit in row] for take, row in enumerate(ROWS))
        return [self._through(self.row_channel, joined(words, rng, pauses, 0.5), rng) for words in rows]

    def recorded_rows(self) -> list[RecordedRow]:
        return [next(rows_in(self.name, row, each)) for row, each in zip(ROWS, self.rows(), strict=True)]

    def enrolled(self) -> EnrolledDigits:
        return enrol_digits(self.recorded_rows())

    def words(self, code: str, rng: np.random.Generator) -> list[Samples]:
        return [self.takes[int(digit)][rng.integers(len(ROWS), TAKES)] for digit in code]

    def answer(self, code: str, rng: np.random.Generator, unsteadiness: Decibels = 0) -> Samples:
        """`unsteadiness` is the standard deviation of a random gain for each digit."""
        words = [word * 10 ** (rng.normal(0, unsteadiness) / 20) for word in self.words(code, rng)]
        return self._through(self.answer_channel, joined(words, rng), rng)

    def _through(self, channel: str, samples: Samples, rng: np.random.Generator) -> Samples:
        if channel not in ("hall", "quiet hall"):
            return through(channel, samples, self.root)
        heard, noises = reverberate(samples, rng, 0.4), _noises(self.root)
        below_digits = (10 if channel == "hall" else 25) + 20 * np.log10(heard.std() / LEVEL)
        return add_noise(heard, noises[rng.integers(len(noises))], below_digits, rng)


def joined(
    words: Sequence[Samples], rng: np.random.Generator, pauses: tuple[Seconds, Seconds] = (0, 0.25), tail: Seconds = 3.0
) -> Samples:
    """Says the words in turn, at `LEVEL`, in a quiet room."""
    gain = LEVEL / np.concatenate(words).std()
    parts = [np.pad(gain * word, (0, int(SAMPLE_RATE * rng.uniform(*pauses)))) for word in words]
    samples = np.pad(np.concatenate(parts), (int(_LEAD * SAMPLE_RATE), int(tail * SAMPLE_RATE)))
    return (samples + rng.normal(0, LEVEL / 200, len(samples))).astype(np.float32)


def powers_of(samples: Samples) -> Vectors:
    return frame_powers(list(blocks_of(samples)))


@functools.cache
def _noises(root: Path) -> list[Samples]:
    return [read_file(path) for path in sorted(root.glob("noise/*.flac"))]


@functools.cache
def takes_in(folder: Path) -> list[list[Samples]]:
    return [[read_file(folder / f"{digit}-{take}.flac") for take in range(TAKES)] for digit in range(10)]


def _at_one_microphone(everyone: Sequence[list[list[Samples]]]) -> Iterator[list[list[Samples]]]:
    """Gives everyone the same smoothed long-term spectrum. Each was recorded on their own phone, unlike at a door."""
    spectra = np.log([welch(np.concatenate([np.concatenate(each) for each in own]), nperseg=32)[1] for own in everyone])
    for own, spectrum in zip(everyone, spectra - spectra.mean(axis=1, keepdims=True), strict=True):
        gains = np.exp((spectra.mean(axis=0) - spectra.mean() - spectrum) / 2).clip(0.1, 10)
        response = firwin2(65, np.linspace(0, 1, len(gains)), gains)
        yield [[fftconvolve(take, response, "same").astype(np.float32) for take in digit] for digit in own]


def digit_speakers(root: Path, population: str) -> list[DigitSpeaker]:
    """The speakers of a named population. With "+hall" they enrol in the hall while it is quiet."""
    language, sign, channel = re.fullmatch(r"(\w+)([+>]?)(.*)", population).groups()
    folders = sorted((root / "own-digits" / language).iterdir())
    takes = [takes_in(folder) for folder in folders]
    if channel == "one microphone":
        takes, channel = list(_at_one_microphone(takes)), ""
    elif channel == "reversed":  # each word by itself, which makes a language that no model has heard
        takes, channel = [[[take[::-1] for take in digit] for digit in own] for own in takes], ""
    row_channel = "" if sign == ">" else "quiet hall" if channel == "hall" else channel
    names = (f"{language} {folder.name}" for folder in folders)
    return [DigitSpeaker(name, own, root, row_channel, channel) for name, own in zip(names, takes, strict=True)]
