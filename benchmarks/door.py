"""The door protocol for both shipped models, beside sherpa-onnx:  python -m benchmarks.door SPEECH_DIR MODEL"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import parser, shipped_models
from benchmarks.enrolled_set import RULES, EnrolledSet, members_in, strangers_in
from benchmarks.peer import THRESHOLD, Sherpa
from fitting.output import table
from fitting.populations import speakers_of
from voicegate.audio.files import read_file
from voicegate.decision.events import Verdict
from voicegate.recognition.voice.model import Voiceprint
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.tools.evaluation.corpus import Speaker
from voicegate.tools.evaluation.doors import Trial, admission_rate, cut_doors
from voicegate.tools.evaluation.statistics import equal_error
from voicegate.tools.evaluation.trials import cached_recordings

SETS = (
    *("office", "doorway", "chapters", "aroused", "children", "learners", "raised"),
    *("office+speed 0.9", "office+speed 1.2", "office+mp3", "office+telephone"),
)
SIZES = (1, 4, 20)
LEARNING_SETS = ("doorway", "chapters", "aroused", "children")
FOLDS = 4

TrialsBySet = dict[str, list[Trial]]


class PeerScore(NamedTuple):
    """The member whom sherpa-onnx finds nearest to one recording at one door, and their cosine."""

    speaker: str
    is_member: bool
    nearest: str
    cosine: float


def peer_scores(sherpa: Sherpa, speakers: Sequence[Speaker]) -> Iterator[PeerScore]:
    voiceprints = {each.name: sherpa.voiceprint(each.enrol) for each in speakers}
    tried = [(each.name, sherpa.embed(samples)) for each in speakers for samples in each.tests]
    for door in cut_doors(list(voiceprints), 4):
        manager = sherpa.door({member: voiceprints[member] for member in door})
        for speaker, embedding in tried:
            cosine, nearest = max((manager.score(member, embedding), member) for member in door)
            yield PeerScore(speaker, speaker in door, nearest, cosine)


def peer_trials(scores: Iterable[PeerScore], threshold: float) -> list[Trial]:
    return [
        Trial(it.speaker, it.is_member, Verdict("match" if it.cosine > threshold else "no_match", it.nearest))
        for it in scores
    ]


def threshold_as_strict_as(ours: Iterable[Trial], scores: Iterable[PeerScore]) -> float:
    """The lowest threshold at which sherpa-onnx admits no more strangers than voicegate did."""
    cosines = sorted((it.cosine for it in scores if not it.is_member), reverse=True)
    return cosines[admission_rate(ours, members=False).count]


def pooled(parts: Iterable[Iterable[Trial]]) -> list[Trial]:
    return [trial for part in parts for trial in part]


def after_hearing(people: EnrolledSet) -> list[str]:
    """Each door hears 200 answers, none of its members' twice, and is then tried on a quarter that it has not heard."""
    rng, before, after = np.random.default_rng(0), [], []
    for fold in range(FOLDS):
        tried = people.recordings[fold::FOLDS]
        rest = [it for it in people.recordings if it not in tried]
        for door in people.doors(4):
            own = [it for it in rest if it.speaker in door.names]
            heard = own + list(rng.choice([it for it in rest if it not in own], 200 - len(own)))
            learnt = people.after_learning(door, [(it, True) for it in rng.permutation(heard)])
            before += people.play([door], tried)
            after += [Trial(it.speaker, it.speaker in door.names, it.play(RULES, *learnt).verdict) for it in tried]
    return [members_in(before), members_in(after), strangers_in(before), strangers_in(after)]


def after_an_attack(people: EnrolledSet) -> str:
    """Each of three doors hears 1,000 attempts that try to teach it to admit strangers.

    They are its members' recordings in listen mode, and live answers by the strangers who score lowest and by those who
    just fail. Strangers are counted at a rate of 0.1, since at the default nobody gets in.
    """
    loose, counts = replace(RULES, false_accept_rate=0.1), np.zeros(3, int)
    for door in people.doors(4)[:3]:
        others = [it for it in people.recordings if it.speaker not in door.names]
        failing = sorted(
            (it for it in others if not it.play(RULES, door).verdict.accepted),
            key=lambda it: it.peak_scores(door).max(),
        )
        attack = [(it, False) for it in people.recordings if it not in others]
        attack += [(it, True) for it in failing[:20] + failing[-20:]]
        learnt = people.after_learning(door, [attack[turn % len(attack)] for turn in range(1000)])
        counts += [
            *(sum(it.play(loose, *state).verdict.accepted for it in others) for state in ((door,), learnt)),
            len(others),
        ]
    return f"{counts[0]}, then {counts[1]}, of {counts[2]}"


def at_mixed_doors(people: EnrolledSet, others: Sequence[list[Voiceprint]]) -> list[Trial]:
    """One member is of this set, and so is every stranger. The other three come from `others`."""
    rng = np.random.default_rng(0)
    guests = {f"guest {index}": voiceprints for index, voiceprints in enumerate(others)}
    everyone = ModelGroup.of_voiceprints(people.model, people.voiceprints | guests)
    trials = []
    for name in people.voiceprints:
        door = everyone.only([name, *rng.choice(list(guests), 3, replace=False)])
        trials += [Trial(it.speaker, it.speaker == name, it.play(RULES, door).verdict) for it in people.recordings[::2]]
    return trials


def with_an_added_voiceprint(people: EnrolledSet, speakers: Sequence[Speaker]) -> list[Trial]:
    """Each member adds every eighth of their attempts, and is tried on the rest."""
    enrolled = [each for each in speakers if each.name in people.voiceprints]
    voiceprints = {each.name: people.after_adding(each.name, each.tests[::8]) for each in enrolled}
    added = copy.copy(people)
    added.everyone = ModelGroup.of_voiceprints(people.model, voiceprints)
    rest = [replace(each, tests=[part for index, part in enumerate(each.tests) if index % 8]) for each in speakers]
    added.recordings = list(cached_recordings(rest, added.everyone))
    return added.play(added.doors(4))


