"""This module removes the spoken code from what the microphone hears, so that people may answer while it plays.

It finds the delay of the echo by cross-correlation with the prompt, and then hands both to the echo canceller.
"""

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.daemon.echo_canceller import FRAME, EchoCanceller
from voicegate.daemon.prompts import Prompt
from voicegate.recognition.digits.reading import Spans

# These values were chosen, not measured. `benchmarks.challenge` tries them with measured loudspeakers and rooms, but
# they have not been tried with a real loudspeaker.
LATEST_ECHO: Seconds = 2.6
"""The longest delay that is searched for. A Bluetooth loudspeaker or a doorbell may be two seconds late."""
_LOWEST_HERTZ = 200
"""Lower frequencies are ignored, since a small loudspeaker hardly plays them."""
_CLEAR_ONSET = 6.5
"""Cancelling begins once `_onset_strength` reaches this."""
_FAINT_ONSET = 2.8
"""This weaker onset is enough to refuse an answer whose digits also have the timing of the prompt."""

# The rest are counted in samples.
_CANCELLED_TAIL = 6400
"""Cancelling goes on for 0.4 s after the prompt's end, while its echo dies away."""
_REFERENCE_LEAD = 160
"""The canceller gets the prompt 10 ms early, in case the true delay is a little less than the one found."""
_SEARCHED_PROMPT = 14_000
"""The search for the delay uses only this much of the start of the prompt, to save CPU time."""
_SEARCHED_AUDIO = 17_000
"""It looks for that in only this much of the latest audio."""
_LEAST_OVERLAP = 2000
"""A delay is believed only once this much of the echo has been heard."""
_BEFORE_ONSET = 1000
_AFTER_ONSET = 320
"""An onset compares the mean power over this many samples after a delay with that over `_BEFORE_ONSET`."""
_SAME_LAG = 1800
"""Two digits keep the prompt's timing if their lags behind the prompt's digits differ by less than this."""
_LAG_TOLERANCE = 3200
"""A copy of the prompt is looked for this far on either side of the lag that the digits suggest."""
_REVERBERATION = 8000
"""A sound may be audible in the room for half a second after it ends."""
_LONG_AGO = -10 * SAMPLE_RATE


