"""Loads the recordings to fit on, and finds the words in them. Where there is no transcript they are model-labelled."""

import csv
import functools
import string
from typing import NamedTuple

import numpy as np
import pocketsphinx
import soundfile

from fitting.digits.moonshine import DIGIT_NAMES, DIGIT_OF_WORD, Transcriber

SPHINX_HOP = 160
HOLD_OUT_EVERY = 3
OTHER, UNSURE = "other", "unsure"

AN4_WORDS = (
    f"{' '.join(string.ascii_lowercase)} ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen "
    "nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand enter erase go help no repeat rub "
    "out start stop yes january february march april may june july august september october first second third"
)


class Word(NamedTuple):
    start: int
    end: int
    label: str
    """A digit's name, "oh", OTHER or UNSURE."""


class Clip(NamedTuple):
    speaker: str
    samples: np.ndarray
    words: list[Word]


def digit_strings(speech, folder):
    """Yields the speaker, path and words of each."""
    with (speech / folder / "transcripts.csv").open() as table:
        for row in csv.DictReader(table):
            yield row["speaker"], speech / folder / row["file"], row["words"]


def is_accented(path):
    """These come from the Free Spoken Digit Dataset, whose licence lets nothing that ships be fitted on them."""
    return path.parent.name == "spoken-digits" and not path.name.startswith(("cen", "an"))


def held_out(speech):
    """The speakers that the fit never hears."""
    names = set()
    for folder in ("spoken-digits", "children-digits"):
        strings = list(digit_strings(speech, folder))
        names |= {speaker for speaker, path, _ in strings if is_accented(path)}
        names |= set(sorted({speaker for speaker, _, _ in strings} - names)[1::HOLD_OUT_EVERY])
    return names


def read(path):
    return soundfile.read(path, dtype="float32")[0]


class Labeller:
    def __init__(self):
        self._sphinx = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL", beam=1e-70, wbeam=1e-50)

    @functools.cached_property
    def _transcriber(self):
        return Transcriber()

    def aligned(self, samples, text):
        """The digits of a transcript. Empty if they cannot be found."""
        self._sphinx.set_align_text(text)
        found = self._decode(samples)
        return [Word(*each) for each in found] if len(found) == len(text.split()) else []

    def agreed(self, samples):
        """A word is a digit, or is none, only where pocketsphinx and Moonshine both say so."""
        grammar = f"#JSGF V1.0; grammar g; public <g> = ({' | '.join([*DIGIT_NAMES, *AN4_WORDS.split()])})+;"
        self._sphinx.add_jsgf_string("words", grammar)
        self._sphinx.activate_search("words")
        found, heard = self._decode(samples), self._transcriber.words(samples)
        unplaced = {word for word in heard if word in DIGIT_OF_WORD} - {word for *_, word in found}

        def label(word):
            if word in DIGIT_NAMES:
                return word if word in heard else UNSURE
            return UNSURE if word == "o" or (unplaced and word not in heard) else OTHER

        return [Word(*at, label(word)) for *at, word in found]

    def sentence(self, samples):
        """Read speech, all of it OTHER unless it may be a string of digits."""
        heard = self._transcriber.words(samples)
        return [Word(0, len(samples), UNSURE if sum(word in DIGIT_NAMES for word in heard) > 1 else OTHER)]

    def _decode(self, samples):
        dither = np.random.default_rng(0).normal(0, 4, len(samples))  # digital silence derails the aligner
        self._sphinx.start_utt()
        pcm = (samples / np.abs(samples).max() * 16_000 + dither).astype(np.int16)
        self._sphinx.process_raw(pcm.tobytes(), full_utt=True)
        self._sphinx.end_utt()
        return [
            (part.start_frame * SPHINX_HOP, (part.end_frame + 1) * SPHINX_HOP, part.word.partition("(")[0])
            for part in self._sphinx.seg() or ()
            if part.word[0].isalpha()
        ]


def load_corpus(speech, synthetic):
    """The clips of each kind."""
    labeller, unheard = Labeller(), held_out(speech)

    def strings(folder):
        rows = [(name, read(path), text) for name, path, text in digit_strings(speech, folder) if name not in unheard]
        return [Clip(name, samples, labeller.aligned(samples, text)) for name, samples, text in rows]

    def clips(label, *patterns):
        paths = [(path.relative_to(speech).parts[1], path) for each in patterns for path in sorted(speech.glob(each))]
        return [Clip(name, samples := read(path), label(samples)) for name, path in paths if name not in unheard]

    def talk(samples):
        return [Word(0, len(samples), OTHER)]

    corpus = {
        "adults": strings("spoken-digits"),
        "children": strings("children-digits"),
        "commands": clips(talk, "background/commands*", "strangers/commands*/*"),
        "spelling": clips(labeller.agreed, "office/*/*/*"),
        "children's talk": clips(labeller.sentence, "children/*/*/*"),
        "talk": clips(talk, "background/libri*", "strangers/libri*/*", "learners/*/test/*"),
        "synthetic": [Clip("kokoro", samples, labeller.aligned(samples, text)) for samples, text in synthetic],
    }
    return {kind: [clip for clip in found if clip.words] for kind, found in corpus.items()}
