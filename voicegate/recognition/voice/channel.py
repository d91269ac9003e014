"""What the microphone and the room did to an enrolment.

They do the same to a stranger at that door. Left uncorrected, a thin or noisy microphone lets most strangers in.
"""

from collections.abc import Sequence

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.audio.utterance import Utterance

MID_BANDS = slice(8, 35)  # 450 Hz to 3.4 kHz, which every microphone passes
LOUD_QUANTILE = 0.95
"""A band's level is this quantile of its power, which depends less on the words and the noise than its mean does."""


def band_powers(utterances: Sequence[Utterance]) -> Vectors:
    """The power in each mel band (column) of each usable frame (row)."""
    speech = [block.speech for utterance in utterances for block in utterance.blocks if block.speech]
    return np.concatenate([each.frames.bands[each.usable] for each in speech])


def band_levels(utterances: Sequence[Utterance]) -> Vectors:
    """How loud each band gets, in dB against the middle of the spectrum."""
    levels = 10 * np.log10(np.quantile(band_powers(utterances), LOUD_QUANTILE, axis=0))
    return np.asarray(levels - levels[MID_BANDS].mean(), np.float32)


def dead_bands(levels: Vectors) -> float:
    """How many bands the microphone did not pass. The lowest two lie under most voices anyway."""
    # A band counts in part from 17 dB under the middle, and in full from 25 dB. Both were set by hand.
    return float(np.clip((-levels[2:] - 17) / 8, 0, 1).sum())
