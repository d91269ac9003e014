"""The door protocol for both front ends, beside sherpa-onnx:  python -m benchmarks.door SPEECH_DIR MODEL"""

import copy
from dataclasses import replace

import numpy as np

from benchmarks.common import frontends, parser, share, table
from benchmarks.peer import Sherpa
from benchmarks.site import RULES, Site
from fitting.populations import speakers_of
from voicegate.audio.files import read_file
from voicegate.decision.events import Verdict
from voicegate.recognition.voice.roster import Roster
from voicegate.tools.evaluation.corpus import Speaker
from voicegate.tools.evaluation.doors import Trial, cut_doors, share_in
from voicegate.tools.evaluation.statistics import equal_error
from voicegate.tools.evaluation.trials import replays_of

SETS = (
    *("office", "doorway", "chapters", "aroused", "children", "learners", "raised"),
    *("office+speed 0.9", "office+speed 1.2", "office+mp3", "office+telephone"),
)
SIZES = (1, 4, 20)
LEARNING_SETS = ("doorway", "chapters", "aroused", "children")
FOLDS = 4


def sherpa_trials(sherpa, speakers):
    prints = {each.name: sherpa.voiceprint(each.enrol) for each in speakers}
    tried = [(each.name, sherpa.embed(samples)) for each in speakers for samples in each.tests]
    for door in cut_doors(list(prints), 4):
        identify = sherpa.door({member: prints[member] for member in door})
        for speaker, embedding in tried:
            found = identify(embedding)
            yield Trial(speaker, speaker in door, Verdict("match" if found else "no_match", found))


def strangers(trials):
    rate = share_in(trials, members=False)
    return share(rate.count, rate.trials) if rate.trials else ""


def members(trials):
    rate = share_in(trials, members=True)
    return f"{rate.share:.1%}" if rate.trials else ""


def pooled(parts):
    return [trial for part in parts for trial in part]


def after_hearing(site):
    """Each door hears 200 answers, none of its members' twice, and is then tried on a quarter that it has not heard."""
    rng, before, after = np.random.default_rng(0), [], []
    for fold in range(FOLDS):
        tried = site.takes[fold::FOLDS]
        rest = [take for take in site.takes if take not in tried]
        for door in site.doors(4):
            own = [take for take in rest if take.speaker in door.names]
            heard = own + list(rng.choice([take for take in rest if take not in own], 200 - len(own)))
            taught = site.teach(door, [(take, True) for take in rng.permutation(heard)])
            before += site.play([door], tried)
            after += [
                Trial(take.speaker, take.speaker in door.names, take.play(RULES, taught).verdict) for take in tried
            ]
    return [members(before), members(after), strangers(before), strangers(after)]


def after_an_attack(site):
    """1,000 attempts at each of three doors: its members' recordings in listen mode, and live answers by the strangers
    who score lowest and by those who just fail. Counted at a rate of 0.1, since at the default nobody gets in.
    """
    loose, counts = replace(RULES, false_accept_rate=0.1), np.zeros(3, int)
    for door in site.doors(4)[:3]:
        others = [take for take in site.takes if take.speaker not in door.names]
        failing = sorted(
            (take for take in others if not take.play(RULES, door).verdict.accepted),
            key=lambda take: take.peak_scores(door).max(),
        )
        attack = [(take, False) for take in site.takes if take not in others]
        attack += [(take, True) for take in failing[:20] + failing[-20:]]
        taught = site.teach(door, [attack[turn % len(attack)] for turn in range(1000)])
        counts += [
            *(sum(take.play(loose, each).verdict.accepted for take in others) for each in (door, taught)),
            len(others),
        ]
    return f"{counts[0]}, then {counts[1]}, of {counts[2]}"


def at_mixed_doors(site, others):
    """One member is of this set, and so is every stranger. The other three come from `others`."""
    rng = np.random.default_rng(0)
    guests = {f"guest {index}": prints for index, prints in enumerate(others)}
    everyone = Roster(site.everyone.frontend, site.prints | guests)
    trials = []
    for name in site.prints:
        door = everyone.of([name, *rng.choice(list(guests), 3, replace=False)])
        trials += [
            Trial(take.speaker, take.speaker == name, take.play(RULES, door).verdict) for take in site.takes[::2]
        ]
    return trials


