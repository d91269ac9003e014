"""Fits calibration.json, and checks the method on speaker-disjoint folds.

    python -m scripts.calibrate SPEECH_DIR MODEL

What is fitted is the whole decision: a stranger's highest score over every look of an attempt, against one member
at the same microphone. `aroused` is left out, since its licence allows measuring only.
"""

import json
import math
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np

from voicegate.evaluation.corpus import find_speakers
from voicegate.evaluation.statistics import fit_tail
from voicegate.evaluation.trials import enrol_speakers, take_in
from voicegate.voice.calibration import FITTED, Calibration
from voicegate.voice.frontend import Roster
from voicegate.voice.mfcc.frontend import Mfcc
from voicegate.voice.neural.frontend import Neural

SETS = ("office", "doorway", "chapters")
KNEE = math.log10(4 / 0.001)
"""About as rare as the 12,000 pairs can show."""
HEAVIER_TAIL = {"mfcc": 1.1, "neural": 2.0}
"""Beyond the knee lie the few people who truly sound alike, so each decade is taken to need this much more.
The `mfcc` fit is steep already."""
MARGIN = {"mfcc": 0.25, "neural": 0.12}
"""In decades, since a fit does worse on new speakers. `mfcc` scores also move more with the room."""
SPLITS = 200


def stranger_pairs(root, frontend):
    """The raw peak of each attempt against each other speaker, with both speakers' names."""
    frontend.calibration = Calibration(0, 0, 1, 1)
    for name in SETS:
        prints, speakers = enrol_speakers(frontend, find_speakers(root / name), print)
        everyone = Roster(frontend, prints)
        for take in take_in(speakers, everyone):
            for member, peak in zip(everyone.names, take.peak_scores(), strict=True):
                if member != take.speaker:
                    yield take.speaker, member, peak


def fit(peaks, name):
    intercept, slope = fit_tail(peaks)
    return Calibration(
        round(intercept + slope * (KNEE + MARGIN[name]), 4),
        round(KNEE, 4),
        round(slope, 4),
        round(HEAVIER_TAIL[name] * slope, 4),
    )


def held_out_rate(speakers, members, peaks, name, decades):
    """Fits on the pairs within one half of the people, and counts accepts among the pairs within the other half."""
    rng, people, passed = np.random.default_rng(0), np.unique(speakers), []
    for _ in range(SPLITS):
        half = rng.permutation(people)[::2]
        speaker_in, member_in = np.isin(speakers, half), np.isin(members, half)
        passed.append(fit(peaks[speaker_in & member_in], name).scores(peaks[~speaker_in & ~member_in]) >= decades)
    return np.concatenate(passed).mean()


def main(root: Path, model: Path) -> None:
    fitted = {}
    print("| front end | members | strangers in, on held-out speakers, at a goal of 0.1% |\n|---|---|---|")
    for name, frontend in {"mfcc": Mfcc(), "neural": Neural(model)}.items():
        speakers, members, peaks = map(np.array, zip(*stranger_pairs(root, frontend), strict=True))
        fitted[name] = asdict(fit(peaks, name))
        for size in (1, 4, 20):
            rate = size * held_out_rate(speakers, members, peaks, name, math.log10(size / 0.001))
            print(f"| `{name}` | {size} | {rate:.3%} |")
    FITTED.write_text(json.dumps(fitted, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
