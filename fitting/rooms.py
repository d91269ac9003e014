"""This module simulates rooms, by adding reverberation and noise to recordings that have neither."""

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds

FIRST_REFLECTION: Seconds = 0.003
"""The reverberation starts this long after the direct sound. It was chosen as a path one metre longer."""


def reverberate(samples: Samples, rng: np.random.Generator, rt60: Seconds) -> Samples:
    """Adds a diffuse tail with the energy of the direct sound. Length, timing and level stay the same."""
    times = np.arange(round(rt60 * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.standard_normal(len(times)) * 10 ** (-3 * times / rt60) * (times >= FIRST_REFLECTION)
    response /= np.linalg.norm(response)
    response[0] = 1.0
    wet = convolve(samples, response)
    return wet * (_rms(samples) / _rms(wet))


def convolve(samples: Samples, response: Samples) -> Samples:
    """Filters the samples with an impulse response, and keeps their length."""
    size = 1 << (len(samples) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[: len(samples)].astype(np.float32)


def add_noise(samples: Samples, noise: Samples, snr_db: Decibels, rng: np.random.Generator) -> Samples:
    """Mixes in `noise`, looped from a random start. The ratio is of mean powers over the whole recording."""
    looped = np.resize(np.roll(noise, -int(rng.integers(len(noise)))), len(samples))
    # Some clips are mostly silence; the whole clip's level keeps a silent stretch from being amplified.
    gain = _rms(samples) / max(_rms(looped), _rms(noise) / 10) * 10 ** (-snr_db / 20)
    return np.clip(samples + gain * looped, -1, 1).astype(np.float32)


def _rms(samples: Samples) -> float:
    return max(float(np.sqrt(np.mean(np.square(samples)))), 1e-9)
