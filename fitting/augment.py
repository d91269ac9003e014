"""This module makes changed copies of speech for fitting. No acted or emotional recordings go into what ships."""

import numpy as np
import pyworld

from voicegate.audio.units import SAMPLE_RATE, Samples


def raise_voice(samples: Samples, rng: np.random.Generator, least: float = 1.2, most: float = 2.4) -> Samples:
    """Imitates a raised voice, with a higher and livelier pitch, a brighter spectrum and a higher first formant."""
    wave = samples.astype(np.float64)
    pitch, times = pyworld.dio(wave, SAMPLE_RATE, frame_period=10)
    envelope = pyworld.cheaptrick(wave, pitch, times, SAMPLE_RATE, fft_size=1024)
    breath = pyworld.d4c(wave, pitch, times, SAMPLE_RATE, fft_size=1024)
    middle = np.median(pitch[pitch > 0]) if pitch.any() else 100
    factor = rng.uniform(least, most)
    pitch = min(factor * middle, 440) * (pitch / middle) ** rng.uniform(1, 1.6)
    hertz = np.linspace(0, SAMPLE_RATE / 2, envelope.shape[1])
    source = hertz / (1 + rng.uniform(0, 0.2) * (factor - 1) * np.exp(-hertz / 1500))
    brightness = 10 ** (rng.uniform(0, 1.2) * (factor - 1) * np.interp(hertz, [200, 1200, 3500, 8000], [0, 1, 1, 0.3]))
    envelope = np.array([np.interp(source, hertz, frame) for frame in envelope]) * brightness
    raised = pyworld.synthesize(pitch, envelope, breath, SAMPLE_RATE, 10)
    return (raised * samples.std() / raised.std()).astype(np.float32)


def narrow(samples: Samples, rng: np.random.Generator) -> Samples:
    """Keeps only a part of the band, as a telephone, an intercom or a tiny microphone does."""
    spectrum = np.fft.rfft(samples)
    hertz = np.linspace(1, SAMPLE_RATE / 2, len(spectrum))
    low, high = rng.choice([20, rng.uniform(100, 500)]), rng.choice([3800, rng.uniform(3000, 6000)])
    steepness = rng.choice([4, 8, 60])
    gain = 1 / (1 + (low / hertz) ** 4) / (1 + (hertz / high) ** steepness)
    return np.fft.irfft(spectrum * gain, len(samples)).astype(np.float32)


def hiss(rng: np.random.Generator) -> Samples:
    """Returns five seconds of steady noise, of a random colour from white to rumbling."""
    return np.convolve(rng.standard_normal(80_000), rng.choice([0, 0.5, 0.9]) ** np.arange(40)).astype(np.float32)
