"""This module simulates small loudspeakers, microphones, and the sounds that someone might make beside a playback.

A response is a function from frequencies in hertz to gains. No measured loudspeaker is used here, so that those
can test what is fitted on these.
"""

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples

Curve = NDArray[np.floating]
Response = Callable[[Curve], Curve]

_GRID = np.geomspace(20, SAMPLE_RATE / 2, 400)
_LEAST_LOSS: Decibels = 9.0
"""A small loudspeaker loses at least this much from 150 to 450 Hz. Any less is within what rooms and voices vary by."""


def filtered(samples: Samples, *responses: Response) -> Samples:
    """Passes the samples through the responses. They have no phase, since a room scrambles that anyway."""
    size = scipy.fft.next_fast_len(len(samples) + 2048, real=True)
    gains = np.interp(scipy.fft.rfftfreq(size, 1 / SAMPLE_RATE), _GRID, 10 ** (decibels(_GRID, *responses) / 20))
    return scipy.fft.irfft(scipy.fft.rfft(samples, size) * gains.astype(np.float32), size)[: len(samples)]


def decibels(hertz: Curve, *responses: Response) -> Curve:
    """The gain of these responses in a row."""
    return sum((20 * np.log10(each(hertz)) for each in responses), np.zeros(len(hertz)))


def high_pass(corner: float, order: int = 2, resonance: float = 0.707) -> Response:
    """A `resonance` above 0.707 gives a peak at the corner."""

    def response(hertz: Curve) -> Curve:
        ratio = hertz / corner
        steeper = 1 / np.hypot(1, ratio ** (2.0 - order)) if order > 2 else 1
        return steeper * ratio**2 / np.hypot(1 - ratio**2, ratio / resonance)

    return response


def low_pass(corner: float, order: int) -> Response:
    return lambda hertz: 1 / np.hypot(1, (hertz / corner) ** order)


def low_shelf(corner: float, gain: Decibels) -> Response:
    return lambda hertz: 10 ** (gain / 20 / (1 + (hertz / corner) ** 4))


def ripple(rng: np.random.Generator, depth: Decibels) -> Response:
    """Random peaks and dips, about half an octave wide, with this standard deviation."""
    centres = np.arange(5, 13.5, 0.5) + rng.uniform(0, 0.5)
    gains = rng.normal(0, depth, len(centres))
    return lambda hertz: 10 ** (np.interp(np.log2(hertz), centres, gains) / 20)


def small_loudspeaker(rng: np.random.Generator, boost: Response | None = None) -> Response:
    """With `boost`, this is one that still lacks most of its low end when that is played through it."""
    while True:
        levels = decibels(_GRID, response := _driver_in_a_case(rng), *filter(None, [boost]))
        loss = levels[(_GRID > 700) & (_GRID < 3500)].mean() - levels[(_GRID > 150) & (_GRID < 450)].mean()
        # The mildest matter most, since the fit must find its limit among them.
        if loss >= _LEAST_LOSS and rng.random() < np.exp((_LEAST_LOSS - loss) / 10):
            return response


def _driver_in_a_case(rng: np.random.Generator) -> Response:
    """The driver rolls off below its resonance, and the case lets a little of the low end through."""
    driver = high_pass(rng.uniform(350, 1200), rng.choice([2, 2, 4]), rng.uniform(0.5, 2))
    leak, colour = 10 ** (-rng.uniform(10, 35) / 20), ripple(rng, rng.uniform(1, 4))
    tilt = low_shelf(rng.uniform(1000, 3000), rng.uniform(-8, 3))
    return lambda hertz: np.hypot(driver(hertz), leak) * colour(hertz) * tilt(hertz)


def distorted(samples: Samples, drive: float) -> Samples:
    """Soft clipping, as of an amplifier or a cone at its limit. With a `drive` of 1, the peaks just begin to bend."""
    return np.tanh(drive * samples / np.abs(samples).max()).astype(np.float32)


def microphone(rng: np.random.Generator) -> list[Response]:
    """A USB microphone, a phone's or a headset's: with a low cut, more or less bass, and a colour of its own."""
    return [high_pass(rng.uniform(30, 180)), low_shelf(rng.uniform(150, 400), rng.uniform(-5, 6)), ripple(rng, 1.5)]


def doorbell(rng: np.random.Generator) -> list[Response]:
    """A microphone that has no low end, and mostly no high end either."""
    top = low_pass(rng.choice([3400, 3800, 7500]), 30)
    return [high_pass(rng.uniform(200, 350), rng.choice([2, 4, 8, 20])), top, ripple(rng, 1.5)]


def _slowly_varying(rng: np.random.Generator, length: int, per_second: float) -> Samples:
    points = rng.standard_normal(int(length / SAMPLE_RATE * per_second) + 2)
    return np.interp(np.linspace(0, len(points) - 1, length), np.arange(len(points)), points).astype(np.float32)


def _tone(pitch: Samples, gains: Curve) -> Samples:
    phase = (2 * np.pi * np.cumsum(pitch, dtype=np.float64) / SAMPLE_RATE % (2 * np.pi)).astype(np.float32)
    return sum(np.float32(gain) * np.sin(number * phase) for number, gain in enumerate(gains, 1))


def hum(rng: np.random.Generator, length: int) -> Samples:
    """A steady tone, as of the mains, a motor or a tone generator, with up to five overtones."""
    pitch = rng.choice([50, 60, 100, 120, rng.uniform(80, 300), rng.uniform(80, 300)])
    return _tone(np.full(length, pitch, np.float32), rng.uniform(0.3, 0.9) ** np.arange(rng.integers(1, 7)))


def humming(rng: np.random.Generator, length: int) -> Samples:
    """Someone who hums with closed lips, and lets the pitch and the loudness wander."""
    pitch = rng.uniform(90, 260) * np.exp(rng.uniform(0.02, 0.12) * _slowly_varying(rng, length, 3))
    gains = rng.uniform(0.3, 0.7) ** np.arange(5) * rng.uniform(0.5, 1.5, 5)
    return _tone(pitch, gains) * np.exp(rng.uniform(0.1, 0.5) * _slowly_varying(rng, length, 4))


def rumble(rng: np.random.Generator, length: int) -> Samples:
    """Low noise that comes in gusts, as wind or traffic does."""
    noise = filtered(rng.standard_normal(length, np.float32), low_pass(rng.uniform(50, 400), rng.choice([1, 2, 4])))
    return noise * np.exp(rng.uniform(0, 0.8) * _slowly_varying(rng, length, 3))
