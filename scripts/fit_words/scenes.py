"""Makes up labelled answers: digits with and without other speech spliced in, in varied rooms."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import soxr

from scripts.fit_words.corpus import Corpus, Labelled
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.words.states import OTHER_SPEECH, QUIET

T = TypeVar("T")

ENERGY_WINDOW = 480


class Scenes:
    def __init__(self, corpus: Corpus, rng: np.random.Generator) -> None:
        self._corpus = corpus
        self._rng = rng

    def draw(self) -> Labelled:
        rng = self._rng
        digits = self._digits()
        splice_chance = self._pick([0.0, 0.2, 0.2, 0.6])
        pause_chance = self._pick([0.0, 0.0, 0.7])
        pieces = [self._pause(1.0)]
        for digit in [*digits, None]:
            if rng.random() < splice_chance:
                pieces += [self._pause(self._pick([0.0, 0.3])), self._other_speech()]
            if rng.random() < pause_chance:
                pieces.append(self._pause(0.6))
            pieces.append(digit or self._pause(1.2))
        scene = self._change_speed(_join(pieces))
        return Labelled(self._in_a_room(scene.samples), scene.states)

    def _pick(self, choices: Sequence[T]) -> T:
        return choices[int(self._rng.integers(len(choices)))]

    def _digits(self) -> list[Labelled]:
        string = self._pick(self._corpus.strings)
        scale = 1 / _rms(_join(string).samples)
        if self._rng.random() < 0.5:  # the corpus is full of one town's postcodes
            string = [string[index] for index in self._rng.permutation(len(string))]
        return [Labelled(digit.samples * scale, digit.states) for digit in string]

    def _pause(self, longest: float) -> Labelled:
        length = int(self._rng.uniform(0, longest) * SAMPLE_RATE)
        return Labelled(np.zeros(length, np.float32), np.full(length, QUIET, np.int8))

    def _other_speech(self) -> Labelled:
        corpus, rng = self._corpus, self._rng
        if rng.random() < 0.2:
            source = _join(self._pick(corpus.strings)).samples[::-1]
        else:
            kinds = [corpus.read_speech, corpus.read_speech, corpus.single_words, corpus.spelling]
            source = self._pick(self._pick(kinds))[:: self._pick([1, 1, 1, -1])]
        if rng.random() < 0.15:
            source = _muffle(source, rng.uniform(400, 1200))
        length = min(int(rng.uniform(0.25, 1.6) * SAMPLE_RATE), len(source))
        start = rng.integers(len(source) - length + 1)
        samples = source[start : start + length] / _rms(source)
        audible = np.convolve(np.square(samples), np.full(ENERGY_WINDOW, 1 / ENERGY_WINDOW), "same") > 0.01
        gain = 10 ** (rng.uniform(-10, 6) / 20)
        return Labelled((samples * gain).astype(np.float32), np.where(audible, OTHER_SPEECH, QUIET).astype(np.int8))

    def _change_speed(self, scene: Labelled) -> Labelled:
        samples = soxr.resample(scene.samples, SAMPLE_RATE, round(SAMPLE_RATE * self._rng.uniform(0.85, 1.2)))
        return Labelled(samples, scene.states[np.linspace(0, len(scene.states) - 1, len(samples)).astype(int)])

    def _in_a_room(self, samples: Samples) -> Samples:
        rng = self._rng
        if rng.random() < 0.4:
            decay = np.logspace(0, -3, int(rng.uniform(0.15, 0.7) * SAMPLE_RATE))
            response = rng.standard_normal(len(decay)) * decay
            response[0] = np.linalg.norm(response) * rng.uniform(0.7, 3)
            size = 1 << (len(samples) + len(response)).bit_length()
            wet = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))
            samples = wet[: len(samples)].astype(np.float32)
        samples = self._colour(samples)
        samples = samples / _rms(samples)
        if rng.random() < 0.4:
            noise = self._pick(self._corpus.noise)
            looped = np.resize(np.roll(noise, rng.integers(len(noise))), len(samples))
            samples = samples + looped / _rms(noise) * 10 ** (-rng.uniform(5, 25) / 20)
        hiss = rng.normal(0, 10 ** (-rng.uniform(25, 80) / 20), len(samples))
        return (samples + hiss).astype(np.float32)

    def _colour(self, samples: Samples) -> Samples:
        """Stand in for another microphone with a random, smooth frequency response."""
        decibels = np.interp(np.linspace(0, 7, 33), np.arange(8), self._rng.normal(0, 4, 8))
        taps = np.fft.fftshift(np.fft.irfft(10 ** (decibels / 20)))
        return np.convolve(samples, taps, "same").astype(np.float32)


def _join(pieces: list[Labelled]) -> Labelled:
    return Labelled(np.concatenate([p.samples for p in pieces]), np.concatenate([p.states for p in pieces]))


def _muffle(samples: Samples, cutoff_hz: float) -> Samples:
    window = np.hanning(int(SAMPLE_RATE / cutoff_hz)).astype(np.float32)
    return np.convolve(samples, window, "same").astype(np.float32)


def _rms(samples: Samples) -> float:
    return max(float(np.sqrt(np.mean(np.square(samples)))), 1e-9)
