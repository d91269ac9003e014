"""Fits how each bundle joins its score with the gain of a member's own digits.

    python -m fitting.calibrate_digits SPEECH_DIR MODEL CACHE_DIR

It is fitted on `own-digits/arabic` through several channels, with every speaker answering at every other's door. The
other languages are only measured, since their licences allow no more. Run it after `calibrate`.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitting.calibrate import ShippedModel, models_to_fit
from fitting.likelihood_ratio import Comparisons, fit_weights
from fitting.measurements import cached, stacked
from fitting.output import save_in_bundle, table
from fitting.own_digits import digit_speakers, seeded_code
from voicegate.audio.units import Vectors
from voicegate.audio.utterance import Utterance, blocks_of
from voicegate.decision.answer import Answer, AnswerState
from voicegate.decision.rules import Rules
from voicegate.recognition.digits.own.codebook import DigitRoster
from voicegate.recognition.digits.own.gain import LEAST_GAIN
from voicegate.recognition.digits.own.reader import OwnDigitReader
from voicegate.recognition.voice.calibration import fused_scores
from voicegate.recognition.voice.model import Measurements, Voiceprint
from voicegate.recognition.voice.roster import ModelGroup

FAMILIES = {
    "as recorded": ["arabic"],
    "one microphone": ["arabic+one microphone"],
    "hall": ["arabic>hall", "arabic+hall"],
    "sped up": ["arabic+speed 1.25"],
    "narrow band": ["arabic+g711"],
    "reversed": ["arabic+reversed"],
}
"""What is left out together."""
MEASURED_ONLY = ["persian", "persian>hall", "english", "english>hall"]
MEASURES = {"campplus": ["score", "gain", "snr", "band_loss"], "mfcc": ["score", "gain", "snr"]}
"""The score of `mfcc` already allows more than enough for a narrow band."""
ANSWERS = 8
"""Of each speaker."""
SIZES = (1, 4, 12)
ANCHOR = 0.0002
"""The scale is pinned at the sum that this share of pairs of strangers reach. The data show no rarer strangers."""
SHARE_OF_RATE = {"campplus": 0.8, "mfcc": 0.2}
"""The part of the false accept rate that a first answer may use. The rest is left for a second. They were set with
`benchmarks.own_digits` in view, where a few alike speakers pass `mfcc` on their two answers together."""

Weights = dict[str, float]


@dataclass
class MeasuredAnswers:
    """One population's voiceprints, and the answers that each speaker's own codebooks could read."""

    speakers: list[str]
    gains: Vectors
    """Of each answer (row) against each speaker's codebooks (column)."""
    voiceprints: dict[str, dict[str, list[Voiceprint]]]
    measurements: dict[str, Measurements]
    """These two are by model."""


def measure(root: Path, models: Sequence[ShippedModel], population: str) -> MeasuredAnswers:
    people, rng = digit_speakers(root, population), np.random.default_rng(0)
    enrolled = {each.name: each.enrolled() for each in people}
    codebooks = {name: each.codebooks for name, each in enrolled.items()}
    speakers, gains, speech = [], [], []
    for each in people * ANSWERS:
        code = seeded_code(rng)
        answer = Answer(code, OwnDigitReader(DigitRoster({each.name: [codebooks[each.name]]}), len(code)))
        is_right = any(answer.push(block) is AnswerState.RIGHT for block in blocks_of(each.answer(code, rng)))
        if is_right and (scored := Utterance(answer.blocks_to_score())).speech_seconds >= 1:
            speakers.append(each.name)
            gains.append(list(map(answer.said_digits().gain, codebooks.values())))
            speech.append(scored)
    found = MeasuredAnswers(speakers, np.array(gains, np.float32), {}, {})
    for model in models:
        voiceprints = {name: [model.voiceprint(each.utterances)] for name, each in enrolled.items()}
        scorer = ModelGroup.of_voiceprints(model, voiceprints).scorer
        found.voiceprints[model.id.name] = voiceprints
        found.measurements[model.id.name] = stacked([scorer.begin()(each) for each in speech])
    return found