def with_a_second_state(site, speakers):
    frontend = site.everyone.frontend
    prints = {each.name: site.extended(each.name, each.tests[::8]) for each in speakers if each.name in site.prints}
    added = copy.copy(site)
    added.everyone = Roster(frontend, prints)
    rest = [replace(each, tests=[part for index, part in enumerate(each.tests) if index % 8]) for each in speakers]
    added.takes = list(replays_of(rest, added.everyone))
    return added.play(added.doors(4))


def outsiders(site, paths):
    visitors = [Speaker(path.parent.name, [], [read_file(path)]) for path in sorted(paths)]
    return site.play(site.doors(4), list(replays_of(visitors, site.everyone)))


def identification(site):
    own = np.array([take.speaker for take in site.takes])[:, None] == np.array(site.everyone.names)
    scores = np.array([take.final_scores() for take in site.takes])
    return equal_error(scores[own], scores[~own]), own[range(len(own)), scores.argmax(axis=1)].mean()


def main():
    arguments = parser(__doc__).parse_args()
    root, sherpa, systems = arguments.speech, Sherpa(arguments.model), frontends(arguments.model)
    peer, trials, learning, mixed, guests = {}, {title: {} for title in systems}, [], {}, []
    further = {title: {} for title in systems}
    for name in (*SETS, "digits"):
        speakers = list(speakers_of(root, name))
        if name in SETS:
            peer[name] = list(sherpa_trials(sherpa, speakers))
        for title, frontend in systems.items():
            site, rows = Site(frontend, speakers, arguments.model), further[title]
            if name in SETS:
                trials[title][name] = {size: site.play(site.doors(size)) for size in SIZES}
            if name in SETS[:6]:
                rows[f"`{name}`: equal error"] = f"{identification(site)[0]:.1%}"
            if frontend.learns and name in LEARNING_SETS:
                learning.append([f"`{name}`", *after_hearing(site)])
            if frontend.learns and name in SETS[:3]:
                guests += site.prints.values()
            elif frontend.learns and name in SETS[4:7]:
                mixed[name] = at_mixed_doors(site, guests)
            if name == "office":
                seconds = [
                    each.verdict.speech_seconds for each in trials[title][name][4] if each.is_member and each.got_in
                ]
                rows["`office`: median speech before an accept"] = f"{np.median(seconds):.1f} s"
                rows["`strangers/` in at `office`"] = strangers(outsiders(site, root.glob("strangers/*/0.flac")))
                rows["`noise` clips in at `office`"] = strangers(outsiders(site, root.glob("noise/*.flac")))
            elif name == "aroused":
                second = with_a_second_state(site, speakers)
                rows["`aroused` after `--add`: members, strangers in"] = f"{members(second)}, {strangers(second)}"
            elif name == "learners":
                rows["`learners`: strangers in, before and after an attack"] = after_an_attack(site)
            elif name == "digits":
                rows["`digits`: best-scoring speaker is right"] = f"{identification(site)[1]:.1%}"
                rows["`digits`: strangers in"] = strangers(site.play(site.doors(4)))
    report(peer, trials, further)
    table(["`neural`", "members in, new door", "after 200", "strangers in, new door", "after 200"], learning)
    table(["`neural`, mixed doors", "strangers in"], [[f"`{name}`", strangers(part)] for name, part in mixed.items()])


def report(peer, trials, further):
    columns = {"sherpa-onnx, 4": peer}
    columns |= {
        f"{title}, {size}": {name: sets[name][size] for name in SETS}
        for title, sets in trials.items()
        for size in SIZES
    }
    for title, cell in (("strangers in", strangers), ("members in", members)):
        rows = [[f"`{name}`", *(cell(column[name]) for column in columns.values())] for name in SETS]
        table([title, *columns], [*rows, ["pooled", *(cell(pooled(column.values())) for column in columns.values())]])
    for title, sets in trials.items():
        everything = pooled(part for sizes in sets.values() for part in sizes.values())
        fours = pooled(sizes[4] for sizes in sets.values())
        further[title]["doors of 4: strangers in, with the 95% interval"] = share_in(fours, members=False)
        further[title]["members in under a wrong name"] = sum(
            each.is_member and each.verdict.accepted and not each.got_in for each in everything
        )
    table(["", *further], [[row, *(rows[row] for rows in further.values())] for row in further["`mfcc`"]])


if __name__ == "__main__":
    main()
