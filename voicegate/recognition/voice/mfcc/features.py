"""What the `mfcc` model takes from speech: a vector of cepstra for each usable frame, and a learnt embedding.

Stored voiceprints depend on every constant here. They were chosen by hand for the equal error rate on the benchmark
sets, and the bundle's `features.npz` was then fitted to them.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from voicegate.audio.spectrum import BANDS, Frames, cosine_transform
from voicegate.audio.units import Vectors
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.voice_activity import VOICED, SpeechFrames
from voicegate.recognition.voice.channel import band_powers
from voicegate.recognition.voice.codebook import squared_distances
from voicegate.recognition.voice.model import MFCC

FLOOR = 10 ** (-25 / 10)
"""Bands are floored this far under the frame's mean: deeper valleys show the codec and the room, not the speaker."""
CEPSTRA = 30
COHORT_RANKS = 256

_TRANSFORM = cosine_transform(BANDS, CEPSTRA)
_DELTAS = 12
_PITCH_CENTRES = np.linspace(np.log(70), np.log(400), 12, dtype=np.float32)
_TYPICAL_LOG_PITCH = 5.05
_CELL_TEMPERATURE = 3.0
"""A frame counts towards every background codeword whose squared distance is within about this of the nearest's."""


def describe(blocks: Sequence[SpeechFrames]) -> tuple[Vectors, Vectors]:
    """Returns MFCCs with deltas and pitch, for the codebooks, and the input of the learnt projection."""
    bands = np.array([speech.frames.bands for speech in blocks])
    periodicity = np.array([speech.frames.periodicity for speech in blocks])[..., None]
    log_pitch = np.array([speech.frames.log_pitch for speech in blocks])[..., None]
    usable = np.array([speech.usable for speech in blocks])
    voiced = periodicity > VOICED

    power = bands.mean(axis=2, keepdims=True)
    shape = bands / power
    cepstra = np.log(shape + FLOOR) @ _TRANSFORM
    moving = np.concatenate((np.log(power), cepstra[..., :_DELTAS]), axis=2)
    frame = np.arange(bands.shape[1])  # deltas stay inside a block, whose neighbours may never have been analysed
    deltas = moving[:, np.minimum(frame + 2, frame[-1])] - moving[:, np.maximum(frame - 2, 0)]

    mfcc = (cepstra, deltas, (log_pitch - _TYPICAL_LOG_PITCH) * voiced, periodicity)
    pitch_bumps = 2 * np.exp(-(((log_pitch - _PITCH_CENTRES) / 0.16) ** 2)) * voiced
    inputs = (shape, deltas / 4, pitch_bumps, 4 * periodicity - 1.5)
    return np.concatenate(mfcc, axis=2)[usable], np.concatenate(inputs, axis=2, dtype=np.float32)[usable]


def compress(inputs: Vectors) -> Vectors:
    """The projection's fixed first stage: band powers become log contrasts."""
    logs = np.log(inputs[:, :BANDS] + 1e-3)
    mean = logs.mean(axis=1, keepdims=True)
    return np.concatenate(((logs - mean) / 1.5, mean + 2, inputs[:, BANDS:]), axis=1)


def frames_and_embedding(blocks: Iterable[Block]) -> tuple[Vectors, Vectors] | None:
    """The scaled MFCCs of the usable frames, and the sum of their projections. None if there is no speech."""
    speech = [block.speech for block in blocks if block.speech]
    if not speech:
        return None
    fit = MFCC.arrays("features")
    mfcc, inputs = describe(speech)
    hidden = np.maximum(compress(inputs) @ fit["first"] + fit["first_bias"], 0)
    hidden = np.maximum(hidden @ fit["second"] + fit["second_bias"], 0)
    return mfcc * fit["scale"], hidden.sum(axis=0) @ fit["output"] + len(hidden) * fit["output_bias"]


def cell_statistics(frames: Vectors) -> dict[str, Vectors]:
    """For each codeword of the background codebook, how many frames lie near it, and the sum of their offsets."""
    background = MFCC.arrays("features")["background"]
    distances = squared_distances(frames, background)
    shares = np.exp((distances.min(axis=1, keepdims=True) - distances) / _CELL_TEMPERATURE)
    shares /= shares.sum(axis=1, keepdims=True)
    counts = shares.sum(axis=0)[:, None]
    return {"counts": counts, "residuals": shares.T @ frames - counts * background}


def cohort_through_channel(utterances: Sequence[Utterance]) -> Iterator[Vectors]:
    """The scaled MFCCs of each speaker of the shipped cohort, as if recorded through an enrolment's microphone.

    The cohort holds each band power as a rank. Read against the enrolment's own spread of powers, it takes on the
    enrolment's frequency response and noise floor.
    """
    quantiles = (np.arange(COHORT_RANKS) + 0.5) / COHORT_RANKS
    powers, cohort = np.quantile(band_powers(utterances), quantiles, axis=0).astype(np.float32), MFCC.arrays("cohort")
    for speaker in zip(*(cohort[name] for name in ("ranks", "periodicity", "log_pitch", "usable")), strict=True):
        blocks = [
            SpeechFrames(Frames(powers[ranks.astype(int), np.arange(BANDS)], periodicity, pitch), usable > 0, 0, 0, 0)
            for ranks, periodicity, pitch, usable in zip(*speaker, strict=True)
        ]
        yield describe(blocks)[0] * MFCC.arrays("features")["scale"]
