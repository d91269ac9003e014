"""Tries a folder of recordings against a gate's real members, and recommends a setting."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from voicegate.evaluation.advice import Advice, advise
from voicegate.evaluation.corpus import find_speakers
from voicegate.evaluation.trials import Progress, enrol_speakers, frontend_of, quietly, take_in
from voicegate.library.gate import Gate
from voicegate.store import learnt
from voicegate.voice.frontend import Roster


@dataclass(frozen=True)
class Tuning:
    members: int
    rate: float
    is_calibrated: bool
    advice: Advice
    threshold: float
    """In force once the advice is taken."""
    attempts: int
    attempts_passing: int
    comparisons: int
    """Of an attempt with someone else's voiceprint."""
    comparisons_passing: int


def tune(
    gate: Gate,
    folder: Path,
    *,
    strangers: Iterable[str] = (),
    tell: Callable[[str], None] = lambda _: None,
    progress: Progress = quietly,
) -> Tuning:
    """A folder named after a member is tried against their enrolment."""
    speakers, frontend, store = find_speakers(folder, strangers, tell), frontend_of(gate), gate.store
    prints = {member.name: store.voiceprints(member.name) for member in store.all()}
    speakers = [replace(each, name=found.name) if (found := store.find(each.name)) else each for each in speakers]
    # Visitors who can be enrolled for the measurement give many more pairs of people to compare.
    extra, visitors = enrol_speakers(
        frontend, [each for each in speakers if each.name not in prints], lambda _: None, progress, bool(prints)
    )
    speakers = [each for each in speakers if each.name in prints] + visitors
    everyone = Roster(frontend, prints | extra, learnt.voices(store.database), learnt.wariness(store.database))
    names, size = everyone.names, len(prints or extra)
    # The first door is the real one. The last is filled up from the one before, whose scores are not taken twice.
    doors = [
        (everyone.of(names[: start + size][-size:]), len(names[start : start + size]))
        for start in range(0, len(names), size)
    ]
    tried = [
        (take.speaker, np.concatenate([take.peak_scores(door)[-new:] for door, new in doors]))
        for take in take_in(speakers, everyone, progress)
    ]
    own = np.array([speaker for speaker, _ in tried])[:, None] == np.array(names)
    scores = np.array([peaks for _, peaks in tried])
    pairs = sum(speaker != name for speaker in {speaker for speaker, _ in tried} for name in names)
    rules = replace(gate.membership.rules, threshold=None)
    rate, shipped = rules.false_accept_rate, rules.threshold_at(doors[0][0])
    advice = advise(scores[~own], pairs, size, rate, shipped if frontend.calibration else None)
    threshold = shipped if advice.threshold is None else advice.threshold
    passes = scores >= threshold
    counts = own.sum(), passes[own].sum(), (~own).sum(), passes[~own].sum()
    return Tuning(size, rate, frontend.calibration is not None, advice, threshold, *map(int, counts))
