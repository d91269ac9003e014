"""This module loads the recordings to fit on, and finds the words in them.

Where a recording has no transcript, its words are model-labelled.
"""

import csv
import functools
import string
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pocketsphinx
import soundfile

from fitting.digits.moonshine import DIGIT_NAMES, DIGIT_OF_WORD, Transcriber
from voicegate.audio.units import Samples

SPHINX_HOP = 160
"""The samples in one of pocketsphinx's 10 ms frames."""
HOLD_OUT_EVERY = 3
"""Every third speaker is left out of the fit, for the benchmarks to measure on."""
OTHER, UNSURE = "other", "unsure"

AN4_WORDS = (
    f"{' '.join(string.ascii_lowercase)} ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen "
    "nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand enter erase go help no repeat rub "
    "out start stop yes january february march april may june july august september october first second third"
)


class LabelledWord(NamedTuple):
    """This is one word of a clip. Its start and end are counted in samples."""

    start: int
    end: int
    label: str
    """A digit's name, "oh", OTHER or UNSURE."""


class Clip(NamedTuple):
    """A clip is one recording with its labelled words."""

    speaker: str
    samples: Samples
    words: list[LabelledWord]


def digit_strings(speech: Path, folder: str) -> Iterator[tuple[str, Path, str]]:
    """Yields the speaker, the path and the words of each recording in a folder of digit strings."""
    with (speech / folder / "transcripts.csv").open() as table:
        for row in csv.DictReader(table):
            yield row["speaker"], speech / folder / row["file"], row["words"]


def is_accented(path: Path) -> bool:
    """Says whether a recording is from the Free Spoken Digit Dataset, whose licence forbids fitting what ships."""
    return path.parent.name == "spoken-digits" and not path.name.startswith(("cen", "an"))


def held_out(speech: Path) -> set[str]:
    """Returns the speakers that the fit never hears."""
    names = set()
    for folder in ("spoken-digits", "children-digits"):
        strings = list(digit_strings(speech, folder))
        names |= {speaker for speaker, path, _ in strings if is_accented(path)}
        names |= set(sorted({speaker for speaker, _, _ in strings} - names)[1::HOLD_OUT_EVERY])
    return names


def read(path: Path) -> Samples:
    return soundfile.read(path, dtype="float32")[0]


class Labeller:
    """A labeller finds the words of a recording with pocketsphinx, and checks them with Moonshine where it must."""

    def __init__(self) -> None:
        self._sphinx = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL", beam=1e-70, wbeam=1e-50)

    @functools.cached_property
    def _transcriber(self) -> Transcriber:
        return Transcriber()

    def aligned(self, samples: Samples, text: str) -> list[LabelledWord]:
        """Returns the words of a transcript with their times, or nothing if they cannot all be found."""
        self._sphinx.set_align_text(text)
        found = self._decode(samples)
        return [LabelledWord(*each) for each in found] if len(found) == len(text.split()) else []

    def where_models_agree(self, samples: Samples) -> list[LabelledWord]:
        """Labels a word as a digit or as OTHER only where pocketsphinx and Moonshine agree, and else as UNSURE."""
        grammar = f"#JSGF V1.0; grammar g; public <g> = ({' | '.join([*DIGIT_NAMES, *AN4_WORDS.split()])})+;"
        self._sphinx.add_jsgf_string("words", grammar)
        self._sphinx.activate_search("words")
        found, heard = self._decode(samples), self._transcriber.words(samples)
        unplaced = {word for word in heard if word in DIGIT_OF_WORD} - {word for *_, word in found}

        def label(word: str) -> str:
            if word in DIGIT_NAMES:
                return word if word in heard else UNSURE
            return UNSURE if word == "o" or (unplaced and word not in heard) else OTHER

        return [LabelledWord(*at, label(word)) for *at, word in found]

    def sentence(self, samples: Samples) -> list[LabelledWord]:
        """Labels a read sentence as OTHER, or as UNSURE if it may hold a string of digits."""
        heard = self._transcriber.words(samples)
        return [LabelledWord(0, len(samples), UNSURE if sum(word in DIGIT_NAMES for word in heard) > 1 else OTHER)]

    def _decode(self, samples: Samples) -> list[tuple[int, int, str]]:
        # Dither is added, because digital silence derails the aligner.
        dither = np.random.default_rng(0).normal(0, 4, len(samples))
        self._sphinx.start_utt()
        pcm = (samples / np.abs(samples).max() * 16_000 + dither).astype(np.int16)
        self._sphinx.process_raw(pcm.tobytes(), full_utt=True)
        self._sphinx.end_utt()
        return [
            (part.start_frame * SPHINX_HOP, (part.end_frame + 1) * SPHINX_HOP, part.word.partition("(")[0])
            for part in self._sphinx.seg() or ()
            if part.word[0].isalpha()
        ]


def load_corpus(speech: Path, synthetic: Iterable[tuple[Samples, str]]) -> dict[str, list[Clip]]:
    """Returns the labelled clips of each kind, without the held-out speakers."""
    labeller, excluded = Labeller(), held_out(speech)

    def strings(folder: str) -> list[Clip]:
        rows = [(name, read(path), text) for name, path, text in digit_strings(speech, folder) if name not in excluded]
        return [Clip(name, samples, labeller.aligned(samples, text)) for name, samples, text in rows]

    def clips(label: Callable[[Samples], list[LabelledWord]], *patterns: str) -> list[Clip]:
        paths = [(path.relative_to(speech).parts[1], path) for each in patterns for path in sorted(speech.glob(each))]
        return [Clip(name, samples := read(path), label(samples)) for name, path in paths if name not in excluded]

    def talk(samples: Samples) -> list[LabelledWord]:
        return [LabelledWord(0, len(samples), OTHER)]

    corpus = {
        "adults": strings("spoken-digits"),
        "children": strings("children-digits"),
        "commands": clips(talk, "background/commands*", "strangers/commands*/*"),
        "spelling": clips(labeller.where_models_agree, "office/*/*/*"),
        "children's talk": clips(labeller.sentence, "children/*/*/*"),
        "talk": clips(talk, "background/libri*", "strangers/libri*/*", "learners/*/test/*"),
        "synthetic": [Clip("kokoro", samples, labeller.aligned(samples, text)) for samples, text in synthetic],
    }
    return {kind: [clip for clip in found if clip.words] for kind, found in corpus.items()}
