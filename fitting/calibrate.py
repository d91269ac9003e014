"""Fits each bundle's calibration and population.npz, and checks the method with each population left out.

    python -m fitting.calibrate SPEECH_DIR MODEL CACHE_DIR

The weights of the quality measures are those of a likelihood ratio. Its scale is then set by strangers' highest scores
over whole visits, at doors of people like themselves. `aroused` and `raised` are only measured, since their licence
allows no more. Voiceprints do not depend on anything here, so it can all be refitted without enrolling again.
"""

import math
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from fitting import population_statistics
from fitting.likelihood_ratio import UNBOUNDED, Bounds, fit_weights
from fitting.measurements import Measured, background, measured
from fitting.output import save_arrays, save_in_bundle, table
from fitting.visits import Visits
from voicegate.audio.units import Vectors
from voicegate.decision.rules import Rules
from voicegate.recognition.voice.calibration import SCORE_AT_OFFSET, Calibration
from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.recognition.voice.neural.model import CamPlusPlus, load_neural_model

ShippedModel = CamPlusPlus | MfccModel

FAMILIES = {
    "office, doorway": ["office", "doorway", "office>hall", "answers of office", "answers of office>hall"],
    "chapters": ["chapters", "chapters+telephone"],
    "children": [
        *("children", "children>hall", "children+telephone", "children+g711"),
        *("answers of children", "answers of children>hall"),
    ],
    "learners": ["learners", "learners>hall"],
    "Arabic": ["arabic"],
    "sped up": ["office+speed 1.2", "learners+speed 1.2", "+speed 1.2", "+speed 1.35"],
    "slowed down": ["office+speed 0.9", "learners+speed 0.8", "+speed 0.9", "+speed 0.8"],
    "MP3": ["office+mp3", "+mp3"],
    "telephone": [
        *("office+telephone", "learners+telephone", "children+telephone", "chapters+telephone"),
        "+telephone",
    ],
    "G.711": ["office+g711", "doorway+g711", "children+g711", "+g711"],
    "GSM": ["office+gsm", "learners+gsm", "+gsm"],
    "noise": ["learners+cafe", "office+hiss", "learners>cafe", "office>hiss", "+cafe"],
    "reversed": ["office+reversed"],
    "pitched up": ["office+pitched", "office>pitched", "+pitched"],
}
"""What is left out together. A name that starts with "+" is `background` through that channel."""
MEASURED_ONLY = ["aroused", "raised", "arabic+telephone"]
"""The last is hard twice over, and shows what can happen to people who are unlike all in the fit."""
SIZES = (1, 2, 4, 20)
RULES = Rules()


@dataclass(frozen=True)
class Choices:
    """What was set by hand for one model and one size of door, with the table of left-out populations in view."""

    aim: float
    """The share of strangers' visits that the fit lets in. What is left of the default rate is a margin for populations
    that it has not seen."""
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    """On weights that the populations at hand leave open."""


_MFCC_BOUNDS = {
    "cohort_gain": (0.8, np.inf),
    "dead_bands": (0.03, np.inf),
    "atypicality": (1.1, np.inf),
    "codebook_shift": (0.04, np.inf),
    "inverse_duration": (-np.inf, 0),
    "snr": (0, 0.008),
    "cohort_similarity": (0, 0.1),
}
"""`mfcc` hardly tells members from strangers in most populations, so they say little about its weights. Without these
bounds it admits several strangers in a hundred from a population that is left out."""
CHOICES = {
    # With no cohort, only these two show how alike a door's strangers sound. A population that the fit has not seen
    # needs more of both than the fit would give, and a wide margin.
    ("campplus", 1): Choices(0.00011, {"band_loss": (0.0036, np.inf), "self_similarity": (0.55, np.inf)}),
    ("campplus", 4): Choices(0.00085),
    # Nearly all of these strangers come from the few populations that `mfcc` can serve, so their mean must be lower.
    ("mfcc", 1): Choices(0.00025, _MFCC_BOUNDS),
    ("mfcc", 4): Choices(0.00025, _MFCC_BOUNDS),
}
RELIEF = {"campplus": 1.5, "mfcc": 0.3}
"""`Calibration.most_relief`, in score. It was set by hand, with the mixed doors of `benchmarks.door` in view."""
SIZE_RELIEF = {"campplus": 0.25, "mfcc": 0.0}
"""`Calibration.size_relief`, in score. It was set by hand, so that populations that are left out still let in fewer
strangers, on average, at doors of 8 to 30 than at doors of four. With `mfcc` the cohort counts for too little."""


