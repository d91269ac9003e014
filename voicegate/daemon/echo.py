"""Takes the spoken code out of what the microphone hears, so that people may answer while it plays."""

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.daemon.echo_canceller import FRAME, EchoCanceller
from voicegate.daemon.prompts import Prompt
from voicegate.recognition.digits.reading import Spans

LATEST_ECHO: Seconds = 2.6
"""A Bluetooth loudspeaker may be two seconds late."""
_LOWEST_HERTZ = 200
_SURE_STEP, _FAINT_STEP = 6.5, 2.8
"""Of `_likeness`: to begin cancelling, and to refuse an answer that also keeps step with the prompt."""

# In samples.
_TAIL, _HEAD_ROOM = 6400, 160
_PROBE, _RECENT, _LEAST_ECHO = 14_000, 17_000, 2000
_BEFORE, _AFTER = 1000, 320
_IN_STEP, _SLACK = 1800, 3200
_RINGING = 8000


def _likeness(heard: Samples, played: Samples) -> Samples:
    """For each delay, by what factor the power of the whitened cross-correlation steps up there.

    A peak would not do: a loudspeaker that faces away reaches the microphone only by its reflections.
    """
    size = 1 << (len(heard) + len(played) + _BEFORE + _AFTER).bit_length()
    cross = np.fft.rfft(_faded(heard), size) * np.fft.rfft(_faded(played), size).conj()
    cross[: size * _LOWEST_HERTZ // SAMPLE_RATE] = 0
    power = np.square(np.roll(np.fft.irfft(cross / (np.abs(cross) + 1e-9)), _BEFORE))
    sums, count = np.cumsum(power + 0.1 / size, dtype=np.float64), len(heard)
    first, middle, last = sums[:count], sums[_BEFORE:][:count], sums[_BEFORE + _AFTER :][:count]
    return np.asarray((last - middle) / _AFTER / ((middle - first) / _BEFORE), np.float32)


def _faded(samples: Samples) -> Samples:
    """Two sharp edges would correlate."""
    to_edge = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
    return np.asarray(samples * np.minimum(to_edge / FRAME, 1), np.float32)


class EchoFilter:
    """Counts time in samples from the start of the last code. Audio with no echo in it passes untouched."""

    def __init__(self) -> None:
        self._rest: Samples = np.zeros(0, np.float32)
        self._prompt, self._playing = Prompt(self._rest, []), self._rest
        self._heard: list[Samples] = []
        self._canceller: EchoCanceller | None = None
        self._at = self._delay = 0
        self._sound_ends = -_RINGING

    @property
    def is_audible(self) -> bool:
        """Whether the microphone may be hearing the gate."""
        return self._at < self._sound_ends + self._delay + _RINGING

    def expect_code(self, prompt: Prompt, is_played: bool = True) -> None:
        self._prompt, self._heard, self._canceller, self._at = prompt, [], None, 0
        self._playing = prompt.samples if is_played else prompt.samples[:0]
        self._sound_ends = len(prompt.samples) if is_played else -self._delay - _RINGING

    def expect_remark(self, sound: Samples) -> None:
        """It cuts the code short. Nothing is listened for meanwhile, so it is not cancelled."""
        self._playing, self._sound_ends = self._playing[: self._at], self._at + len(sound)

    def forget(self) -> None:
        """The code has ended, so its audio need not be kept."""
        self._prompt = self._prompt._replace(middles=[])

    def clean(self, samples: Samples) -> Samples:
        """May hold back a few milliseconds until the next call."""
        is_searching = not self._canceller and len(self._playing) and self._at < LATEST_ECHO * SAMPLE_RATE + _PROBE // 2
        self._heard = [*self._heard, samples] if self._prompt.middles or is_searching else []
        samples = np.concatenate((self._rest, samples)) if len(self._rest) else samples
        start, self._rest = self._at, samples[:0]
        if is_searching:
            self._search(np.concatenate(self._heard))
        if self._canceller and start < self._delay + len(self._playing) + _TAIL:
            samples, self._rest = np.split(samples, [len(samples) // FRAME * FRAME])
            samples = self._canceller.cancel(samples, self._played(start, start + len(samples)))
        self._at += len(samples)
        return samples

    def is_prompt(self, spans: Spans) -> bool:
        """Whether half of an answer's digits keep step with a copy of the prompt, on time or played back later."""
        if not self._heard:
            return False
        lags = np.mean(spans, axis=1) - self._prompt.middles
        in_step = np.abs(lags[:, None] - lags) < _IN_STEP
        if 2 * in_step.sum(axis=1).max() < len(lags):
            return False
        start = int(lags[in_step[in_step.sum(axis=1).argmax()]].mean()) + _RINGING - _SLACK
        heard = np.pad(np.concatenate(self._heard), (_RINGING, 2 * _SLACK))[max(start, 0) :]
        likeness = _likeness(heard[: len(self._prompt.samples) + 2 * _SLACK], self._prompt.samples)
        return bool(likeness[: 2 * _SLACK].max() > _FAINT_STEP)

    def _search(self, heard: Samples) -> None:
        recent = heard[-_RECENT:]
        likeness = _likeness(recent, self._playing[: min(_PROBE, len(recent))])[:-_LEAST_ECHO]
        if likeness.max(initial=0) < _SURE_STEP:
            return
        self._delay = delay = len(heard) - len(recent) + int(likeness.argmax())
        self._canceller = EchoCanceller()
        start = self._at - max(self._at - delay, 0) // FRAME * FRAME
        self._canceller.cancel(heard[start : self._at], self._played(start, self._at))

    def _played(self, start: int, end: int) -> Samples:
        return np.pad(self._playing, (self._delay, end + _HEAD_ROOM))[start + _HEAD_ROOM : end + _HEAD_ROOM]
