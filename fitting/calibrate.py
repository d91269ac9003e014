"""Fits calibration.json and each front end's space.npz, and checks the method with each population left out.

    python -m fitting.calibrate SPEECH_DIR MODEL CACHE_DIR

What is fitted is the whole decision: strangers' highest scores over every look of an attempt, at doors of people like
themselves. `aroused` and `raised` are only measured, since their licence allows no more. Voiceprints do not depend on
anything here, so it can all be refitted without enrolling again.
"""

import json
import math
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from benchmarks.common import table
from fitting import population_statistics
from fitting.measurements import Measured, background, measured
from voicegate.audio.speech_classifier import FITTED
from voicegate.decision.rules import FINAL_LEAD
from voicegate.recognition.voice.calibration import Calibration
from voicegate.recognition.voice.roster import Roster
from voicegate.tools.evaluation.doors import cut_doors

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
GOAL = 0.001
DRAWS = 4


@dataclass(frozen=True)
class Choices:
    per_decade: float
    alone_margin: float
    among_margin: float
    """In decades, since a fit does worse on a population that it has not seen."""
    relief: float
    bounds: dict
    """On weights that the populations at hand leave open, or would set too boldly for others."""


CHOICES = {
    "neural": Choices(
        per_decade=0.045,
        alone_margin=1.65,
        among_margin=0.3,
        relief=2.55,
        bounds={
            "narrowness": (0.003, None),
            "magnitude": (0.02, None),
            "door_likeness": (0.2, None),
            "brevity": (-0.02, None),
            "clarity": (0, 0.0025),
        },
    ),
    "mfcc": Choices(
        per_decade=0.15,
        alone_margin=0.35,
        among_margin=0.3,
        relief=0.3,
        bounds={
            "channel": (0.8, None),
            "dead_bands": (0.03, None),
            "strangeness": (1.1, None),
            "displacement": (0.04, None),
            "door_likeness": (0, None),
            "likeness_to_others": (0, None),
            "clarity": (0, 0.008),
        },
    ),
}


class Site:
    """One population under one state of the fit."""

    def __init__(self, frontend, people: Measured):
        self.people, self.roster = people, Roster(frontend, people.prints)
        self.comparison = self.roster.voices.compare(people.measures)

    def doors(self, size):
        names, rng = self.roster.names, np.random.default_rng(size)
        if len(names) <= size:
            return []
        if size == 1:
            return [[name] for name in names]
        orders = [names, *(list(rng.permutation(names)) for _ in range(DRAWS - 1))]
        return [[order[i] for i in door] for order in orders for door in cut_doors(range(len(names)), size)]

    def rows(self, size):
        """The traits of members' own looks, and the similarity, traits and attempt of strangers' closest looks."""
        own, close, trials = [], [], 0
        speakers, attempts = self.people.speakers[self.people.attempts], self.people.attempts
        cut = np.quantile(self.comparison.similarity, 0.88)
        for number, names in enumerate(self.doors(size)):
            door = self.roster.of(names).door
            similarity, traits = door.similarity(self.comparison), door.traits(self.comparison)
            values = np.stack(np.broadcast_arrays(*traits.values()), axis=-1)
            own.append(values[speakers[:, None] == np.array(names)])
            look, column = np.nonzero(~np.isin(speakers, names)[:, None] & (similarity > cut))
            close.append((similarity[look, column], values[look, column], number * len(attempts) + attempts[look]))
            trials += (~np.isin(self.people.speakers, names)).sum()
        return Rows(
            list(traits), np.concatenate(own).mean(axis=0), *map(np.concatenate, zip(*close, strict=True)), trials
        )

    def rates(self, size):
        """Strangers in and their trials; members in and theirs."""
        counts = np.zeros(4, int)
        for names in self.doors(size):
            scores = self.roster.of(names).door.scores(self.comparison)
            ranked = np.sort(np.pad(scores, ((0, 0), (1, 0)), constant_values=-99))
            passes = (ranked[:, -1] >= math.log10(size / GOAL)) & (ranked[:, -1] - ranked[:, -2] >= FINAL_LEAD)
            right = np.array(names)[scores.argmax(axis=1)] == self.people.speakers[self.people.attempts]
            member = np.isin(self.people.speakers, names)
            strangers_in = (~member[np.unique(self.people.attempts[passes])]).sum()
            counts += strangers_in, (~member).sum(), len(np.unique(self.people.attempts[passes & right])), member.sum()
        return counts


@dataclass
class Rows:
    names: list
    own_mean: np.ndarray
    similarity: np.ndarray
    traits: np.ndarray
    attempts: np.ndarray
    trials: int


