"""Fits each bundle's calibration and population.npz, and checks the method with each population left out.

    python -m fitting.calibrate SPEECH_DIR MODEL CACHE_DIR

What is fitted is the whole decision: strangers' highest scores over every look of an attempt, at doors of people like
themselves. `aroused` and `raised` are only measured, since their licence allows no more. Voiceprints do not depend on
anything here, so it can all be refitted without enrolling again.
"""

import json
import math
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq, minimize
from scipy.special import expit

from fitting import population_statistics
from fitting.measurements import Measured, background, measured
from fitting.output import save_arrays, table
from voicegate.audio.units import Vectors
from voicegate.decision.rules import Rules, judge_scores
from voicegate.recognition.voice.calibration import SCORE_AT_OFFSET, Calibration
from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.recognition.voice.neural.model import CamPlusPlus, load_neural_model
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.tools.evaluation.doors import cut_doors

ShippedModel = CamPlusPlus | MfccModel

FAMILIES = {
    "office, doorway": ["office", "doorway"],
    "chapters": ["chapters"],
    "children": ["children", "children+telephone"],
    "learners": ["learners"],
    "Arabic": ["arabic"],
    "sped up": ["office+speed 1.2", "learners+speed 1.2", "+speed 1.2", "+speed 1.35"],
    "slowed down": ["office+speed 0.9", "learners+speed 0.8", "+speed 0.9", "+speed 0.8"],
    "MP3": ["office+mp3", "+mp3"],
    "telephone": ["office+telephone", "learners+gsm", "children+telephone", "+telephone"],
    "noise": ["learners+cafe", "office+hiss", "learners>cafe", "office>hiss", "+cafe"],
    "reversed": ["office+reversed"],
    "pitched up": ["office+pitched", "office>pitched", "+pitched"],
}
"""What is left out together. A name that starts with "+" is `background` through that channel."""
MEASURED_ONLY = ["aroused", "raised", "arabic+telephone"]
"""The last is hard twice over, and checks that the margins cover what the weights were not fitted on."""
SIZES = (1, 2, 4, 20)
RULES = Rules()
GOAL = RULES.false_accept_rate
SHUFFLES = 4
"""How many times each population is cut into doors."""


@dataclass(frozen=True)
class Choices:
    """What was set by hand for one model, with the table of left-out populations in view."""

    slope: float
    alone_margin: float
    among_margin: float
    """In score, since a fit does worse on a population that it has not seen."""
    relief: float
    """`Calibration.most_relief`, in score."""
    bounds: dict[str, tuple[float, float | None]]
    """On weights that the populations at hand leave open, or would set too boldly for others."""


CHOICES = {
    "campplus": Choices(
        slope=0.045,
        alone_margin=1.65,
        among_margin=0.3,
        relief=2.55,
        bounds={
            "band_loss": (0.003, None),
            "magnitude": (0.02, None),
            "member_similarity": (0.2, None),
            "inverse_duration": (-0.02, None),
            "snr": (0, 0.0025),
        },
    ),
    "mfcc": Choices(
        slope=0.15,
        alone_margin=0.35,
        among_margin=0.3,
        relief=0.3,
        bounds={
            "cohort_gain": (0.8, None),
            "dead_bands": (0.03, None),
            "atypicality": (1.1, None),
            "codebook_shift": (0.04, None),
            "member_similarity": (0, None),
            "cohort_similarity": (0, None),
            "snr": (0, 0.008),
        },
    ),
}


@dataclass
class FitData:
    """What one population gives the fit, at doors of one size. The arrays have a row for each close stranger's look."""

    measures: list[str]
    """The names of the quality measures, in the order of the columns."""
    members_mean: Vectors
    """The mean quality of the members' own looks."""
    similarity: Vectors
    quality: Vectors
    trial: NDArray[np.intp]
    """Looks with the same number belong to one attempt at one door."""
    trials: int
    """All strangers' attempts, close or not."""


