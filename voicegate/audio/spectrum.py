"""This module does the short-time analysis of speech: mel bands, cepstra, and each frame's pitch and periodicity."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import SAMPLE_RATE, Samples, Vectors

HOP = 160
"""The samples from one frame to the next. They make the 10 ms that is usual in speech analysis."""
WINDOW = 512
"""The samples in a frame. These 32 ms hold two periods of the lowest pitch that is looked for."""
BANDS = 48
"""The number of mel bands. The fitted parameters and the stored `mfcc` voiceprints depend on it."""
_BAND_RANGE = (80, 7400)
_FFT = 1024
"""The FFT is twice as long as the window, so that the autocorrelation does not wrap around."""
_PITCH_BINS = slice(6, 128)
"""Pitch is estimated from 94 to 2,000 Hz, which is above mains hum and holds the strong harmonics."""
_LAGS = np.arange(28, 256)
"""The pitch periods that are tried, in samples. They cover voices from 571 down to 63 Hz."""


def _mel_edges(bands: int, low: float, high: float) -> NDArray[np.float64]:
    return np.asarray(700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2)))


def mel_filters(bands: int, fft_size: int, rate: int, low: float, high: float) -> Vectors:
    """Returns triangular mel filters from `low` to `high` hertz, as a matrix from FFT bins to bands."""
    edges = _mel_edges(bands, low, high)
    hertz = np.fft.rfftfreq(fft_size, 1 / rate)[:, None]
    rising = (hertz - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - hertz) / (edges[2:] - edges[1:-1])
    return np.asarray(np.maximum(0, np.minimum(rising, falling)), np.float32)


def cosine_transform(bands: int, count: int) -> Vectors:
    """Returns the DCT-II matrix from log bands to cepstra 1 to `count`.

    Cepstrum 0 is only loudness, and is left out.
    """
    angles = np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(1, min(count + 1, bands)))
    return np.asarray(np.sqrt(2 / bands) * np.cos(angles), np.float32)


def power_spectra(samples: Samples, window: Samples, hop: int, fft_size: int) -> Vectors:
    """Returns a row of powers for each whole frame. `samples` must be contiguous float32, as it is not copied."""
    count = (len(samples) - len(window)) // hop + 1
    frames = np.ndarray((count, len(window)), np.float32, samples, strides=(4 * hop, 4))
    padded = np.zeros((count, fft_size), np.float32)  # numpy transforms several rows at once only if it need not pad
    np.multiply(frames, window, out=padded[:, : len(window)])
    return np.asarray(np.square(np.abs(np.fft.rfft(padded))))


def _autocorrelation_matrix(window: Samples) -> Vectors:
    """Returns the matrix that turns the pitch bins of a spectrum into the autocorrelation at each lag."""
    bins = np.arange(_FFT // 2 + 1)[_PITCH_BINS]
    taper = np.correlate(window, window, "full")[len(window) - 1 :]
    # Undoing only part of the window's taper favours the true period over its multiples.
    return np.asarray(np.cos(2 * np.pi * np.outer(bins, _LAGS) / _FFT) / (taper[_LAGS] / taper[0]) ** 0.7, np.float32)


_HAMMING = np.hamming(WINDOW).astype(np.float32)
_PRE_EMPHASIS = np.abs(1 - 0.97 * np.exp(-2j * np.pi * np.fft.rfftfreq(_FFT))).astype(np.float32) ** 2
BAND_CENTRES = _mel_edges(BANDS, *_BAND_RANGE)[1:-1]
"""In hertz."""
_FILTERS = mel_filters(BANDS, _FFT, SAMPLE_RATE, *_BAND_RANGE) * _PRE_EMPHASIS[:, None]
_AUTOCORRELATION = _autocorrelation_matrix(_HAMMING)
_LOG_PITCH = np.log(SAMPLE_RATE / _LAGS).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Frames:
    """This is the analysis of some audio. Each field has a row or an entry for every 10 ms frame."""

    bands: Vectors
    """The power in each mel band."""
    periodicity: Vectors
    """The height of the autocorrelation's peak, which is near 0 for noise and grows with voicing."""
    log_pitch: Vectors
    """The natural logarithm of the pitch in hertz. It means nothing where the periodicity is low."""


def analyse(samples: Samples) -> Frames:
    """Analyses every whole frame of `samples`."""
    power = power_spectra(samples, _HAMMING, HOP, _FFT)
    # The spectrum is flattened, because one strong formant would otherwise pass for the pitch.
    flattened = np.sqrt(power[:, _PITCH_BINS])
    correlation = flattened @ _AUTOCORRELATION
    periodicity = correlation.max(axis=1) / (flattened.sum(axis=1) + 1e-9)
    return Frames(power @ _FILTERS + np.float32(1e-12), periodicity, _LOG_PITCH[correlation.argmax(axis=1)])