def fit_handicap(groups: list[Rows], size, choices, margin):
    """The lowest handicap for members that holds each population's strangers near the goal. Squaring their rates makes
    the worst populations count most, and smoothing them makes the problem convex.
    """
    names, soft = groups[0].names, choices.per_decade * 0.45
    owns = np.array([group.own_mean for group in groups])
    centre, spread = owns.mean(axis=0), np.concatenate([group.traits for group in groups]).std(axis=0) + 1e-6
    scaled = [np.column_stack(((group.traits - centre) / spread, np.ones(len(group.traits)))) for group in groups]

    def loss(weights):
        total, slope = 1e-3 * weights[:-1] @ weights[:-1] + 0.3 * weights[-1], np.append(2e-3 * weights[:-1], 0.3)
        for group, traits in zip(groups, scaled, strict=True):
            excess, scale = group.similarity / soft - traits @ weights, 1 / (8 * GOAL * group.trials)
            rate = scale * np.logaddexp(0, excess).sum()
            total += rate**2 / 2 / len(groups)
            slope -= rate * scale / len(groups) * expit(excess) @ traits
        return total, slope

    bounds = [
        [None if bound is None else bound * step / soft for bound in choices.bounds.get(name, (None, None))]
        for name, step in zip(names, spread, strict=True)
    ]
    start = np.append(np.zeros(len(names)), max(np.quantile(group.similarity, 0.99) for group in groups) / soft)
    found = minimize(loss, start, jac=True, bounds=[*bounds, (None, None)], options={"ftol": 1e-6})
    weights = found.x[:-1] * soft / spread
    peaks = [
        np.maximum.reduceat(
            group.similarity - group.traits @ weights, np.flatnonzero(np.diff(group.attempts, prepend=-1))
        )
        for group in groups
    ]

    def rms_rate(level):
        rates = [
            expit(3 * (peak - level) / soft).sum() / group.trials for peak, group in zip(peaks, groups, strict=True)
        ]
        return np.sqrt(np.mean(np.square(rates)))

    level = brentq(lambda level: rms_rate(level) - 1.2 * GOAL, -20, 20)
    constant = level + choices.per_decade * (margin - math.log10(size / GOAL) + PAR)
    return {
        name: round(float(weight), 4) for name, weight in zip([*names, "constant"], [*weights, constant], strict=True)
    }


def confusable_likeness(sites):
    """The median likeness of the pairs of people in which one reached a score of 2.5 against the other."""
    found = []
    for site in sites:
        names, door = np.array(site.roster.names), site.roster.door
        speakers = site.people.speakers[site.people.attempts]
        look, member = np.nonzero((door.scores(site.comparison) >= 2.5) & (speakers[:, None] != names))
        pairs = {(name, other) for name, other in zip(speakers[look], member, strict=True) if name in names}
        found += [door.likeness[site.roster.names.index(name), other] for name, other in pairs]
    return round(float(np.median(found)), 2)


def fit(frontend, populations, voices, left_out=()):
    """Leaves the fit in the front end."""
    name = frontend.identity.frontend
    choices = CHOICES[name]
    frontend.space = population_statistics.FITS[name](
        {key: each for key, each in voices.items() if f"+{key}" not in left_out}
    )
    sites = [Site(frontend, people) for key, people in populations.items() if key not in (*left_out, *MEASURED_ONLY)]
    alone = fit_handicap([site.rows(1) for site in sites], 1, choices, choices.alone_margin)
    among = fit_handicap([site.rows(4) for site in sites], 4, choices, choices.among_margin)
    frontend.calibration = Calibration(
        alone, among, round(choices.relief * choices.per_decade, 4), choices.per_decade, 1
    )
    confusable = confusable_likeness([Site(frontend, site.people) for site in sites])
    frontend.calibration = replace(frontend.calibration, confusable=confusable)


def row(title, frontend, populations, names):
    """The worst of these populations at each size of door, and members in at doors of four."""
    sites = [Site(frontend, populations[name]) for name in names if name in populations]
    counts = [[each for site in sites if (each := site.rates(size))[1]] for size in SIZES]
    worst = [f"{max(each[0] / each[1] for each in part):.2%}" if part else "" for part in counts]
    return [title, *worst, ", ".join(f"{each[2] / each[3]:.0%}" for each in counts[SIZES.index(4)])]


def main(root: Path, model: Path, cache: Path) -> None:
    listed = dict.fromkeys(name for family in FAMILIES.values() for name in family)
    calibrations = {}
    for frontend in (Neural(model), Mfcc()):
        name, rows = frontend.identity.frontend, []
        voices = {key[1:]: background(root, frontend, key[1:], cache) for key in ("+", *listed) if key[0] == "+"}
        populations = {key: measured(root, frontend, key, cache) for key in (*listed, *MEASURED_ONLY) if key[0] != "+"}
        for title, family in FAMILIES.items():
            fit(frontend, populations, voices, family)
            rows.append(row(title, frontend, populations, family))
        fit(frontend, populations, voices)
        rows.append(row("never fitted on", frontend, populations, MEASURED_ONLY))
        table([f"`{name}`: left out", *(f"doors of {size}" for size in SIZES), "members in, doors of 4"], rows)
        population_statistics.save(name, frontend.space)
        calibrations[name] = asdict(frontend.calibration)
    FITTED.write_text(json.dumps(calibrations, indent=2) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