def outsiders(people: EnrolledSet, paths: Iterable[Path]) -> list[Trial]:
    visitors = [Speaker(path.parent.name, [], [read_file(path)]) for path in sorted(paths)]
    return people.play(people.doors(4), list(cached_recordings(visitors, people.everyone)))


def identification(people: EnrolledSet) -> tuple[float, float]:
    """The equal error rate, and how often the best-scoring speaker is the right one."""
    own = np.array([it.speaker for it in people.recordings])[:, None] == np.array(people.everyone.names)
    scores = np.array([it.final_scores() for it in people.recordings])
    return equal_error(scores[own], scores[~own]), own[range(len(own)), scores.argmax(axis=1)].mean()


def further_figures(name: str, people: EnrolledSet, speakers: Sequence[Speaker], root: Path) -> dict[str, str]:
    """The rows that one set adds to the table of further figures."""
    rows = {f"`{name}`: equal error": f"{identification(people)[0]:.1%}"} if name in SETS[:6] else {}
    if name == "office":
        trials = people.play(people.doors(4))
        seconds = [each.verdict.speech_seconds for each in trials if each.is_member and each.got_in]
        rows["`office`: median speech before an accept"] = f"{np.median(seconds):.1f} s"
        rows["`strangers/` in at `office`"] = strangers_in(outsiders(people, root.glob("strangers/*/0.flac")))
        rows["`noise` clips in at `office`"] = strangers_in(outsiders(people, root.glob("noise/*.flac")))
    elif name == "aroused":
        trials = with_an_added_voiceprint(people, speakers)
        rows["`aroused` after `--add`: members, strangers in"] = f"{members_in(trials)}, {strangers_in(trials)}"
    elif name == "learners":
        rows["`learners`: strangers in, before and after an attack"] = after_an_attack(people)
    elif name == "digits":
        rows["`digits`: best-scoring speaker is right"] = f"{identification(people)[1]:.1%}"
        rows["`digits`: strangers in"] = strangers_in(people.play(people.doors(4)))
    return rows


def figures_over_all_sets(by_size: dict[int, TrialsBySet]) -> dict[str, object]:
    everything = pooled(part for sets in by_size.values() for part in sets.values())
    return {
        "doors of 4: strangers in, with the 95% interval": admission_rate(pooled(by_size[4].values()), members=False),
        "members in under a wrong name": sum(
            each.is_member and each.verdict.accepted and not each.got_in for each in everything
        ),
    }


def print_who_gets_in(columns: dict[str, TrialsBySet], sets: Sequence[str] = SETS) -> None:
    for title, cell in (("strangers in", strangers_in), ("members in", members_in)):
        rows = [[f"`{name}`", *(cell(column[name]) for column in columns.values())] for name in sets]
        table([title, *columns], [*rows, ["pooled", *(cell(pooled(column.values())) for column in columns.values())]])


def print_at_an_equal_stranger_rate(ours: TrialsBySet, peer: dict[str, list[PeerScore]]) -> None:
    """sherpa-onnx's thresholds are chosen with the answers known: one for all sets, and then one for each."""
    common = threshold_as_strict_as(pooled(ours.values()), (score for name in SETS for score in peer[name]))
    print_who_gets_in(
        {
            "`neural`": ours,
            f"sherpa-onnx at {common:.2f}": {name: peer_trials(peer[name], common) for name in SETS},
            "sherpa-onnx, tuned to each set": {
                name: peer_trials(peer[name], threshold_as_strict_as(ours[name], peer[name])) for name in SETS
            },
        }
    )


def main() -> None:
    arguments = parser(__doc__).parse_args()
    root, sherpa, models = arguments.speech, Sherpa(arguments.model), shipped_models(arguments.model)
    trials: dict[str, dict[int, TrialsBySet]] = {title: {size: {} for size in SIZES} for title in models}
    further: dict[str, dict[str, object]] = {title: {} for title in models}
    peer, learning, mixed, guests = {}, [], [], []
    for name in (*SETS, "digits"):
        speakers = list(speakers_of(root, name))
        if name in SETS:
            peer[name] = list(peer_scores(sherpa, speakers))
        for title, model in models.items():
            people = EnrolledSet(model, speakers, arguments.model)
            for size in SIZES if name in SETS else ():
                trials[title][size][name] = people.play(people.doors(size))
            further[title] |= further_figures(name, people, speakers, root)
            if model.learns and name in LEARNING_SETS:
                learning.append([f"`{name}`", *after_hearing(people)])
            if model.learns and name in SETS[:3]:
                guests += people.voiceprints.values()
            elif model.learns and name in SETS[4:7]:
                mixed.append([f"`{name}`", strangers_in(at_mixed_doors(people, guests))])

    at_its_example = {"sherpa-onnx, 4": {name: peer_trials(peer[name], THRESHOLD) for name in SETS}}
    print_who_gets_in(at_its_example | {f"{title}, {size}": trials[title][size] for title in models for size in SIZES})
    for title in models:
        further[title] |= figures_over_all_sets(trials[title])
    table(["", *further], [[row, *(rows[row] for rows in further.values())] for row in further["`mfcc`"]])
    table(["`neural`", "members in, new door", "after 200", "strangers in, new door", "after 200"], learning)
    table(["`neural`, mixed doors", "strangers in"], mixed)
    print_at_an_equal_stranger_rate(trials["`neural`"][4], peer)


if __name__ == "__main__":
    main()
