"""Fits the mfcc bundle's speaker_change.npz on `background/`: how one voice's segments differ, and how voices do.

    python -m fitting.mfcc_speaker_change SPEECH_DIR

No voiceprint depends on it, so it can be refitted without enrolling again.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.linalg

from fitting.output import save_arrays
from voicegate.audio.files import read_file
from voicegate.audio.units import Vectors
from voicegate.audio.utterance import utterances_in
from voicegate.recognition.voice.mfcc.features import CEPSTRA
from voicegate.recognition.voice.mfcc.speaker_change import SegmentFeatures
from voicegate.recognition.voice.model import MFCC
from voicegate.recognition.voice.speaker_change import pitch_of, segments_of

PARTS = ((slice(None, -CEPSTRA), 0.3), (slice(-CEPSTRA, None), 0.1))
"""The columns of the embedding and of the mean residual, and how far each covariance is shrunk to its diagonal."""


def fit(voices: Sequence[tuple[bool, SegmentFeatures]], columns: slice, shrink: float) -> tuple[Vectors, Vectors]:
    """Voices are compared only with those on their side of 165 Hz, as the hard pairs are of one sex."""
    deviations, means = [], {True: [], False: []}
    for is_high, features in voices:
        vectors, weights = features.vectors[:, columns], features.weights
        means[is_high].append(mean := np.average(vectors, 0, weights))
        deviations.append((vectors - mean) * np.sqrt(weights * len(weights) / (len(weights) - 1))[:, None])
    within = np.cov(np.concatenate(deviations).T)
    within += shrink * (np.diag(within.diagonal()) - within)
    spread = np.concatenate([group - np.mean(group, axis=0) for group in means.values()]).var(axis=0)
    return scipy.linalg.eigh(np.diag(spread), within)


def main(root: Path) -> None:
    voices = []
    for path in sorted(root.glob("background/libri-*.flac")):
        talk = [part for part in utterances_in(read_file(path)) if part.is_talk]
        if len(segments := segments_of(talk)) >= 5:
            voices.append((bool(pitch_of(talk)["log_pitch"][0] > np.log(165)), SegmentFeatures(segments)))
    between, axes = zip(*(fit(voices, *part) for part in PARTS), strict=True)
    arrays = {"whitening": scipy.linalg.block_diag(*axes), "between": np.concatenate(between)}
    save_arrays(MFCC.folder / "speaker_change.npz", arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
