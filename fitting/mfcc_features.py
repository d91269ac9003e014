"""Fits the mfcc bundle's features.npz on `background/` alone: the background codebook and the learnt projection.

    python -m fitting.mfcc_features SPEECH_DIR

Stored `mfcc` voiceprints belong to this file. A refit is a new model, with a new probe, so it needs a bundle of its own
beside the released one.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
import torch
from torch import nn
from torch.nn import functional

from fitting.augment import hiss
from fitting.output import save_arrays
from fitting.populations import compress
from fitting.rooms import add_noise, reverberate
from voicegate.audio.files import read_file
from voicegate.audio.parameters import load_parameters
from voicegate.audio.spectrum import BANDS, cosine_transform
from voicegate.audio.units import SAMPLE_RATE, Samples, Vectors
from voicegate.audio.utterance import utterances_in
from voicegate.recognition.voice.codebook import lbg
from voicegate.recognition.voice.mfcc import features
from voicegate.recognition.voice.model import MFCC

CODEWORDS = 1024
SPEEDS = (0.87, 0.93, 1, 1.07, 1.15)  # each speed counts as another speaker
STEPS, BATCH, FRAMES, HIDDEN, SIZE = 5000, 128, 32, 256, 96
rng = np.random.default_rng(0)


def describe(samples: Samples) -> tuple[Vectors, Vectors] | None:
    speech = [block.speech for part in utterances_in(samples) for block in part.blocks if block.speech]
    return features.describe(speech) if len(speech) >= 6 else None


def fit_background(recordings: Sequence[Samples]) -> dict[str, Vectors]:
    speakers = [found[0] for samples in recordings if (found := describe(samples))]
    scale = 1 / np.concatenate([frames - frames.mean(axis=0) for frames in speakers]).std(axis=0)
    scale[-2] *= 1.5  # pitch tells more of the speaker than one cepstrum does
    return {"scale": scale, "background": lbg(np.concatenate(speakers)[::2] * scale, CODEWORDS)}


def versions(samples: Samples, noises: Sequence[Samples]) -> list[Vectors]:
    """The projection's inputs for one recording: clean, in a noisy hall, and with noise or through MP3."""

    def noisy(clean: Samples, least: float, most: float) -> Samples:
        noise = hiss(rng) if rng.random() < 0.4 else noises[rng.integers(len(noises))]
        return add_noise(clean, noise, rng.uniform(least, most), rng)

    hall = noisy(reverberate(samples, rng, rng.uniform(0.15, 0.6)), 8, 30)
    other = compress(samples) if rng.random() < 0.25 else noisy(samples, 8, 30)
    return [found[1] for version in (samples, hall, other) if (found := describe(version))]


def draw_batch(speakers: Sequence[list[Vectors]], chances: Vectors) -> tuple[torch.Tensor, torch.Tensor]:
    """Frames from a short stretch of each drawn speaker, through a random microphone."""
    labels = rng.choice(len(speakers), BATCH, p=chances)
    rows = []
    for label in labels:
        frames = speakers[label][rng.integers(len(speakers[label]))]
        span = min(len(frames), rng.integers(80, 300))
        rows.append(frames[rng.integers(len(frames) - span + 1) + rng.integers(span, size=FRAMES)])
    inputs = np.array(rows)
    ripples = cosine_transform(BANDS, 8).T * (BANDS / 2) ** 0.5 / np.arange(1, 9)[:, None] ** 0.8
    response = rng.normal(0, 0.7, (BATCH, 1, 8)) @ ripples
    above = np.arange(BANDS) - rng.uniform(31, 44, (BATCH, 1, 1))
    below = rng.uniform(2, 9, (BATCH, 1, 1)) - np.arange(BANDS)
    for outside, share in ((above, 0.2), (below, 0.15)):
        slope = (rng.random((BATCH, 1, 1)) < share) * np.exp(rng.uniform(-1, 1.5, (BATCH, 1, 1)))
        response -= np.minimum(slope * np.maximum(outside, 0), 15)
    inputs[..., :BANDS] *= np.exp(response).astype(np.float32)
    inputs[..., :BANDS] /= inputs[..., :BANDS].mean(axis=2, keepdims=True)
    return torch.tensor(features.compress(inputs.reshape(BATCH * FRAMES, -1))), torch.tensor(labels)


def fit_projection(speakers: Sequence[list[Vectors]]) -> dict[str, Vectors]:
    """Trains a small network on each frame, so that its mean over frames names the speaker (AM-softmax)."""
    chances = np.sqrt([len(speaker[0]) for speaker in speakers])
    torch.manual_seed(0)
    net = nn.Sequential(
        *(nn.Linear(speakers[0][0].shape[1] + 1, HIDDEN), nn.BatchNorm1d(HIDDEN), nn.ReLU()),
        *(nn.Linear(HIDDEN, HIDDEN), nn.BatchNorm1d(HIDDEN), nn.ReLU()),
        nn.Linear(HIDDEN, SIZE),
    )
    centres = nn.Parameter(0.05 * torch.randn(len(speakers), SIZE))
    optimiser = torch.optim.AdamW([*net.parameters(), centres], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for _ in range(STEPS):
        inputs, labels = draw_batch(speakers, chances / chances.sum())
        with torch.autocast("cpu", torch.bfloat16):
            projected = net(inputs)
        means = projected.float().reshape(BATCH, FRAMES, SIZE).mean(dim=1)
        cosines = functional.normalize(means) @ functional.normalize(centres).T
        loss = functional.cross_entropy(20 * (cosines - 0.1 * functional.one_hot(labels, len(speakers))), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    net.eval()
    fuse = nn.utils.fuse_linear_bn_eval
    weights = {}
    for name, layer in {"first": fuse(net[0], net[1]), "second": fuse(net[3], net[4]), "output": net[6]}.items():
        weights[name], weights[f"{name}_bias"] = layer.weight.detach().numpy().T, layer.bias.detach().numpy()
    return weights


def main(root: Path) -> None:
    recordings = [read_file(path) for path in sorted(root.glob("background/*.flac"))]
    noises = [read_file(path) for path in sorted(root.glob("noise/*.flac"))]
    sped = (soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE) for samples in recordings for speed in SPEEDS)
    speakers = [found for samples in sped if (found := versions(samples, noises))]
    save_arrays(MFCC.folder / "features.npz", fit_background(recordings) | fit_projection(speakers))
    saved = load_parameters(MFCC.folder / "features.npz")
    # This model is its arrays, so a few of their values serve as its probe.
    np.savez(MFCC.folder / "probe.npz", probe=np.concatenate((saved["background"][0], 100 * saved["output"][0])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
