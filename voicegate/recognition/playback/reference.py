"""This module holds the spectrum that a member's live voice has, from their enrolment and from this door's microphone.

Nothing that a door hears can make a reference thinner. Otherwise a played recording could teach it to accept the next.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from voicegate.audio.spectrum import BAND_CENTRES
from voicegate.audio.units import Decibels, Vectors

# These values were set by hand. `benchmarks.playback` measures their effect.
_BASS = (BAND_CENTRES > 150) & (BAND_CENTRES < 450)
_LOWEST_TESTED_HERTZ = 205
_LEAST_LOW_END: Decibels = -17.0
"""The lowest harmonics of nearly every live voice reach this level, unless the microphone cuts them off."""
_LEAST_ACCEPTS, _ACCEPTS_REMEMBERED = 3, 8
_FULLER_BY: Decibels = 3.0
"""Live accepts replace a reference only if they have this much more bass, so that chance does not push it ever up."""


@dataclass(frozen=True, eq=False)
class VoiceSpectrum:
    """This sums up how some speech sounds through one microphone."""

    levels: Vectors
    """How loud each band gets, in dB against the middle of the spectrum."""
    log_pitch: float | None
    """The median. It is None for a voiceprint of format 1, which kept no pitch."""

    @classmethod
    def of_voiceprint(cls, voiceprint: Mapping[str, Vectors]) -> Self:
        pitch = voiceprint.get("log_pitch")
        return cls(voiceprint["band_levels"].reshape(len(BAND_CENTRES)), None if pitch is None else float(pitch[0]))

    @property
    def has_low_end(self) -> bool:
        """Whether the voice's lowest harmonics came through. Those of a child lie higher than those of an adult."""
        highest = max(_LOWEST_TESTED_HERTZ, 1.1 * np.exp(self.log_pitch or 0))
        return bool(self.levels[highest >= BAND_CENTRES].max() >= _LEAST_LOW_END)


@dataclass(frozen=True, eq=False)
class Reference(VoiceSpectrum):
    """This is the spectrum that the playback check expects of one of a member's voiceprints."""

    recent: VoiceSpectrum | None = None
    """How their recent live accepts sounded. It shows whether the microphone has a low end, and decides nothing."""


@dataclass(frozen=True, eq=False)
class LiveSpectrum:
    """This is what a door has learnt of how one member sounds at its own microphone."""

    mean: Vectors
    """The levels of their recent live accepts."""
    fullest: Vectors
    """The levels that the check expects. They start as the enrolment's, and can only gain bass."""
    accepts: int

    def after(self, levels: Vectors) -> Self:
        """Takes the levels of one more live accept."""
        accepts = self.accepts + 1
        mean = np.asarray(self.mean + (levels - self.mean) / min(accepts, _ACCEPTS_REMEMBERED), np.float32)
        is_fuller = accepts >= _LEAST_ACCEPTS and (mean - self.fullest)[_BASS].mean() >= _FULLER_BY
        return type(self)(mean, mean if is_fuller else self.fullest, accepts)

    def differs_from(self, earlier: Self) -> bool:
        """Whether the door's roster should be built again. The mean is taken up only now and then."""
        return self.fullest is not earlier.fullest or self.accepts % _ACCEPTS_REMEMBERED == _LEAST_ACCEPTS

    def applied_to(self, enrolled: Reference) -> Reference:
        recent = VoiceSpectrum(self.mean, enrolled.log_pitch) if self.accepts >= _LEAST_ACCEPTS else None
        return replace(enrolled, levels=self.fullest, recent=recent)


@dataclass(frozen=True, eq=False)
class DoorMicrophone:
    """This is what a door's members, taken together, show of its microphone."""

    usual_levels: Vectors
    """Those of the typical member. They hold even if a few members enrolled through another microphone."""
    members: int
    has_low_end: bool
    """This is judged by live accepts or, until there are enough of them, by the enrolments."""

    @classmethod
    def of(cls, members: Sequence[Reference]) -> Self:
        heard: Sequence[VoiceSpectrum] = [each.recent for each in members if each.recent] or members
        usual = np.asarray(np.median([each.levels for each in members], axis=0), np.float32)
        return cls(usual, len(members), 2 * sum(each.has_low_end for each in heard) >= len(heard))
