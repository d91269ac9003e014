"""This module makes labelled training scenes: digits and other speech in varied voices, rooms and noise.

The probabilities and ranges here were chosen, not measured, to cover what a door may hear.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyworld
import soxr
from scipy import fft

from fitting.digits.corpus import OTHER, UNSURE, Clip, read
from fitting.digits.moonshine import DIGIT_NAMES
from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds
from voicegate.daemon.prompts import PROMPTS
from voicegate.recognition.digits.english.network import GainControl
from voicegate.recognition.digits.english.states import HOP, OTHER_SPEECH, PARTS_PER_WORD, QUIET, first_state

FRAMES = 200
LENGTH = FRAMES * HOP
FFT_SIZE = 98_304
"""This is a fast size that leaves room for over a second of reverberation after a scene."""
UNKNOWN = -1
"""The loss ignores frames with this label."""
WORD_NAMES = [*DIGIT_NAMES, "oh"]
DIGIT_KINDS = {"adults": 0.24, "children": 0.24, "synthetic": 0.38, "spelling": 0.14}
TALK_KINDS = {"talk": 0.45, "children's talk": 0.35, "commands": 0.2}
HERTZ = fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE).astype(np.float32) + 1

Choice = TypeVar("Choice")


class Labelled(NamedTuple):
    """This is audio with the state that each sample belongs to."""

    samples: np.ndarray
    """Its speech has a power of 1."""
    states: np.ndarray


class Scene(NamedTuple):
    """A scene is one training example: what the microphone hears, and the state of each frame."""

    heard: np.ndarray
    clean: np.ndarray
    """The near voice alone."""
    states: np.ndarray
    spoken: np.ndarray
    """The frames in which the near voice alone is to be heard."""


def labelled(clip: Clip) -> Labelled:
    """Gives each sample of a clip a state. A digit is cut into equal parts for its start, middle and end."""
    samples = clip.samples[: len(clip.samples) // HOP * HOP] - clip.samples.mean()
    power = samples.reshape(-1, HOP).var(axis=1)
    audible = power > max(np.percentile(power, 95) / 300, min(4 * np.percentile(power, 5), power.max() / 10))
    states = np.full(len(samples), QUIET, np.int8)
    for start, end, label in clip.words:
        if label in (OTHER, UNSURE):
            states[start:end][audible.repeat(HOP)[start:end]] = OTHER_SPEECH if label == OTHER else UNKNOWN
            continue
        # The word is trimmed to its audible part, because the aligner lets it run on into a pause.
        own = power[start // HOP : end // HOP + 1]
        first, last = start // HOP + np.flatnonzero(own >= own.max() / 3000)[[0, -1]]
        start, end = max(start, (first - 1) * HOP), min(end, (last + 2) * HOP)
        for offset, part in enumerate(np.array_split(states[start:end], PARTS_PER_WORD)):
            part[:] = first_state(WORD_NAMES.index(label)) + offset
    return Labelled(samples / power[audible].mean() ** 0.5, states)


def other_voices(clip: Labelled, rng: np.random.Generator, count: int) -> Iterator[Labelled]:
    """Yields the same words at another pitch and pace, from a longer or, more often, a shorter vocal tract."""
    wave = clip.samples.astype(np.float64)
    pitch, times = pyworld.dio(wave, SAMPLE_RATE, frame_period=10)
    envelope, breath = (find(wave, pitch, times, SAMPLE_RATE) for find in (pyworld.cheaptrick, pyworld.d4c))
    middle, bins = np.median(pitch[pitch > 0]) if pitch.any() else 150, np.arange(envelope.shape[1])
    for _ in range(count):
        wanted = rng.uniform(90, 340)
        source = np.minimum(bins / ((wanted / middle) ** 0.25 * rng.uniform(0.94, 1.08)), bins[-1]).round().astype(int)
        tune = wanted * (pitch / middle) * np.exp(0.15 * np.sin(times * rng.uniform(3, 12)))
        warped = np.ascontiguousarray(envelope[:, source])
        samples = pyworld.synthesize(tune, warped, breath, SAMPLE_RATE, 10 * rng.uniform(0.8, 1.45))
        yield _stretched(clip, (samples * wave.std() / samples.std()).astype(np.float32))


def _stretched(clip: Labelled, samples: Samples) -> Labelled:
    return Labelled(samples, clip.states[np.linspace(0, len(clip.states) - 1, len(samples)).astype(int)])


def _join(pieces: Iterable[Labelled]) -> Labelled:
    return Labelled(*map(np.concatenate, zip(*pieces, strict=True)))


def _gain(decibels: Decibels) -> np.float32:
    return np.float32(10 ** (decibels / 20))


class Scenes:
    """This draws random scenes. Every third room and noise clip is left out, for the benchmarks to measure on."""

    def __init__(self, speech: Path, corpus: dict[str, list[Clip]], rng: np.random.Generator) -> None:
        self._rng = rng
        self._clips = {kind: [labelled(clip) for clip in clips] for kind, clips in corpus.items()}
        for kind, count in {"adults": 3, "children": 3, "synthetic": 1}.items():
            clips = self._clips[kind]
            clips += [copy for clip in clips for copy in other_voices(clip, rng, count)] + clips * (count - 1)
        rooms = [path for index, path in enumerate(sorted(speech.glob("rooms/*.flac"))) if index % 3 != 2]
        self._rooms = [read(path)[: FFT_SIZE - LENGTH] for path in rooms]
        self._loudspeakers = [fft.rfft(read(path), FFT_SIZE) for path in sorted(speech.glob("loudspeakers/*.flac"))]
        self._noises = [read(path) for path in sorted(speech.glob("noise/*-[01].flac"))]
        self._noises += [read(path) for path in sorted(speech.glob("crowds/*.flac"))] * 3
        self._prompts = {path.stem: read(path) for path in sorted(PROMPTS.glob("en/*.ogg"))}

    def draw(self) -> Scene:
        rng, chance = self._rng, self._chance
        prompted = chance(0.16)
        near = self._near_voice(digits=chance(0.6 if prompted else 0.88), start=rng.uniform(0, 2 if prompted else 0.7))
        states = near.states[HOP // 2 :: HOP].astype(np.int64)
        spoken = states != QUIET
        spectrum = self._in_a_room(near.samples, chance(0.6))
        if prompted:
            spectrum += self._prompt() * _gain(rng.uniform(-14, 7))
        elif chance(0.04):
            # Two people speak at once, so the digits of neither count.
            rival = self._talk(LENGTH)
            spectrum += self._in_a_room(rival.samples, chance(0.5)) * _gain(rng.uniform(-1, 8))
            states[~spoken], spoken = UNKNOWN, np.zeros(FRAMES, bool)
            states[np.convolve(rival.states[HOP // 2 :: HOP] != QUIET, np.ones(3), "same") > 0] = OTHER_SPEECH
        if chance(0.3):
            counts = chance(0.35)
            far = self._near_voice(digits=True, start=0, pauses=False) if counts else self._talk(LENGTH)
            spectrum += self._in_a_room(far.samples, chance(0.6)) * _gain(-rng.uniform(16 if counts else 12, 28))
            # Until the near voice starts, nothing shows that this one is far, so those frames get no label.
            states[: spoken.argmax() * (not prompted)] = UNKNOWN
        if chance(0.6):
            spectrum += self._noise() * _gain(-rng.uniform(4, 26))
        heard = fft.irfft(spectrum * self._microphone())[:LENGTH]
        if chance(0.85):
            heard += rng.standard_normal(LENGTH, np.float32) * _gain(-rng.uniform(28, 70))
        if chance(0.06):
            heard = np.clip(heard, *np.abs(heard).max() * rng.uniform(0.2, 0.7) * np.array([-1, 1], np.float32))
        levelled = GainControl().push(heard * _gain(rng.uniform(-45, -15)))[0] * _gain(rng.uniform(-5, 4))
        return Scene(levelled, 0.05 * (near.samples + 0.003 * rng.standard_normal(LENGTH, np.float32)), states, spoken)

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[self._rng.integers(len(choices))]

    def _clip(self, kinds: dict[str, float]) -> Labelled:
        return self._pick(self._clips[self._rng.choice(list(kinds), p=list(kinds.values()))])

    def _pause(self, seconds: Seconds) -> Labelled:
        return Labelled(*(np.zeros(int(seconds * SAMPLE_RATE), kind) for kind in (np.float32, np.int8)))

    def _talk(self, length: int) -> Labelled:
        clip = self._clip(TALK_KINDS)
        start = self._rng.integers(max(len(clip.samples) - length, 1))
        return Labelled(*(np.resize(each[start:], length) for each in clip))

    def _aside(self) -> Labelled:
        rng, length = self._rng, int(self._rng.uniform(0.2, 1.2) * SAMPLE_RATE)
        samples, states = self._talk(length)
        if self._chance(0.15):
            backwards = self._clip(DIGIT_KINDS)
            samples, states = (each[::-1][SAMPLE_RATE // 4 :][:length] for each in backwards)
            states = (states != QUIET).astype(np.int8) * OTHER_SPEECH
        return Labelled(samples * _gain(rng.uniform(-7, 5)), states)

    def _digits(self, pauses: bool) -> Iterator[Labelled]:
        rng, clip = self._rng, self._clip(DIGIT_KINDS)
        starts = np.flatnonzero(np.diff(clip.states) * (clip.states[1:] % PARTS_PER_WORD == first_state(0)))[1:] + 1
        words = list(map(Labelled, np.split(clip.samples, starts), np.split(clip.states, starts)))
        # The corpus is full of one town's postcodes, so the order of the digits is often drawn afresh.
        if self._chance(0.5):
            words = [self._pick(words) for _ in words]
        aside_chance, longest_pause = self._pick([0, 0, 0.1, 0.25]), self._pick([0, 0, 0, 0.3, 0.4, 1.4]) * pauses
        clipped = longest_pause and self._chance(0.5)
        for word in words[self._pick([0, 0, len(words) // 2]) :]:
            # The word's ends are cut off, as a noise gate would do.
            if clipped and len(spoken := np.flatnonzero(word.states != QUIET)) > SAMPLE_RATE // 5:
                word = Labelled(*(each[spoken[rng.integers(900)] : spoken[-1 - rng.integers(900)]] for each in word))
            yield Labelled(word.samples * _gain(rng.normal(0, 2.5)), word.states)
            yield self._pause(rng.uniform(0, longest_pause))
            if self._chance(aside_chance):
                yield from (self._aside(), self._pause(self._pick([0, 0.1, 0.3])))

    def _near_voice(self, digits: bool, start: Seconds, pauses: bool = True) -> Labelled:
        rng, pieces = self._rng, [self._pause(start)]
        speed = rng.uniform(0.86, 1.2) if self._chance(0.7) else 1
        while sum(len(piece.samples) for piece in pieces) <= LENGTH * speed + HOP:
            pieces += (
                self._digits(pauses) if digits and self._chance(0.94) else [self._talk(rng.integers(8000, LENGTH))]
            )
            pieces.append(self._pause(rng.uniform(0, 0.5) * pauses))
        voice = Labelled(*(each[: int(LENGTH * speed) + HOP] for each in _join(pieces)))
        voice = _stretched(voice, soxr.resample(voice.samples, SAMPLE_RATE * speed, SAMPLE_RATE, "LQ"))
        return Labelled(*(each[:LENGTH] for each in voice))

    def _in_a_room(self, samples: Samples, echoes: bool) -> np.ndarray:
        """Returns the spectrum of the samples, with a room's reverberation if `echoes` is set."""
        rng, spectrum = self._rng, fft.rfft(samples, FFT_SIZE)
        if not echoes:
            return spectrum
        if self._chance(0.5):
            decay = np.logspace(0, -3, int(rng.uniform(0.15, 0.8) * SAMPLE_RATE), dtype=np.float32)
            response = rng.standard_normal(len(decay), np.float32) * decay
        else:
            response = self._pick(self._rooms)
            response = response[np.abs(response).argmax() :].copy()
        response[0] = max(abs(response[0]), np.linalg.norm(response) * _gain(rng.uniform(-9, 9)))
        return spectrum * fft.rfft(response / np.linalg.norm(response), FFT_SIZE)

    def _prompt(self) -> np.ndarray:
        """Returns the spectrum of the gate's own prompt, as its microphone would hear it."""
        rng = self._rng
        names = [self._pick(list(self._prompts)), *map(str, rng.integers(10, size=rng.integers(2, 11)))]
        words = [np.pad(self._prompts[name], (0, rng.integers(1500))) for name in names]
        samples = np.roll(np.pad(np.concatenate(words), (0, LENGTH))[:LENGTH], rng.integers(SAMPLE_RATE // 2)) * 10
        # The level wavers, as it does in what an echo canceller leaves over.
        if self._chance(0.3):
            samples *= np.interp(np.arange(LENGTH), np.linspace(0, LENGTH, 50), rng.uniform(0, 1.2, 50) ** 2)
        if self._chance(0.2):
            samples = np.tanh(samples / 2) * 2
        spectrum = self._in_a_room(samples, self._chance(0.8))
        coloured = spectrum * self._colour(6) * (self._pick(self._loudspeakers) if self._chance(0.6) else 1)
        return coloured * (np.linalg.norm(spectrum) / np.linalg.norm(coloured))

    def _noise(self) -> np.ndarray:
        rng = self._rng
        if self._chance(0.2):
            spectrum = fft.rfft(rng.standard_normal(FFT_SIZE, np.float32)) / (HERTZ + 100) ** rng.uniform(0, 1.2)
        elif self._chance(0.12):
            spectrum = self._in_a_room(sum(self._talk(LENGTH).samples for _ in range(6)), True) / 2
            return spectrum / np.float32(6**0.5)
        else:
            clip = self._pick(self._noises)
            clip = soxr.resample(clip[rng.integers(len(clip) // 2) :][:LENGTH], rng.uniform(0.6, 1.6), 1, "QQ")
            clip = np.resize(clip + 1e-4 * rng.standard_normal(len(clip), np.float32), LENGTH)
            spectrum = self._in_a_room(clip, self._chance(0.3))
        spectrum = spectrum * self._colour(5)
        return spectrum * ((FFT_SIZE * LENGTH / 2) ** 0.5 / np.linalg.norm(spectrum))

    def _colour(self, spread: Decibels) -> np.ndarray:
        """Returns a random, smooth frequency response."""
        gains = 10 ** (self._rng.normal(0, spread, 9) / 20)
        return np.interp(HERTZ, [0, 200, 400, 800, 1400, 2200, 3400, 5200, 8000], gains).astype(np.float32)

    def _microphone(self) -> np.ndarray:
        response = self._colour(self._pick([1, 4, 6]))
        if self._chance(0.3):
            low, high = self._pick([20, self._rng.uniform(100, 400)]), self._pick([3700, self._rng.uniform(3200, 6000)])
            response /= (1 + (low / HERTZ) ** 4) * (1 + (HERTZ / high) ** self._pick([6, 50]))
        return response