def fit_offset(populations: Sequence[Visits], size: int) -> tuple[dict[str, float], float]:
    """Returns the weights of the offset at doors of one size, and the slope that strangers' scores show there.

    The constant among the weights is the level that the aimed share of strangers' visits reach.
    """
    model = populations[0].everyone.model
    choices = CHOICES[model.id.name, size]
    (names, *_), comparisons = zip(*(each.comparisons(size) for each in populations), strict=True)
    bounds = [choices.bounds.get(name, UNBOUNDED) for name in names]
    fitted = -fit_weights(comparisons, [(-high, -low) for low, high in bounds])  # an offset is subtracted
    weights = {name: round(float(weight), 4) + 0.0 for name, weight in zip(names, fitted, strict=True)}
    # The constant is not known yet. A high one keeps every score under the knee, where it is linear in the similarity.
    trial = weights | {"constant": 1.0}
    model.calibration = Calibration(trial, trial, math.inf, slope := model.calibration.slope, confusable=1)
    excess = 1 + slope * (np.concatenate([each.strangers_peaks(size) for each in populations]) - SCORE_AT_OFFSET)
    commoner, level, rarer = np.quantile(excess, 1 - np.array([0.005, choices.aim, 0.0002]))
    return weights | {"constant": float(level)}, float(rarer - commoner) / math.log10(0.005 / 0.0002)


def confusable_similarity(populations: Sequence[Visits]) -> float:
    """The median similarity of the pairs of people in which one reached the score of an accept against the other."""
    found = []
    for each in populations:
        everyone, scores = each.everyone, each.everyone.scores(each.alone)
        speakers = each.speaker_of_look[: len(scores)]
        look, member = np.nonzero((scores >= SCORE_AT_OFFSET) & (speakers[:, None] != np.array(everyone.names)))
        pairs = {(name, other) for name, other in zip(speakers[look], member, strict=True) if name in everyone.names}
        found += [everyone.member_similarity[everyone.names.index(name), other] for name, other in pairs]
    return round(float(np.median(found)), 2)


def fit(
    model: ShippedModel, populations: Mapping[str, Measured], voices: dict[str, Vectors], left_out: Collection[str] = ()
) -> None:
    """Leaves the fit in the model. `voices` holds the `background` speakers through each channel."""
    kept_voices = {channel: each for channel, each in voices.items() if f"+{channel}" not in left_out}
    model.population = population_statistics.FITS[model.id.name](kept_voices)
    kept = [Visits(model, people) for name, people in populations.items() if name not in (*left_out, *MEASURED_ONLY)]
    (alone, _), (among, slope) = fit_offset(kept, 1), fit_offset(kept, 4)
    for weights, size in ((alone, 1), (among, 4)):
        weights["constant"] = round(weights["constant"] - slope * (RULES.threshold_for(size) - SCORE_AT_OFFSET), 4)
    model.calibration = Calibration(alone, among, round(RELIEF[model.id.name] * slope, 4), round(slope, 4), 1)
    model.calibration = replace(model.calibration, confusable=confusable_similarity(kept))
    model.calibration = replace(model.calibration, size_relief=round(SIZE_RELIEF[model.id.name] * slope, 4))


def table_row(title: str, model: ShippedModel, populations: Mapping[str, Measured], names: Sequence[str]) -> list[str]:
    """The worst of these populations at each size of door, and members in at doors of four."""
    scored = [Visits(model, populations[name]) for name in names if name in populations]
    counts = [[each for visits in scored if (each := visits.counts(size)).strangers] for size in SIZES]
    worst = [f"{max(each.strangers_in / each.strangers for each in part):.2%}" if part else "" for part in counts]
    return [title, *worst, ", ".join(f"{each.members_in / each.members:.0%}" for each in counts[SIZES.index(4)])]


def models_to_fit(network: Path) -> list[ShippedModel]:
    if not isinstance(neural := load_neural_model(network), CamPlusPlus):
        raise SystemExit(f"{network} is not CAM++; `voicegate tune` calibrates any other model.")
    return [neural, MfccModel()]


def measure_all(root: Path, model: ShippedModel, cache: Path) -> tuple[dict[str, Measured], dict[str, Vectors]]:
    """The populations and the `background` speakers, as `fit` takes them."""
    listed = dict.fromkeys(name for family in FAMILIES.values() for name in family)
    populations = {key: measured(root, model, key, cache) for key in (*listed, *MEASURED_ONLY) if key[0] != "+"}
    return populations, {key[1:]: background(root, model, key[1:], cache) for key in ("+", *listed) if key[0] == "+"}


def save(model: ShippedModel) -> None:
    calibration = asdict(model.calibration)
    del calibration["is_fitted"]
    save_arrays(model.bundle.folder / "population.npz", model.population)
    save_in_bundle(model.bundle, "calibration", calibration)


def main(root: Path, network: Path, cache: Path) -> None:
    for model in models_to_fit(network):
        populations, voices = measure_all(root, model, cache)
        rows = []
        for title, family in FAMILIES.items():
            fit(model, populations, voices, family)
            rows.append(table_row(title, model, populations, family))
        fit(model, populations, voices)
        rows.append(table_row("never fitted on", model, populations, MEASURED_ONLY))
        sizes = (f"doors of {size}" for size in SIZES)
        table([f"`{model.id.frontend}`: left out", *sizes, "members in, doors of 4"], rows)
        save(model)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
