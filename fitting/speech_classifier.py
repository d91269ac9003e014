"""This script fits voicegate/audio/speech_classifier.npz, which tells speech from other pitched sounds.

    python -m fitting.speech_classifier SPEECH_DIR

Clips named *-2 are left out of a first fit, to measure it; the shipped fit uses them all.
"""

import sys
from pathlib import Path

import numpy as np
import soxr
from sklearn.neural_network import MLPClassifier

from fitting.augment import raise_voice
from fitting.output import network_arrays
from fitting.rooms import add_noise, reverberate
from voicegate.audio.files import read_file
from voicegate.audio.spectrum import HOP, WINDOW, analyse
from voicegate.audio.speech_classifier import FITTED, frame_features
from voicegate.audio.units import SAMPLE_RATE, Samples, Vectors
from voicegate.audio.voice_activity import BLOCK, VOICED

rng = np.random.default_rng(0)


def pitched_frames(samples: Samples) -> list[Vectors]:
    """Returns the classifier's features for each voiced frame of the louder blocks."""
    samples = np.asarray(samples, np.float32)
    least = 0.1 * samples.std()
    rows = []
    for start in range(0, len(samples) - BLOCK - WINDOW, BLOCK):
        block = samples[start : start + BLOCK + WINDOW - HOP]
        frames = analyse(block)
        if block.std() > least:
            rows.extend(frame_features(frames)[frames.periodicity > VOICED])
    return rows


def varied(samples: Samples, slowest: float, fastest: float, hiss: list[Samples]) -> Samples:
    """Returns the sound as if from a source of another size, through another microphone and in another room."""
    samples = soxr.resample(samples, SAMPLE_RATE * rng.uniform(slowest, fastest), SAMPLE_RATE)
    if rng.random() < 0.15:
        samples = soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE)
    samples = np.convolve(samples, [1, rng.uniform(-0.9, 0.9)], "same").astype(np.float32)
    if rng.random() < 0.5:
        samples = reverberate(samples, rng, rng.uniform(0.2, 0.7))
    return add_noise(samples, hiss[rng.integers(len(hiss))], rng.uniform(6, 45), rng)


def machine_sound() -> Samples:
    """Synthesises a random run of beeps, buzzers, sirens and chords."""
    notes = []
    for _ in range(6):
        time = np.arange(int(rng.uniform(0.15, 1) * SAMPLE_RATE)) / SAMPLE_RATE
        sweep = 1 + rng.choice([0, 0, 0, 0.3]) * np.sin(rng.uniform(1, 8) * time)
        note = 0
        for pitch in np.exp(rng.uniform(np.log(50), np.log(1500), rng.choice([1, 1, 2, 3]))):
            harmonics = np.arange(1, min(rng.choice([2, 5, 80]), 6000 / pitch), rng.choice([1, 2]))[:, None]
            phase = 2 * np.pi * np.cumsum(pitch * sweep) / SAMPLE_RATE
            note = note + (np.sin(harmonics * phase) / harmonics ** rng.uniform(0.5, 2)).sum(axis=0)
        notes += [note * np.exp(-rng.choice([0, 4]) * time), np.zeros(rng.integers(4000))]
    return (0.05 * np.concatenate(notes)).astype(np.float32)


def fit(
    speech: list[Vectors], other: list[Vectors]
) -> tuple[MLPClassifier, tuple[Vectors, Vectors], dict[str, Vectors]]:
    """Returns the network, the mean and spread of its inputs, and the weights to ship, which have those folded in."""
    rows = np.array(speech + other)
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    net = MLPClassifier((64,), alpha=0.02, batch_size=512, max_iter=25, random_state=0)
    net.fit((rows - mean) / spread, np.arange(len(rows)) < len(speech))
    return net, (mean, spread), network_arrays(net, mean, spread)


def main(root: Path) -> None:
    clips = {path.stem: read_file(path) for path in sorted(root.glob("noise/*.flac"))}
    hiss = [clip for name, clip in clips.items() if name.startswith(("rain", "sea", "fire", "helicopter"))]
    speech = []
    for path in sorted(root.glob("background/*.flac")):
        samples = read_file(path)[: 5 * SAMPLE_RATE]
        raised = varied(raise_voice(samples, rng, 1.5, 3.2), 0.95, 1.15, hiss)
        for version in (samples, varied(samples, 0.85, 1.2, hiss), varied(samples, 1.0, 1.6, hiss), raised):
            speech += pitched_frames(version)
    machines = [row for _ in range(120) for row in pitched_frames(varied(machine_sound(), 1, 1, hiss))]
    noises = {
        name: [row for take in range(40) for row in pitched_frames(varied(clip, 0.8, 1.25, hiss) if take else clip)]
        for name, clip in clips.items()
    }
    unseen = [row for name, rows in noises.items() if name.endswith("-2") for row in rows]
    seen = [row for name, rows in noises.items() if not name.endswith("-2") for row in rows]
    net, (mean, spread), _ = fit(speech, machines + seen)
    print(f"frames of unseen noise taken for speech: {net.predict((np.array(unseen) - mean) / spread).mean():.0%}")
    weights = fit(speech, machines + seen + unseen)[2]
    np.savez(FITTED, **{name: array.astype(np.float32) for name, array in weights.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
