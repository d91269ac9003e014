"""Checks that an answer says the code, and finds the speech that carries it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.errors import ModelError
from voicegate.models import moonshine
from voicegate.words.aligner import carrying_frames, runs
from voicegate.words.decoder import DigitDecoder
from voicegate.words.encoder import HOP, OFFSET, Encoder
from voicegate.words.states import StateClassifier, by_digit
from voicegate.words.verdict import LEAST_LOG_PROBABILITY, admitted_codes
from voicegate.words.vocabulary import Vocabulary

SHORTEST_ANSWER: Seconds = 0.2
LONGEST_ANSWER: Seconds = 20.0
"""Bounds the work, which grows with the square of the length."""
LEAST_DIGIT_SPEECH: Seconds = 0.7


@dataclass(frozen=True)
class Reading:
    spans: list[tuple[int, int]] | None = None
    """The sample ranges, in order, that carry the code; None unless exactly that code is said, once.

    Check the speaker on these ranges alone: the rest may be someone else's recording.
    """
    digits: str = ""
    """The likeliest reading, if the speech is digits and nothing else."""
    has_digits: bool = False
    """Whether enough digits were said to make this an answer, right or wrong, and not passing talk."""


class CodeReader:
    def __init__(self, folder: Path) -> None:
        """`folder` holds the files of `moonshine.FILES` at their paths on the hub. Nothing is downloaded."""
        for name in moonshine.FILES:
            if not (folder / name).is_file():
                raise ModelError(f"The digit recogniser lacks {folder / name}; run `voicegate model`.")
        self._encoder = Encoder(folder / moonshine.ENCODER)
        self._decoder = DigitDecoder(folder / moonshine.DECODER, Vocabulary(folder / moonshine.TOKENIZER))
        self._classifier = StateClassifier.load()

    def read(self, samples: Samples, code: str) -> Reading:
        if not SHORTEST_ANSWER <= len(samples) / SAMPLE_RATE <= LONGEST_ANSWER or not np.isfinite(samples).all():
            return Reading()
        frames = self._encoder.encode(samples)
        probabilities = self._classifier.probabilities(frames)
        digit_seconds = np.count_nonzero(by_digit(probabilities).max(axis=1) > 0.8) * HOP / SAMPLE_RATE
        if not digit_seconds:
            return Reading()
        readings = self._decoder.read(frames, LEAST_LOG_PROBABILITY)
        digits = max(readings, key=readings.__getitem__, default="")
        carrying = carrying_frames(probabilities, code) if code in admitted_codes(readings) else None
        if carrying is None:
            return Reading(None, digits, bool(digit_seconds >= LEAST_DIGIT_SPEECH))
        return Reading([(OFFSET + start * HOP, OFFSET + end * HOP) for start, end in runs(carrying)], code, True)