class ScoredAnswers:
    """One population's answers, set against each of its speakers by one model."""

    def __init__(self, model: ShippedModel, people: MeasuredAnswers) -> None:
        everyone = ModelGroup.of_voiceprints(model, people.voiceprints[model.id.name])
        comparison = everyone.scorer.compare(people.measurements[model.id.name])
        doors = [everyone.only([name]) for name in everyone.names]
        each = [
            door.digit_measures(comparison, door.scores(comparison), gains[:, None])
            for door, gains in zip(doors, people.gains.T, strict=True)
        ]
        self._measures = {name: np.hstack([one[name] for one in each]) for name in MEASURES[model.id.name]}
        self._is_own = np.array(people.speakers)[:, None] == np.array(everyone.names)

    def comparisons(self) -> Comparisons:
        measures = np.stack(list(self._measures.values()), axis=-1)
        own, others = measures[self._is_own], measures[~self._is_own]
        return Comparisons(own, np.ones(len(own)), others, len(others))

    def fused(self, weights: Weights) -> tuple[Vectors, Vectors]:
        """The scores of members against their own codebooks, and against everyone else's."""
        scores = np.where(self._measures["gain"] >= LEAST_GAIN, fused_scores(weights, self._measures), -99)
        return scores[self._is_own], scores[~self._is_own]


def fit(populations: Sequence[ScoredAnswers], model: str) -> Weights:
    """The weights are a likelihood ratio's. They are then scaled so that strangers' scores mean what others' do."""
    comparisons = [each.comparisons() for each in populations]
    weights = np.array([1, *fit_weights(comparisons)])
    sums = np.concatenate([each.others @ weights for each in comparisons])
    commoner, level = np.quantile(sums, [1 - 20 * ANCHOR, 1 - ANCHOR])
    scale = math.log10(20) / (level - commoner)
    constant = math.log10(SHARE_OF_RATE[model] / ANCHOR) - scale * level
    return {
        name: round(float(each), 4)
        for name, each in zip([*MEASURES[model], "constant"], [*scale * weights, constant], strict=True)
    }


def table_row(name: str, population: ScoredAnswers, weights: Weights) -> list[str]:
    """A stranger has a chance against each member, so their rate at a door is that for one pair times its size."""
    members, strangers = population.fused(weights)
    thresholds = {size: Rules().threshold_for(size) for size in SIZES}
    cells = (f"{np.mean(members >= it):.0%}, {size * np.mean(strangers >= it):.2%}" for size, it in thresholds.items())
    return [f"`{name}`", *cells]


def calibrate(model: ShippedModel, measured: Mapping[str, MeasuredAnswers]) -> Weights:
    """Prints how each population fares when it is left out, and returns the fit on all that may be used."""
    scored, rows = {name: ScoredAnswers(model, people) for name, people in measured.items()}, []
    for left_out in (*FAMILIES.values(), MEASURED_ONLY):
        kept = [each for name, each in scored.items() if name not in (*left_out, *MEASURED_ONLY)]
        weights = fit(kept, model.id.name)
        rows += [table_row(name, scored[name], weights) for name in left_out]
    table([f"`{model.id.frontend}`: members, strangers in", *(f"doors of {size}" for size in SIZES)], rows)
    return weights


def main(root: Path, network: Path, cache: Path) -> None:
    models, names = models_to_fit(network), [name for family in (*FAMILIES.values(), MEASURED_ONLY) for name in family]
    measured = {
        name: cached(cache / f"own digits {name}.pickle", lambda name=name: vars(measure(root, models, name)))
        for name in names
    }
    for model in models:
        fusion = calibrate(model, {name: MeasuredAnswers(**each) for name, each in measured.items()})
        save_in_bundle(model.bundle, "digit_fusion", fusion)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
