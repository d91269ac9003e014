"""Fits the whitening and the background codebook by which members' own digits are compared.

    python -m fitting.digit_features SPEECH_DIR

The whitening is fitted on `own-digits/arabic`, and the background codebook on `background` and `children`. Stored digit
codebooks depend on neither, so nobody has to enrol again. Run `calibrate` afterwards.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fitting.output import save_arrays
from fitting.own_digits import digit_speakers, powers_of, seeded_code
from voicegate.audio.files import read_file
from voicegate.audio.parameters import load_parameters
from voicegate.audio.units import SAMPLE_RATE, Vectors
from voicegate.recognition.digits.own.features import CEPSTRA, DELTA_REACH, FITTED, Conditions, whitened
from voicegate.recognition.digits.own.gain import SaidDigits
from voicegate.recognition.digits.own.training import train
from voicegate.recognition.voice.codebook import lbg, squared_distances

BACKGROUND_SIZE = 512
_UNSTEADINESS = 7
"""In dB. People trail off and turn their heads, which the speakers of this set did not."""
_SHRINK = 0.2
"""This share of the mean variance is added to each, since twenty speakers do not show every way in which takes vary."""


def residuals(root: Path) -> Iterator[Vectors]:
    """How the frames of members' answers differ from the codewords that they are aligned with."""
    rng = np.random.default_rng(0)
    for quiet, in_hall in zip(digit_speakers(root, "arabic"), digit_speakers(root, "arabic>hall"), strict=True):
        codebooks = train(quiet.recorded_rows())
        for speaker in [quiet, in_hall] * 5:
            said = SaidDigits(code := seeded_code(rng), powers_of(speaker.answer(code, rng, _UNSTEADINESS)))
            codewords = codebooks.codewords(said.conditions)
            for word in said.aligned(codebooks):
                yield said.frames[word.start : word.end] - codewords[word.digit, word.states]


def whitening(root: Path) -> Vectors:
    differences = np.concatenate(list(residuals(root)))
    variances, axes = np.linalg.eigh(differences.T @ differences / len(differences))
    return axes / np.sqrt(variances + _SHRINK * variances.mean())


def background(root: Path) -> Vectors:
    """Each codeword is three spectra: the means of its frames, and of the frames that give their deltas."""
    features, spectra = [], []
    for path in sorted([*root.glob("background/*.flac"), *root.glob("children/*/enroll/*.flac")]):
        powers = powers_of(read_file(path)[: 5 * SAMPLE_RATE])
        conditions = Conditions.of(powers)
        at = DELTA_REACH + np.flatnonzero(powers[DELTA_REACH:-DELTA_REACH].mean(axis=1) > conditions.level / 300)
        features.append(whitened(conditions.frames(powers)[at]))
        spectra.append(np.log(powers[at[:, None] + [-DELTA_REACH, 0, DELTA_REACH]] / conditions.level + 1e-6))
    frames, all_spectra = np.concatenate(features), np.concatenate(spectra)
    cells = squared_distances(frames, lbg(frames, BACKGROUND_SIZE)).argmin(axis=1)
    return np.array([all_spectra[cells == cell].mean(axis=0) for cell in np.unique(cells)])


def save(arrays: dict[str, Vectors]) -> None:
    save_arrays(FITTED, arrays)
    load_parameters.cache_clear()


def main(root: Path) -> None:
    arrays = {"whitening": np.eye(2 * (1 + CEPSTRA), dtype=np.float32)}
    for _ in range(2):  # the alignments depend on the whitening
        save(arrays)
        arrays = {"whitening": whitening(root)}
    save(arrays)
    save(arrays | {"background": background(root)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
