"""This module defines a member's digit codebooks, and what they look like in the room and noise of a recording."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from voicegate.audio.spectrum import BANDS
from voicegate.audio.units import Seconds, Vectors
from voicegate.recognition.digits.own.features import DELTA_REACH, FRAME_SECONDS, Conditions, whitened
from voicegate.recognition.voice.codebook import squared_distances

DIGITS, STATES = 10, 16
"""Each digit has this many codewords, which are passed in order. Stored codebooks depend on the number."""
ARRAYS = ("digit_states", "digit_frames")
"""These are the names under which a voiceprint holds the codebooks."""

# These were chosen for the share of codes that are read right in `own-digits/arabic`, in quiet and in a noisy hall.
ECHO_SHARE = 0.3
"""This share of a codeword's power is delayed, as a room would delay it. It costs little where there is no echo."""
_RT60: Seconds = 0.4
_COARSE_STEP = 4
"""To find the likeliest members, only every fourth codeword is searched."""


@dataclass(frozen=True, eq=False)
class DigitCodebooks:
    """These are one person's ten left-to-right codebooks. Leading axes may hold those of several people."""

    states: Vectors
    """The mean log power in each band, relative to the level of speech, by digit and then by state."""
    frames: Vectors
    """The mean length of each digit."""

    @classmethod
    def of_voiceprints(cls, voiceprints: Sequence[Mapping[str, Vectors]]) -> list[Self]:
        """The codebooks of those voiceprints that have any. It raises `ValueError` if one has the wrong shape."""
        return [
            cls(each[ARRAYS[0]].reshape(DIGITS, STATES, BANDS), each[ARRAYS[1]].reshape(DIGITS).clip(1))
            for each in voiceprints
            if ARRAYS[0] in each
        ]

    @classmethod
    def stacked(cls, several: Sequence[Self], step: int = 1) -> Self:
        """Joins several people's codebooks. A `step` above 1 leaves out states."""
        states = np.array([each.states[:, step // 2 :: step] for each in several])
        return cls(states, np.array([each.frames for each in several]))

    def arrays(self) -> dict[str, Vectors]:
        """What a voiceprint stores. Half precision is enough, and halves what a building must send."""
        return {name: array.astype(np.float16) for name, array in zip(ARRAYS, (self.states, self.frames), strict=True)}

    @functools.cached_property
    def _state_seconds(self) -> Vectors:
        return np.asarray(self.frames[..., None, None] * np.float32(FRAME_SECONDS / self.states.shape[-2]))

    @functools.cached_property
    def _reverberant(self) -> Vectors:
        """The band powers with an echo, and with a state of silence before and after each digit."""
        powers = np.pad(np.exp(self.states), [(0, 0)] * (self.states.ndim - 2) + [(1, 1), (0, 0)])
        order = np.arange(powers.shape[-2], dtype=np.float32)
        lag, decay = order[:, None] - order, 10 ** (-6 * self._state_seconds / _RT60)
        echo = (lag > 0) * (1 - decay) * decay ** np.maximum(lag - 1, 0)
        return np.asarray((1 - ECHO_SHARE) * powers + ECHO_SHARE * echo @ powers)

    def codewords(self, conditions: Conditions) -> Vectors:
        """The features that each state should have in a recording, by digit and then by state."""
        static = conditions.noisy_cepstra(self._reverberant)
        per_reach = np.minimum(DELTA_REACH * FRAME_SECONDS / self._state_seconds, 1.5)
        return np.concatenate((static[..., 1:-1, :], per_reach * (static[..., 2:, :] - static[..., :-2, :])), axis=-1)


def distortion(frames: Vectors, codewords: Vectors) -> Vectors:
    """The distortion of each frame (row) against each codeword (further axes). Neither is whitened yet.

    It grows as the logarithm of the squared distance, so that a bark or a cough cannot outweigh a word.
    """
    width = frames.shape[1]
    distances = squared_distances(whitened(frames), whitened(codewords.reshape(-1, width)))
    return np.asarray(np.log(distances / width + 0.5).reshape(len(frames), *codewords.shape[:-1]))


def latest_digit_arrays(voiceprints: Sequence[Mapping[str, Vectors]]) -> dict[str, Vectors]:
    """The arrays of the last of these voiceprints that has digits, if any. They serve with every speaker model."""
    return next((each.arrays() for each in reversed(DigitCodebooks.of_voiceprints(voiceprints))), {})


class DigitRoster:
    """This holds the digit codebooks of a door's members. A member has a set for each enrolment with digits."""

    def __init__(self, by_name: Mapping[str, Sequence[DigitCodebooks]]) -> None:
        self.by_name = {name: own for name, own in by_name.items() if own}
        self._all = [(name, each) for name, own in self.by_name.items() for each in own]

    def only(self, name: str) -> Self:
        return type(self)({name: self.by_name.get(name, ())})

    @functools.cached_property
    def _coarse(self) -> DigitCodebooks:
        return DigitCodebooks.stacked([each for _, each in self._all], _COARSE_STEP)

    def likeliest(self, frames: Vectors, conditions: Conditions, count: int) -> list[tuple[str, DigitCodebooks]]:
        """The named sets with the least distortion for some frames of speech, whatever the order of their codewords."""
        if len(self._all) <= count:
            return self._all
        each = distortion(frames, self._coarse.codewords(conditions)).reshape(len(frames), len(self._all), -1)
        return [self._all[index] for index in each.min(axis=2).sum(axis=0).argsort()[:count]]