class ScoredPopulation:
    """One population, compared with its own voiceprints under the present state of the fit."""

    def __init__(self, model: ShippedModel, people: Measured) -> None:
        self.people, self.everyone = people, ModelGroup.of_voiceprints(model, people.voiceprints)
        self.comparison = self.everyone.scorer.compare(people.measurements)
        self.speaker_of_look = people.speakers[people.attempts]

    def doors(self, size: int) -> list[ModelGroup]:
        names, rng = self.everyone.names, np.random.default_rng(size)
        if len(names) <= size:
            return []
        orders = [names] if size == 1 else [names, *(list(rng.permutation(names)) for _ in range(SHUFFLES - 1))]
        cuts = cut_doors(range(len(names)), size)
        return [self.everyone.only([order[index] for index in cut]) for order in orders for cut in cuts]

    def fit_data(self, size: int) -> FitData:
        """Only the strangers' closest looks are kept, since the rest can never pass."""
        own, close, trials = [], [], 0
        speakers, attempts = self.speaker_of_look, self.people.attempts
        is_close_above = np.quantile(self.comparison.similarity, 0.88)
        for number, door in enumerate(self.doors(size)):
            similarity, quality = door.similarity(self.comparison), door.quality(self.comparison)
            values = np.stack(np.broadcast_arrays(*quality.values()), axis=-1)
            own.append(values[speakers[:, None] == np.array(door.names)])
            look, column = np.nonzero(~np.isin(speakers, door.names)[:, None] & (similarity > is_close_above))
            close.append((similarity[look, column], values[look, column], number * len(attempts) + attempts[look]))
            trials += (~np.isin(self.people.speakers, door.names)).sum()
        columns = map(np.concatenate, zip(*close, strict=True))
        return FitData(list(quality), np.concatenate(own).mean(axis=0), *columns, trials)

    def counts(self, size: int) -> NDArray[np.intp]:
        """Strangers in and their trials, then members in and theirs.

        Every look is judged as a final one, which asks for the smaller lead. So no stranger is missed.
        """
        counts, attempts = np.zeros(4, int), self.people.attempts
        for door in self.doors(size):
            judgement = judge_scores(door.scores(self.comparison), RULES.threshold_for(size), is_final=True)
            is_right = judgement.is_accept & (np.array(door.names)[judgement.candidate] == self.speaker_of_look)
            is_member = np.isin(self.people.speakers, door.names)
            strangers_in = (~is_member[np.unique(attempts[judgement.is_accept])]).sum()
            counts += strangers_in, (~is_member).sum(), len(np.unique(attempts[is_right])), is_member.sum()
        return counts


def fit_weights(populations: Sequence[FitData], choices: Choices) -> Vectors:
    """The weights that give members the lowest offset, while each population's strangers stay near the goal.

    Squaring the strangers' rates makes the worst populations count most, and smoothing them makes the problem convex.
    """
    softness = _softness(choices)
    centre = np.mean([each.members_mean for each in populations], axis=0)
    spread = np.concatenate([each.quality for each in populations]).std(axis=0) + 1e-6
    scaled = [np.column_stack(((each.quality - centre) / spread, np.ones(len(each.quality)))) for each in populations]

    def loss(weights: Vectors) -> tuple[float, Vectors]:
        total, gradient = 1e-3 * weights[:-1] @ weights[:-1] + 0.3 * weights[-1], np.append(2e-3 * weights[:-1], 0.3)
        for each, quality in zip(populations, scaled, strict=True):
            excess, scale = each.similarity / softness - quality @ weights, 1 / (8 * GOAL * each.trials)
            rate = scale * np.logaddexp(0, excess).sum()
            total += rate**2 / 2 / len(populations)
            gradient -= rate * scale / len(populations) * expit(excess) @ quality
        return total, gradient

    bounds = [
        [None if bound is None else bound * step / softness for bound in choices.bounds.get(name, (None, None))]
        for name, step in zip(populations[0].measures, spread, strict=True)
    ]
    start = np.append(np.zeros(len(spread)), max(np.quantile(each.similarity, 0.99) for each in populations) / softness)
    found = minimize(loss, start, jac=True, bounds=[*bounds, (None, None)], options={"ftol": 1e-6})
    return found.x[:-1] * softness / spread


