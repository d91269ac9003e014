"""This module draws the plots of the HTML report and of `verify --plot`. It needs the report extra."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from voicegate.audio.units import SAMPLE_RATE, Samples, duration
from voicegate.gate.session import Outcome
from voicegate.tools.evaluation.evaluate import Evaluation
from voicegate.tools.evaluation.statistics import error_curve

MEMBER, STRANGER, GREY = "#1769aa", "#d1541f", "#77808a"
# Math text is turned off, because a member's name may hold dollar signs.
matplotlib.rcParams.update(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "svg.fonttype": "none"}
)


def save(figure: Figure, target: Path | IO[bytes], kind: str | None = None) -> None:
    """Writes a figure in the format `kind`, or else in the one that the file's name implies."""
    with warnings.catch_warnings(action="ignore"):  # matplotlib warns if its font lacks a letter of a name.
        figure.savefig(target, format=kind, dpi=130)


def _normal_deviate(shares: ArrayLike) -> NDArray[np.float64]:
    """Maps error rates to the axes of a DET curve. They are clipped to the plot, since 0 would be at infinity."""
    return np.asarray(ndtri(np.clip(shares, 0.00005, 0.7)))


def _shortened(name: str) -> str:
    """Shortens a long name in the middle, because long names often differ only at the end."""
    return name if len(name) <= 16 else f"{name[:9]}…{name[-6:]}"


def det_curve(evaluation: Evaluation) -> Figure:
    """Draws the detection error trade-off: false rejects against false accepts, at every threshold."""
    figure = Figure((5, 4.2), layout="constrained")
    axes = figure.subplots()
    own, others = evaluation.split_scores()
    ticks = [0.0001, 0.001, 0.01, 0.05, 0.2, 0.5]
    accepts, rejects = error_curve(own, others)
    axes.plot(_normal_deviate(accepts), _normal_deviate(rejects), color=MEMBER, linewidth=2)
    edges = _normal_deviate([0, 1])
    axes.plot(edges, edges, ":", color=GREY, label="equal error")
    if math.isfinite(evaluation.threshold):
        at = (
            _normal_deviate(np.mean(others >= evaluation.threshold)),
            _normal_deviate(np.mean(own < evaluation.threshold)),
        )
        axes.plot(*at, "o", color=STRANGER, label="threshold in force")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_normal_deviate(ticks), [f"{100 * tick:g}%" for tick in ticks])
    axes.set(xlabel="false accepts, against one member", ylabel="false rejects")
    axes.grid(alpha=0.25)
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def score_distributions(evaluation: Evaluation) -> Figure:
    """Draws histograms of the scores against the speaker's own voiceprint and against other people's."""
    figure = Figure((5, 4.2), layout="constrained")
    axes = figure.subplots()
    own, others = (scores[np.isfinite(scores)] for scores in evaluation.split_scores())
    bins = np.histogram_bin_edges(np.concatenate((own, others)), 50).tolist()
    for scores, colour, label in ((others, STRANGER, "someone else"), (own, MEMBER, "the member")):
        axes.hist(scores, bins, density=len(scores) > 0, color=colour, alpha=0.7, label=f"{label} ({len(scores):,})")
    if math.isfinite(evaluation.threshold):
        axes.axvline(evaluation.threshold, color="black", linestyle="--", label=f"threshold {evaluation.threshold:.2f}")
    axes.set(xlabel="score at the end of the attempt", ylabel="density", yticks=[])
    axes.margins(y=0.3)
    axes.legend(frameon=False, loc="upper left")
    return figure


def confusion_matrix(counts: Mapping[tuple[str, str], int], names: Sequence[str]) -> Figure:
    """Draws how often each speaker scored best as each name. With over 60 names, the labels are left out."""
    matrix = np.array([[counts.get((speaker, name), 0) for name in names] for speaker in names])
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    side = min(max(0.2 * len(names) + 2, 4), 14)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(names) <= 60:
        labels = [_shortened(name) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), labels, fontsize=8)
        for row, column in np.argwhere(matrix).tolist():
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(matrix[row, column]), ha="center", va="center", fontsize=7, color=colour)
    axes.set(xlabel="best-scoring name", ylabel="who spoke")
    return figure


def save_evidence_plot(path: Path, samples: Samples, outcome: Outcome, names: Sequence[str]) -> None:
    """Draws a recording's waveform above the growth of the five best members' scores, and saves it."""
    verdict, looks = outcome.verdict, outcome.looks
    figure = Figure((8, 5.2), layout="constrained")
    wave, axes = figure.subplots(2, height_ratios=(1, 3))
    result = f"Accepted as {verdict.speaker}" if verdict.accepted else f"Rejected: {verdict.reason}"
    figure.suptitle(f"{result}, after {verdict.speech_seconds:.1f} s of speech", fontweight="bold")
    peaks = np.abs(samples[: len(samples) // 80 * 80]).reshape(-1, 80).max(axis=1, initial=0)
    wave.fill_between(np.arange(len(peaks)) * 80 / SAMPLE_RATE, -peaks, peaks, color=GREY, linewidth=0)
    wave.set(xlim=(0, max(duration(samples), 0.1)), yticks=[], xlabel="the recording (s)")
    seconds = [look.speech_seconds for look in looks]
    scores = np.array([look.scores for look in looks]).reshape(len(looks), len(names))
    for rank, member in enumerate(np.argsort(-scores[-1])[:5] if looks else []):
        axes.plot(
            seconds, scores[:, member], "o-", linewidth=1.2 if rank else 2.5, label=f" {_shortened(names[member])}"
        )
    if verdict.threshold is not None:
        axes.axhline(verdict.threshold, color="black", linestyle="--", label=f"threshold {verdict.threshold:.2f}")
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set(xlabel="usable speech heard (s)", ylabel="score", xlim=(0, max([1.5, *seconds]) + 0.2))
    axes.grid(alpha=0.25)
    save(figure, path)
