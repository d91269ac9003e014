"""Fits channel_projection.npz on `background/` alone. It shrinks what a room or a raised voice changes.

    python -m fitting.campplus_projection SPEECH_DIR MODEL

Voiceprints hold raw embeddings, so this can be refitted without enrolling again. Run `calibrate` afterwards.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fitting.augment import narrow, raise_voice
from fitting.output import save_arrays
from fitting.population_statistics import CHANNEL_PROJECTION
from fitting.rooms import add_noise, reverberate
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples, Vectors
from voicegate.audio.utterance import utterances_in
from voicegate.recognition.voice.neural.embedder import Embedder, FilterBanks, near_speech

SHRINK = {"raised": 0.6, "room": 0.1, "narrow": 0.2}
"""How strongly each kind of change is shrunk. They were set by hand."""
rng = np.random.default_rng(0)


def embed(embedder: Embedder, samples: Samples) -> Vectors | None:
    talk = [part for part in utterances_in(samples) if part.is_talk]
    if not talk:
        return None
    kept = np.concatenate([part.blocks[index].samples for part in talk for index in near_speech(part.blocks)])
    return embedder.embed(FilterBanks().extend(kept))


def embed_versions(root: Path, embedder: Embedder) -> Iterator[dict[str, Vectors]]:
    """Each clip's embedding when clean, and after each kind of change."""
    noises = [read_file(path) for path in sorted(root.glob("noise/*.flac"))]
    for path in sorted(root.glob("background/*.flac")):
        samples = read_file(path)
        for clean in np.array_split(samples, max(1, round(len(samples) / SAMPLE_RATE / 4)))[:2]:
            hall = reverberate(clean, rng, rng.uniform(0.2, 0.6))
            versions = {
                "clean": clean,
                "room": add_noise(hall, noises[rng.integers(len(noises))], rng.uniform(6, 20), rng),
                "raised": raise_voice(clean, rng),
                "narrow": narrow(clean, rng),
            }
            embeddings = {name: embed(embedder, version) for name, version in versions.items()}
            if embeddings["clean"] is not None:
                yield {name: embedding for name, embedding in embeddings.items() if embedding is not None}


def main(root: Path, model: Path) -> None:
    embedder = Embedder(model)
    clips = list(embed_versions(root, embedder))
    mean = np.mean([clip[name] for clip in clips for name in ("clean", "room") if name in clip], axis=0)
    spread = np.eye(len(mean))
    for name, weight in SHRINK.items():
        changes = np.array([clip[name] - clip["clean"] for clip in clips if name in clip])
        spread += weight * len(spread) * changes.T @ changes / (changes**2).sum()
    variances, axes = np.linalg.eigh(spread)
    projection = axes / np.sqrt(variances)
    save_arrays(CHANNEL_PROJECTION, {"mean": mean, "projection": projection})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