def fit_offset(populations: Sequence[FitData], size: int, choices: Choices, margin: float) -> dict[str, float]:
    """The weights, and the constant at which the strangers' peaks over whole attempts meet the goal."""
    weights, softness = fit_weights(populations, choices), _softness(choices)
    peaks = [
        np.maximum.reduceat(each.similarity - each.quality @ weights, np.flatnonzero(np.diff(each.trial, prepend=-1)))
        for each in populations
    ]

    def rms_rate(level: float) -> float:
        rates = [
            expit(3 * (peak - level) / softness).sum() / each.trials
            for peak, each in zip(peaks, populations, strict=True)
        ]
        return np.sqrt(np.mean(np.square(rates)))

    level = brentq(lambda level: rms_rate(level) - 1.2 * GOAL, -20, 20)
    constant = level + choices.slope * (margin - math.log10(size / GOAL) + SCORE_AT_OFFSET)
    named = zip([*populations[0].measures, "constant"], [*weights, constant], strict=True)
    return {name: round(float(weight), 4) for name, weight in named}


def _softness(choices: Choices) -> float:
    """The width, in similarity, over which a stranger goes from counting as out to counting as in."""
    return choices.slope * 0.45


def confusable_similarity(populations: Sequence[ScoredPopulation]) -> float:
    """The median similarity of the pairs of people in which one reached a score of 2.5 against the other."""
    found = []
    for each in populations:
        everyone, speakers = each.everyone, each.speaker_of_look
        is_near = (everyone.scores(each.comparison) >= 2.5) & (speakers[:, None] != np.array(everyone.names))
        look, member = np.nonzero(is_near)
        pairs = {(name, other) for name, other in zip(speakers[look], member, strict=True) if name in everyone.names}
        found += [everyone.member_similarity[everyone.names.index(name), other] for name, other in pairs]
    return round(float(np.median(found)), 2)


def fit(
    model: ShippedModel, populations: Mapping[str, Measured], voices: dict[str, Vectors], left_out: Collection[str] = ()
) -> None:
    """Leaves the fit in the model. `voices` holds the `background` speakers through each channel."""
    choices = CHOICES[model.id.name]
    kept_voices = {channel: each for channel, each in voices.items() if f"+{channel}" not in left_out}
    model.population = population_statistics.FITS[model.id.name](kept_voices)
    kept = [people for name, people in populations.items() if name not in (*left_out, *MEASURED_ONLY)]
    scored = [ScoredPopulation(model, people) for people in kept]
    alone = fit_offset([each.fit_data(1) for each in scored], 1, choices, choices.alone_margin)
    among = fit_offset([each.fit_data(4) for each in scored], 4, choices, choices.among_margin)
    model.calibration = Calibration(alone, among, round(choices.relief * choices.slope, 4), choices.slope, 1)
    model.calibration = replace(model.calibration, confusable=confusable_similarity(scored))


def table_row(title: str, model: ShippedModel, populations: Mapping[str, Measured], names: Sequence[str]) -> list[str]:
    """The worst of these populations at each size of door, and members in at doors of four."""
    scored = [ScoredPopulation(model, populations[name]) for name in names if name in populations]
    counts = [[each for population in scored if (each := population.counts(size))[1]] for size in SIZES]
    worst = [f"{max(each[0] / each[1] for each in part):.2%}" if part else "" for part in counts]
    return [title, *worst, ", ".join(f"{each[2] / each[3]:.0%}" for each in counts[SIZES.index(4)])]


def save(model: ShippedModel) -> None:
    bundle, calibration = model.bundle, asdict(model.calibration)
    del calibration["is_fitted"]
    save_arrays(bundle.folder / "population.npz", model.population)
    (bundle.folder / "model.json").write_text(json.dumps(bundle.config | {"calibration": calibration}, indent=2) + "\n")


def main(root: Path, network: Path, cache: Path) -> None:
    listed = dict.fromkeys(name for family in FAMILIES.values() for name in family)
    if not isinstance(neural := load_neural_model(network), CamPlusPlus):
        raise SystemExit(f"{network} is not CAM++; `voicegate tune` calibrates any other model.")
    for model in (neural, MfccModel()):
        voices = {key[1:]: background(root, model, key[1:], cache) for key in ("+", *listed) if key[0] == "+"}
        populations = {key: measured(root, model, key, cache) for key in (*listed, *MEASURED_ONLY) if key[0] != "+"}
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
