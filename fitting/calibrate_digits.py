"""Fits how each bundle joins its score with the gain of a member's own digits.

    python -m fitting.calibrate_digits SPEECH_DIR MODEL CACHE_DIR

It is fitted on `own-digits/arabic` through several channels, with every speaker answering at every other's door. The
other languages are only measured, since their licences allow no more. Run it after `calibrate`.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fitting.calibrate import ShippedModel, shipped_models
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
from voicegate.recognition.voice.calibration import SCORE_AT_OFFSET, DigitFusion, Quality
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
AIM = 0.0006
"""The share of strangers' answers that the fit lets in. The rest of the default rate is left for second codes."""
_FLATTENING = 10
"""Dividing by this keeps unscaled scores under the knee, where they are a plain weighted sum."""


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
    """One population's answers, scored by one model at doors of each size."""

    def __init__(self, model: ShippedModel, people: MeasuredAnswers) -> None:
        self._people, self._everyone = people, ModelGroup.of_voiceprints(model, people.voiceprints[model.id.name])
        self._comparison = self._everyone.scorer.compare(people.measurements[model.id.name])

    def _doors(self, size: int) -> Iterator[tuple[Quality, NDArray[np.bool_]]]:
        """Yields the measures of each answer (row) against each member (column) of a door, and which are own ones."""
        names, rng = self._everyone.names, np.random.default_rng(size)
        for first in range(len(names) if len(names) > size else 0):
            columns = [first] if size == 1 else rng.choice(len(names), size, replace=False)
            door = self._everyone.only([names[column] for column in columns])
            scores, gains = door.scores(self._comparison), self._people.gains[:, columns]
            is_own = np.array(self._people.speakers)[:, None] == np.array(door.names)
            yield door.digit_measures(self._comparison, scores, gains), is_own

    def comparisons(self, names: Sequence[str]) -> Comparisons:
        doors = [*self._doors(1), *self._doors(4)]
        columns = [(np.stack([measures[name] for name in names], axis=-1), is_own) for measures, is_own in doors]
        own = np.concatenate([each[is_own] for each, is_own in columns])
        others = np.concatenate([each[~is_own.any(axis=1)].reshape(-1, len(names)) for each, is_own in columns])
        return Comparisons(own, np.ones(len(own)), others, len(others))

    def fused(self, fusion: DigitFusion, size: int) -> tuple[Vectors, Vectors]:
        """Members' own scores, and the highest score of each stranger's answer at each door."""
        members, strangers = [np.zeros(0)], [np.zeros(0)]
        for measures, is_own in self._doors(size):
            scores = np.where(measures["gain"] >= LEAST_GAIN, fusion.scores(measures, size - 1), -99)
            members.append(scores[is_own])
            strangers.append(scores[~is_own.any(axis=1)].max(axis=1))
        return np.concatenate(members), np.concatenate(strangers)


def fit(populations: Sequence[ScoredAnswers], names: Sequence[str]) -> DigitFusion:
    """The weights are a likelihood ratio's. They are then scaled so that strangers' scores mean what others' do."""
    weights = dict(zip(names, [1, *fit_weights([each.comparisons(names) for each in populations])], strict=True))
    unscaled = DigitFusion({name: weight / _FLATTENING for name, weight in weights.items()}, 0, 0)

    def strangers(size: int) -> Vectors:
        return _FLATTENING * np.concatenate([each.fused(unscaled, size)[1] for each in populations])

    alone, among = strangers(1), {size: strangers(size) for size in (4, 8, 12)}
    commoner, rarer = np.quantile(np.concatenate(list(among.values())), [1 - 50 * AIM, 1 - AIM])
    scale = math.log10(50) / (rarer - commoner)
    as_for_one = np.concatenate([scale * sums - math.log10(size) for size, sums in among.items()])
    constants = [SCORE_AT_OFFSET - np.quantile(each, 1 - AIM) for each in (scale * alone, as_for_one)]
    scaled = {name: round(float(scale * weight), 4) for name, weight in weights.items()}
    return DigitFusion(scaled, *(round(float(each), 4) for each in constants))


def table_row(name: str, population: ScoredAnswers, fusion: DigitFusion) -> list[str]:
    cells = []
    for size in SIZES:
        members, strangers = (each >= Rules().threshold_for(size) for each in population.fused(fusion, size))
        cells.append(f"{members.mean():.0%}, {strangers.mean():.2%}" if len(strangers) else "")
    return [f"`{name}`", *cells]


def calibrate(model: ShippedModel, measured: Mapping[str, MeasuredAnswers]) -> DigitFusion:
    """Prints how each population fares when it is left out, and returns the fit on all that may be used."""
    scored, rows = {name: ScoredAnswers(model, people) for name, people in measured.items()}, []
    for left_out in (*FAMILIES.values(), MEASURED_ONLY):
        kept = [each for name, each in scored.items() if name not in (*left_out, *MEASURED_ONLY)]
        fusion = fit(kept, MEASURES[model.id.name])
        rows += [table_row(name, scored[name], fusion) for name in left_out]
    table([f"`{model.id.frontend}`: members, strangers in", *(f"doors of {size}" for size in SIZES)], rows)
    return fusion


def main(root: Path, network: Path, cache: Path) -> None:
    models, names = shipped_models(network), [name for family in (*FAMILIES.values(), MEASURED_ONLY) for name in family]
    measured = {
        name: cached(cache / f"own digits {name}.pickle", lambda name=name: vars(measure(root, models, name)))
        for name in names
    }
    for model in models:
        fusion = calibrate(model, {name: MeasuredAnswers(**each) for name, each in measured.items()})
        save_in_bundle(model.bundle, "digit_fusion", asdict(fusion))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
