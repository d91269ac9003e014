"""Fits sameness.npz on `background/` alone: how the pieces of one voice differ, and how voices do.

    python -m fitting.mfcc_speaker_change SPEECH_DIR

No voiceprint depends on it, so it can be refitted without enrolling again.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.linalg

from voicegate.audio.files import read_file
from voicegate.audio.speech_classifier import FITTED
from voicegate.audio.utterance import utterances_in
from voicegate.recognition.voice.speaker_change import pitch_of

SHRINK = {"projections": 0.3, "mean_residuals": 0.1}


def fit(voices, part):
    """Voices are compared only with those on their side of 165 Hz, as the hard pairs are of one sex."""
    deviations, means = [], {True: [], False: []}
    for is_high, described in voices:
        vectors, weights = getattr(described, part), described.weights
        means[is_high].append(mean := np.average(vectors, 0, weights))
        deviations.append((vectors - mean) * np.sqrt(weights * len(weights) / (len(weights) - 1))[:, None])
    within = np.cov(np.concatenate(deviations).T)
    within += SHRINK[part] * (np.diag(within.diagonal()) - within)
    spread = np.concatenate([group - np.mean(group, axis=0) for group in means.values()]).var(axis=0)
    return scipy.linalg.eigh(np.diag(spread), within)


def main(root: Path) -> None:
    voices = []
    for path in sorted(root.glob("background/libri-*.flac")):
        talk = [part for part in utterances_in(read_file(path)) if part.is_talk]
        if len(pieces := pieces_of(talk)) >= 5:
            voices.append((bool(pitch_of(talk)["log_pitch"][0] > np.log(165)), Described(pieces)))
    between, axes = zip(*(fit(voices, part) for part in SHRINK), strict=True)
    arrays = {"whitening": scipy.linalg.block_diag(*axes), "between": np.concatenate(between)}
    np.savez_compressed(FITTED, **{name: array.astype(np.float16) for name, array in arrays.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
