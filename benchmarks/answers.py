"""Real digit strings from speakers whom the recogniser never heard, and the ways in which people give them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from fitting.digits.corpus import Labeller, digit_strings, held_out, is_accented, read
from fitting.digits.moonshine import DIGIT_OF_WORD
from fitting.own_digits import LEVEL
from fitting.rooms import add_noise, convolve, reverberate
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.daemon.prompts import shipped_prompts

Choice = TypeVar("Choice")


class Said(NamedTuple):
    """One recorded string of digits."""

    speaker: str
    code: str
    samples: Samples
    """From just before the first digit to the end of the last, as pocketsphinx aligns them."""
    cuts: list[int]
    """Between the digits."""


Manner = Callable[[Said], Samples]
"""A way of giving an answer. It makes all that the microphone hears."""


def unheard_answers(speech: Path) -> dict[str, list[Said]]:
    """The strings of the speakers who were left out of the fit, by population."""
    labeller, unheard, answers = Labeller(), held_out(speech), {"adults": [], "accented": [], "children": []}
    for folder in ("spoken-digits", "children-digits"):
        for speaker, path, text in digit_strings(speech, folder):
            if speaker in unheard:
                words = labeller.aligned(samples := read(path), text)
                start, end = (max(words[0].start - 800, 0), words[-1].end) if words else (0, len(samples))
                cuts = [(one.end + after.start) // 2 - start for one, after in pairwise(words)]
                code = "".join(DIGIT_OF_WORD[word] for word in text.split())
                kind = "children" if "children" in folder else "accented" if is_accented(path) else "adults"
                answers[kind].append(Said(speaker, code, at_level(samples[start:end]), cuts))
    return answers


def at_level(samples: Samples, decibels: float = 0.0) -> Samples:
    return (samples * LEVEL * 10 ** (decibels / 20) / samples.std()).astype(np.float32)


def silence(seconds: float) -> Samples:
    return np.zeros(int(seconds * SAMPLE_RATE), np.float32)


class Stage:
    """Sets answers in rooms, noise and other talk, all of which were left out of the fit too."""

    LEAD, TAIL = 0.6, 3.0

    def __init__(self, speech: Path, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self._noises = [read(path) for path in sorted(speech.glob("noise/*-2.flac"))]
        self._rooms = [read(path) for path in sorted(speech.glob("rooms/*.flac"))[2::3]]
        self._loudspeakers = [read(path) for path in sorted(speech.glob("loudspeakers/*.flac"))]
        self._talk = [read(path) for path in sorted(speech.glob("chapters/*/test/*.flac"))]
        self._speech = speech

    def pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[self.rng.integers(len(choices))]

    def quietly(self, *parts: Samples, lead: float = LEAD) -> Samples:
        samples = np.concatenate([silence(lead), *parts, silence(self.TAIL)])
        return samples + self.rng.normal(0, LEVEL / 200, len(samples)).astype(np.float32)

    def talk(self, length: int) -> Samples:
        return np.resize(np.concatenate([at_level(self.pick(self._talk)) for _ in range(5)]), length)

    def echo(self, prompt: Samples, length: int, delay: float = 0.05, decibels: float = 0.0) -> Samples:
        """What a microphone hears of a prompt, through a measured loudspeaker and room."""
        heard = np.pad(prompt, (0, SAMPLE_RATE))
        for responses in (self._loudspeakers, self._rooms):
            heard = convolve(heard, self.pick(responses))
        return np.pad(at_level(heard, decibels - 1), (int(delay * SAMPLE_RATE), length))[:length]

    def manners(self) -> dict[str, Manner]:
        return {
            "says the code plainly": lambda said: self.quietly(said.samples),
            "with talk 20 dB below, which never pauses": self._over_talk,
            "in the noisy hall": self._in_the_hall,
            "starts again after two digits": self._starting_again,
            "says the code twice": lambda said: self.quietly(said.samples, silence(0.4), said.samples),
            "says a word in the middle": self._with_a_word,
            "pauses 1.3 s between digits": self._with_pauses,
        }

    def during_the_prompt(self, said: Said, start: float) -> Samples:
        return (heard := self.quietly(said.samples, lead=start)) + self.echo(
            shipped_prompts().code(said.code).samples, len(heard)
        )

    def _over_talk(self, said: Said) -> Samples:
        return (heard := self.quietly(said.samples, lead=1.5)) + self.talk(len(heard)) / 10

    def _in_the_hall(self, said: Said) -> Samples:
        """RT60 0.4 s, and noise 10 dB below the digits."""
        heard = reverberate(self.quietly(said.samples), self.rng, 0.4)
        return add_noise(heard, self.pick(self._noises), 10 + 20 * np.log10(heard.std() / LEVEL), self.rng)

    def _starting_again(self, said: Said) -> Samples:
        return self.quietly(_parts(said)[0], _parts(said)[1], silence(self.rng.uniform(0.2, 0.9)), said.samples)

    def _with_a_word(self, said: Said) -> Samples:
        """The start of something else that the speaker said, if there is any."""
        own = sorted(self._speech.glob(f"*/{said.speaker}/enroll/*.flac"))
        talk = read(self.pick(own)) if own else self.pick(self._talk)
        word = talk[max(np.argmax(np.abs(talk) > np.abs(talk).max() / 5) - 800, 0) :][: SAMPLE_RATE // 2]
        parts, middle = _parts(said), len(said.code) // 2
        return self.quietly(*parts[:middle], silence(0.15), at_level(word), silence(0.15), *parts[middle:])

    def _with_pauses(self, said: Said) -> Samples:
        return self.quietly(*[each for part in _parts(said) for each in (part, silence(1.3))][:-1])


def _parts(said: Said) -> list[Samples]:
    return np.split(said.samples, said.cuts or np.linspace(0, len(said.samples), len(said.code) + 1, dtype=int)[1:-1])