def _onset_strength(heard: Samples, played: Samples) -> Samples:
    """Returns, for each delay, the factor by which the power of the whitened cross-correlation steps up there.

    This is GCC-PHAT, except that it looks for a step and not a peak. A loudspeaker that faces away reaches the
    microphone only by its reflections, which make no single peak.
    """
    size = 1 << (len(heard) + len(played) + _BEFORE_ONSET + _AFTER_ONSET).bit_length()
    cross = np.fft.rfft(_faded(heard), size) * np.fft.rfft(_faded(played), size).conj()
    cross[: size * _LOWEST_HERTZ // SAMPLE_RATE] = 0
    power = np.square(np.roll(np.fft.irfft(cross / (np.abs(cross) + 1e-9)), _BEFORE_ONSET))
    sums, count = np.cumsum(power + 0.1 / size, dtype=np.float64), len(heard)
    first, middle, last = sums[:count], sums[_BEFORE_ONSET:][:count], sums[_BEFORE_ONSET + _AFTER_ONSET :][:count]
    return np.asarray((last - middle) / _AFTER_ONSET / ((middle - first) / _BEFORE_ONSET), np.float32)


def _faded(samples: Samples) -> Samples:
    """Fades both ends, because the sharp edges of two signals would correlate with each other."""
    to_edge = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
    return np.asarray(samples * np.minimum(to_edge / FRAME, 1), np.float32)


class EchoFilter:
    """The echo filter stands between the microphone and the session, and is told what the loudspeaker plays.

    It counts time in samples from the start of the last code. Audio with no echo in it passes untouched.
    """

    def __init__(self, is_remote: bool = False) -> None:
        """A remote loudspeaker, such as a doorbell's, is late by a different time for each sound."""
        self._is_remote = is_remote
        self._rest: Samples = np.zeros(0, np.float32)
        self._prompt, self._playing = Prompt(self._rest, []), self._rest
        self._heard: list[Samples] = []
        self._canceller: EchoCanceller | None = None
        self._position = self._delay = 0
        self._sound_ends = _LONG_AGO

    @property
    def is_audible(self) -> bool:
        """Whether the microphone may be hearing the gate."""
        is_delay_known = not self._is_remote or (self._canceller and self._prompt.middles)
        delay = self._delay if is_delay_known else LATEST_ECHO * SAMPLE_RATE
        return self._position < self._sound_ends + delay + _REVERBERATION

    def expect_code(self, prompt: Prompt, is_played: bool = True) -> None:
        """Notes that a code starts now. Even if its prompt is not played, `is_prompt` can recognise a copy of it."""
        self._prompt, self._heard, self._canceller, self._position = prompt, [], None, 0
        self._playing = prompt.samples if is_played else prompt.samples[:0]
        self._sound_ends = len(prompt.samples) if is_played else _LONG_AGO

    def expect_feedback(self, sound: Samples) -> None:
        """Notes that feedback starts now and cuts the code short. It is not cancelled, since no answer is open."""
        self._playing, self._sound_ends = self._playing[: self._position], self._position + len(sound)

    def end_code(self) -> None:
        """Notes that the code has ended, so that the audio heard during it is no longer kept."""
        self._prompt = self._prompt._replace(middles=[])

    def clean(self, samples: Samples) -> Samples:
        """Returns the samples without the prompt's echo. It may hold back a few milliseconds until the next call."""
        is_searching = (
            not self._canceller
            and len(self._playing)
            and self._position < LATEST_ECHO * SAMPLE_RATE + _SEARCHED_PROMPT // 2
        )
        self._heard = [*self._heard, samples] if self._prompt.middles or is_searching else []
        samples = np.concatenate((self._rest, samples)) if len(self._rest) else samples
        start, self._rest = self._position, samples[:0]
        if is_searching:
            self._find_delay(np.concatenate(self._heard))
        if self._canceller and start < self._delay + len(self._playing) + _CANCELLED_TAIL:
            samples, self._rest = np.split(samples, [len(samples) // FRAME * FRAME])
            samples = self._canceller.cancel(samples, self._reference(start, start + len(samples)))
        self._position += len(samples)
        return samples

    def is_prompt(self, spans: Spans) -> bool:
        """Says whether an answer is the gate's own prompt, heard at once or played back later.

        It is if half of its digits have the prompt's timing, and the prompt's waveform is found at that lag.
        """
        if not self._heard:
            return False
        lags = np.mean(spans, axis=1) - self._prompt.middles
        in_step = np.abs(lags[:, None] - lags) < _SAME_LAG
        if 2 * in_step.sum(axis=1).max() < len(lags):
            return False
        start = int(lags[in_step[in_step.sum(axis=1).argmax()]].mean()) + _REVERBERATION - _LAG_TOLERANCE
        heard = np.pad(np.concatenate(self._heard), (_REVERBERATION, 2 * _LAG_TOLERANCE))[max(start, 0) :]
        strength = _onset_strength(heard[: len(self._prompt.samples) + 2 * _LAG_TOLERANCE], self._prompt.samples)
        return bool(strength[: 2 * _LAG_TOLERANCE].max() > _FAINT_ONSET)

    def _find_delay(self, heard: Samples) -> None:
        """Looks for the prompt's echo. Once it is found, starts a canceller and trains it on the echo so far."""
        recent = heard[-_SEARCHED_AUDIO:]
        strength = _onset_strength(recent, self._playing[: min(_SEARCHED_PROMPT, len(recent))])[:-_LEAST_OVERLAP]
        if strength.max(initial=0) < _CLEAR_ONSET:
            return
        self._delay = delay = len(heard) - len(recent) + int(strength.argmax())
        self._canceller = EchoCanceller()
        start = self._position - max(self._position - delay, 0) // FRAME * FRAME
        self._canceller.cancel(heard[start : self._position], self._reference(start, self._position))

    def _reference(self, start: int, end: int) -> Samples:
        """Returns the part of the prompt whose echo is heard between these two positions."""
        return np.pad(self._playing, (self._delay, end + _REFERENCE_LEAD))[
            start + _REFERENCE_LEAD : end + _REFERENCE_LEAD
        ]
