"""This is `voicegate tune`, which tests a folder of recordings against the real members and recommends a setting."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voicegate.decision.rules import Rules, judge_scores
from voicegate.gate.gate import Gate
from voicegate.recognition.voice.model import SpeakerModel
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.store import doors, learnt, models
from voicegate.system.config_file import write_changes
from voicegate.tools.evaluation.advice import Advice, advise, fit_calibration
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.corpus import find_speakers
from voicegate.tools.evaluation.statistics import Scores
from voicegate.tools.evaluation.trials import (
    ProgressBar,
    cached_recordings,
    enrol_speakers,
    model_to_measure,
    no_progress,
)

_RATES_SHOWN = (0.03, 0.01, 0.003, 0.001, 0.0001)


@dataclass(frozen=True)
class TradeOff:
    """This is how the folder's attempts would fare at one `false_accept_rate`, at doors of the real one's size."""

    HEADINGS = ("false_accept_rate", "threshold", "members in", "strangers in")

    rate: float
    threshold: float
    members_in: NDArray[np.bool_]
    strangers_in: NDArray[np.bool_]
    """Each has an entry for each attempt at each door."""

    def cells(self) -> list[str]:
        shares = (
            f"{each.mean():.1%} ({each.sum()}/{len(each)})" if len(each) else "not tried"
            for each in (self.members_in, self.strangers_in)
        )
        return [f"{self.rate:g}", f"{self.threshold:.1f}", *shares]


@dataclass(frozen=True)
class Tuning:
    """This is what `tune` found, and how the folder's attempts would fare if its advice were taken."""

    members: int
    rate: float
    model: SpeakerModel
    has_new_calibration: bool
    """Whether `model` carries a calibration that was just fitted. That is so for a model of the owner's own, except at
    a follower, which uses its leader's."""
    advice: Advice
    threshold: float
    """This threshold is in force once the advice is taken."""
    trade_offs: list[TradeOff]
    """These are for the owner's rate and some others, the laxest first."""
    attempts: int
    attempts_passing: int
    comparisons: int
    """This counts the comparisons of an attempt with someone else's voiceprint."""
    comparisons_passing: int


def tune(
    gate: Gate,
    folder: Path,
    *,
    strangers: Iterable[str] = (),
    tell: Callable[[str], None] = lambda _: None,
    progress: ProgressBar = no_progress,
) -> Tuning:
    """Recommends a threshold for the gate's `false_accept_rate`. Nothing changes until `apply_tuning` is called.

    A folder that is named after a member is tested against that member's stored voiceprints.
    """
    speakers, model, store = find_speakers(folder, strangers, tell), _model_to_tune(gate), gate.store
    voiceprints = {each.name: own for each in store.all() if (own := store.voiceprints(each.name, model.id))}
    speakers = [replace(each, name=found.name) if (found := store.find(each.name)) else each for each in speakers]
    # The other speakers are enrolled in memory too, because that gives many more pairs of people to compare.
    extra, visitors = enrol_speakers(
        model, [each for each in speakers if each.name not in voiceprints], lambda _: None, progress, bool(voiceprints)
    )
    speakers = [each for each in speakers if each.name in voiceprints] + visitors
    voices = learnt.voices(store.database) if model.learns else {}
    codebooks = {name: model.codebooks(own, voices.get(name)) for name, own in (voiceprints | extra).items()}
    everyone, size = ModelGroup(model, codebooks), len(voiceprints or extra)
    recordings = [recording.without_audio() for recording in cached_recordings(speakers, everyone, progress)]
    own = np.array([recording.speaker for recording in recordings])[:, None] == np.array(everyone.names)
    pairs = sum(
        speaker != name for speaker in {recording.speaker for recording in recordings} for name in everyone.names
    )
    has_new_calibration = model.bundle is None and doors.role(store.database) != "follower"
    if has_new_calibration:
        similarities = np.array([recording.peak_similarities(everyone) for recording in recordings])
        everyone.model = model = model.with_calibration(fit_calibration(similarities[~own], pairs))
    scores = _peak_scores(recordings, everyone, size)
    rules = replace(gate.door.rules, threshold=None)
    rate, caution = rules.false_accept_rate, learnt.near_misses(store.database).caution
    calibrated = rules.threshold_for(size, caution)
    advice = advise(scores[~own], pairs, size, rate, calibrated)
    threshold = calibrated if advice.threshold is None else advice.threshold
    passes = scores >= threshold
    counts = own.sum(), passes[own].sum(), (~own).sum(), passes[~own].sum()
    rates = sorted({rate, *_RATES_SHOWN}, reverse=True)
    trade_offs = [_trade_off(scores, own, size, each, caution) for each in rates]
    return Tuning(size, rate, model, has_new_calibration, advice, threshold, trade_offs, *map(int, counts))


def _trade_off(scores: Scores, own: NDArray[np.bool_], size: int, rate: float, caution: float) -> TradeOff:
    """Judges each recording's peak scores at each full door of `_peak_scores`. The first door is the real one."""
    threshold, members_in, strangers_in = Rules(rate).threshold_for(size, caution), [], []
    for start in range(0, scores.shape[1] - size + 1, size):
        is_speaker = own[:, start : start + size]
        judgement = judge_scores(scores[:, start : start + size], threshold, is_final=True)
        is_member, is_right = is_speaker.any(axis=1), is_speaker[np.arange(len(own)), judgement.candidate]
        members_in.append((judgement.is_accept & is_right)[is_member])
        # A stranger counts even if a second member's peak is as high, since the two peaks may come at different looks.
        strangers_in.append(judgement.passes[~is_member])
    return TradeOff(rate, threshold, np.concatenate(members_in), np.concatenate(strangers_in))


def _model_to_tune(gate: Gate) -> SpeakerModel:
    """Returns the model in `[voice] model` even if no member uses it yet, and otherwise the store's."""
    return model_to_measure(
        gate, "neural" if gate.settings.voice.model and gate.settings.voice.frontend != "mfcc" else None
    )


def _peak_scores(recordings: list[CachedRecording], everyone: ModelGroup, size: int) -> Scores:
    """Scores each recording against everyone, at doors of the real one's size, because the roster affects the scores.

    The first door is the real one. The last is filled up from the one before, and those members' scores are dropped.
    """
    names = everyone.names
    groups = [
        (everyone.only(names[: start + size][-size:]), len(names[start : start + size]))
        for start in range(0, len(names), size)
    ]
    return np.array(
        [np.concatenate([recording.peak_scores(door)[-new:] for door, new in groups]) for recording in recordings]
    )


def apply_tuning(gate: Gate, tuning: Tuning, config: Path) -> None:
    """Writes the advice into the config file, and a new calibration into the store."""
    changes = {("decision", "false_accept_rate"): tuning.rate, ("decision", "threshold"): tuning.advice.threshold}
    write_changes(config, changes)
    if tuning.has_new_calibration:
        models.save_calibration(gate.door.members(create=True).database, tuning.model.id, tuning.model.calibration)
