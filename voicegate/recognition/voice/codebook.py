"""Vector quantisation: LBG training, and distortion against many codebooks at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Vectors


def unit(vectors: Vectors) -> Vectors:
    """Scales each vector to a length of 1."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9), np.float32)


def squared_distances(vectors: Vectors, codewords: Vectors) -> Vectors:
    """Returns the squared distance from each vector (row) to each codeword (column)."""
    cross = vectors @ codewords.T
    return np.asarray(np.vecdot(vectors, vectors)[:, None] - 2 * cross + np.vecdot(codewords, codewords))


def _cell_sums(vectors: Vectors, cells: NDArray[np.intp], size: int) -> tuple[Vectors, Vectors]:
    """How many vectors fall in each cell, and their sum."""
    sums = np.zeros((size, vectors.shape[1]), np.float32)
    np.add.at(sums, cells, vectors)
    return np.bincount(cells, minlength=size).astype(np.float32), sums


def lbg(vectors: Vectors, size: int, tolerance: float = 1e-3) -> Vectors:
    """Linde-Buzo-Gray: split the fullest cells, refine until distortion settles, and repeat."""
    codewords = vectors.mean(axis=0, keepdims=True)
    nudge = 0.01 * vectors.std(axis=0)
    counts = np.ones(1, np.float32)
    while len(codewords) < min(size, len(vectors)):
        split = np.argsort(-counts, kind="stable")[: min(size, len(vectors)) - len(codewords)]
        codewords = np.concatenate((codewords, codewords[split] + nudge))
        codewords[split] -= nudge
        before = np.inf
        while True:
            distances = squared_distances(vectors, codewords)
            counts, sums = _cell_sums(vectors, distances.argmin(axis=1), len(codewords))
            used = counts > 0
            codewords[used] = sums[used] / counts[used, None]
            distortion = float(distances.min(axis=1).mean())
            if before - distortion <= tolerance * abs(distortion):
                break
            before = distortion
    return np.asarray(codewords, np.float32)


class CodebookMatrix:
    """Many codebooks in one matrix, so that one product serves them all."""

    def __init__(self, codebooks: Sequence[Vectors]) -> None:
        codewords = np.concatenate(codebooks)
        self._doubled = np.ascontiguousarray(2 * codewords.T)
        self._norms = np.vecdot(codewords, codewords)
        self._starts = np.cumsum([0, *(len(codebook) for codebook in codebooks[:-1])])

    def distortion(self, vectors: Vectors) -> Vectors:
        """Squared distance from each vector (row) to the nearest codeword of each codebook (column)."""
        nearest = np.minimum.reduceat(self._norms - vectors @ self._doubled, self._starts, axis=1)
        return np.asarray(nearest + np.vecdot(vectors, vectors)[:, None])
