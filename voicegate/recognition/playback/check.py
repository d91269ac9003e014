"""This module works out the odds that some speech came through a small loudspeaker.

Such a loudspeaker cannot make the lowest harmonics of a voice. But shouting, a step back and another microphone thin a
voice too, and a hum fills it in. So a small network weighs the loss against the pitch, the background, and whether the
low end rises and falls with the rest. `fitting.playback` fits it, and must be run again if its inputs change.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.parameters import network_log_odds
from voicegate.audio.spectrum import analyse
from voicegate.audio.units import Decibels, Vectors
from voicegate.audio.utterance import Utterance
from voicegate.audio.voice_activity import VOICED
from voicegate.recognition.playback.reference import DoorMicrophone, Reference, VoiceSpectrum
from voicegate.recognition.voice.channel import LOUD_QUANTILE, MID_BANDS

FITTED = Path(__file__).with_name("network.npz")
"""Its bias is set so that speech with log odds above 0 counts as played."""

_LOW_BANDS = 10
"""These reach up to 560 Hz."""
_FINE_BANDS = 12
"""Higher bands are averaged in fours, so that the network cannot learn the colour of a particular loudspeaker."""
_BACKGROUND_BLOCKS = 4
_FULL_DOOR = 4
"""The fit has doors of up to this many members."""
_FLOOR: Decibels = -45.0
"""Levels further below the voice than this show only the recording's own noise."""
_WIDEST_DIFFERENCE: Decibels = 25.0


@dataclass(frozen=True, eq=False)
class LowEnd:
    """This is what the check measures of an attempt, whoever it is then set against."""

    spectrum: VoiceSpectrum
    details: Vectors

    @classmethod
    def of(cls, utterance: Utterance) -> Self:
        """Each block is analysed as it was heard, so no frame spans a place where speech was cut out."""
        speech = [block.speech for block in utterance.blocks if block.speech]
        pauses = [block.samples for block in utterance.blocks if not block.speech][:_BACKGROUND_BLOCKS]
        frames = [each.frames for each in speech]
        everything = 10 * np.log10(np.concatenate([each.bands for each in (*frames, *map(analyse, pauses))]))
        usable = np.flatnonzero(np.concatenate([each.usable for each in speech]))
        peaks, common = _quantiles(everything[usable], LOUD_QUANTILE, 0.7)
        everything = np.maximum(everything - peaks[MID_BANDS].mean(), _FLOOR)
        periodicity = np.concatenate([each.periodicity for each in frames])[usable]
        voiced = usable[periodicity > min(VOICED, periodicity.mean() - 1e-6)]
        pitch = _quantiles(np.concatenate([each.log_pitch for each in frames])[voiced], 0.25, 0.5, 0.75)
        details = [
            (common - common[MID_BANDS].mean() - peaks + peaks[MID_BANDS].mean())[:_LOW_BANDS],
            *_low_against_middle(everything, usable),
            np.array([*pitch, periodicity.mean(), 1 / utterance.speech_seconds]),
        ]
        spectrum = VoiceSpectrum(peaks - peaks[MID_BANDS].mean(), float(pitch[1]))
        return cls(spectrum, np.concatenate(details, dtype=np.float32))

    def inputs(self, member: Reference, microphone: DoorMicrophone) -> Vectors:
        """What the network weighs, if this is taken to be that member's voice at that microphone."""
        heard, own, usual = map(_coarse, (self.spectrum.levels, member.levels, microphone.usual_levels))
        differences = np.concatenate((heard - own, usual - own)).clip(-_WIDEST_DIFFERENCE, _WIDEST_DIFFERENCE)
        pitch_rise = (self.spectrum.log_pitch or 0) - member.log_pitch if member.log_pitch else 0.0
        parts = differences, own[:_LOW_BANDS], self.details, [pitch_rise, 1 / min(microphone.members, _FULL_DOOR)]
        return np.concatenate(parts, dtype=np.float32)

    def playback_log_odds(self, member: Reference, microphone: DoorMicrophone) -> float:
        return network_log_odds(FITTED, self.inputs(member, microphone)).item()

    def can_be_checked(self, member: Reference, microphone: DoorMicrophone) -> bool:
        """Whether a small loudspeaker would show. It cannot where live speech lacks a low end too."""
        usual = VoiceSpectrum(microphone.usual_levels, member.log_pitch)
        return self.spectrum.has_low_end and (member.has_low_end or usual.has_low_end)


def _low_against_middle(levels: Vectors, usable: NDArray[np.intp]) -> list[Vectors]:
    """Shows whether the low end belongs to the voice. `levels` has a row for each frame, of speech or not.

    It returns the low bands in the pauses, the rest of the spectrum there, the low bands in the loud half of the
    speech, and each low band's correlation with the middle of the spectrum.
    """
    middle = 10 * np.log10((10 ** (levels[:, MID_BANDS] / 10)).mean(axis=1))
    (pauses,) = _quantiles(levels[middle.argsort()[: len(levels) // 5 + 1]], 0.8)
    (loud,) = _quantiles(levels[usable[middle[usable].argsort()[len(usable) // 2 :]], :_LOW_BANDS], 0.25)
    low, middle = levels[:, :_LOW_BANDS] - levels[:, :_LOW_BANDS].mean(axis=0), middle - middle.mean()
    # Adding 4 to the variances keeps a band that hardly changes from correlating by chance.
    correlation = middle @ low / len(middle) / np.sqrt((low.var(axis=0) + 4) * (middle.var() + 4))
    return [pauses[:_LOW_BANDS], np.array([pauses[MID_BANDS].mean(), pauses[-8:].mean()]), loud, correlation]


def _quantiles(rows: Vectors, *shares: float) -> Vectors:
    """Takes the nearest rank, which is several times quicker than `np.quantile`."""
    return np.sort(rows, axis=0)[[round(share * (len(rows) - 1)) for share in shares]]


def _coarse(levels: Vectors) -> Vectors:
    levels = np.maximum(levels, _FLOOR)
    return np.concatenate((levels[:_FINE_BANDS], levels[_FINE_BANDS:].reshape(-1, 4).mean(axis=1)))
