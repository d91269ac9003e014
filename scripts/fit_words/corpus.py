"""Loads the recordings to fit on, and labels the digits in them by forced alignment."""

import csv
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from scripts.fit_words.synthetic import synthetic_strings
from voicegate.audio.units import Samples
from voicegate.words.states import QUIET, states_of
from voicegate.words.vocabulary import DIGIT_OF_WORD

SPHINX_HOP = 160
HOLD_OUT_EVERY = 3


class Labelled(NamedTuple):
    samples: Samples
    states: NDArray[np.int8]
    """One for each sample."""


@dataclass(frozen=True)
class Corpus:
    speakers: list[str]
    strings: list[list[Labelled]]
    """Each recording, cut before every digit but the first."""
    read_speech: list[Samples]
    single_words: list[Samples]
    spelling: list[Samples]
    """The digits' own speakers and microphone, so that neither gives a digit away."""
    noise: list[Samples]


def load_corpus(speech: Path) -> Corpus:
    with (speech / "spoken-digits/transcripts.csv").open() as table:
        rows = list(csv.DictReader(table))
    everyone = list(dict.fromkeys(row["speaker"] for row in rows))
    speakers = sorted(set(everyone) - set(everyone[::-HOLD_OUT_EVERY]))
    rows = [row for row in rows if row["speaker"] in speakers]
    strings = [_cut_into_digits(_read(speech / "spoken-digits" / row["file"]), row["words"]) for row in rows]
    strings += [_cut_into_digits(samples, words) for samples, words in synthetic_strings()]
    background = sorted(speech.glob("background/*.flac"))
    return Corpus(
        speakers=speakers,
        strings=[string for string in strings if string],
        read_speech=[_read(path) for path in background if not path.name.startswith("commands")],
        single_words=[_read(path) for path in background if path.name.startswith("commands")],
        spelling=[_read(path) for name in speakers for path in sorted(speech.glob(f"office/{name}/enroll/*.flac"))],
        noise=[_read(path) for path in sorted(speech.glob("noise/*-[01].flac"))],
    )


def _read(path: Path) -> Samples:
    samples: Samples = soundfile.read(path, dtype="float32")[0]
    return samples


def _cut_into_digits(samples: Samples, words: str) -> list[Labelled]:
    """Empty if the words cannot be aligned."""
    dither = np.random.default_rng(0).normal(0, 4, len(samples))  # digital silence derails the aligner
    pcm = (samples / np.abs(samples).max() * 16_000 + dither).astype(np.int16)
    sphinx = import_module("pocketsphinx").Decoder(lm=None, bestpath=False, loglevel="FATAL")
    sphinx.set_align_text(words)
    sphinx.start_utt()
    sphinx.process_raw(pcm.tobytes(), full_utt=True)
    sphinx.end_utt()

    states = np.full(len(samples), QUIET, np.int8)
    starts = []
    for segment in sphinx.seg() or ():
        if digit := DIGIT_OF_WORD.get(segment.word.partition("(")[0]):
            start, end = segment.start_frame * SPHINX_HOP, (segment.end_frame + 1) * SPHINX_HOP
            parts = states_of(digit)
            for part, state in zip(np.array_split(states[start:end], len(parts)), parts, strict=True):
                part[:] = state
            starts.append(start)
    if len(starts) != len(words.split()):
        return []
    return [Labelled(*cut) for cut in zip(np.split(samples, starts[1:]), np.split(states, starts[1:]), strict=True)]
