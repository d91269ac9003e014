"""Other people's speech, as it would sound through an enrolment's microphone."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from voicegate.audio.fitted import fitted
from voicegate.audio.spectrum import BANDS, Frames
from voicegate.audio.utterance import Utterance
from voicegate.audio.vad import Speech
from voicegate.voice.channel import band_powers

FITTED = Path(__file__).with_name("cohort.npz")
RANKS = 256


def strangers_at_the_same_microphone(utterances: Sequence[Utterance]) -> Iterator[list[Speech]]:
    """The shipped cohort holds each band power as a rank. Read against this enrolment's own spread of powers, it
    takes on the enrolment's frequency response and noise floor.
    """
    powers = np.quantile(band_powers(utterances), (np.arange(RANKS) + 0.5) / RANKS, axis=0).astype(np.float32)
    cohort = fitted(FITTED)
    for speaker in zip(*(cohort[name] for name in ("ranks", "periodicity", "log_pitch", "usable")), strict=True):
        yield [
            Speech(Frames(powers[ranks.astype(int), np.arange(BANDS)], periodicity, log_pitch), usable > 0, 0, 0, 0)
            for ranks, periodicity, log_pitch, usable in zip(*speaker, strict=True)
        ]
