"""The door protocol for both front ends, beside sherpa-onnx:  python -m benchmarks.door SPEECH_DIR MODEL"""

import numpy as np

from benchmarks.common import frontends, parser, share, table
from benchmarks.microphones import MICROPHONES, office_through
from benchmarks.peer import Sherpa
from voicegate.audio.files import duration, read_file
from voicegate.core.events import Verdict
from voicegate.core.listener import Listener
from voicegate.core.rules import Rules
from voicegate.evaluation.corpus import find_speakers
from voicegate.evaluation.doors import Evaluation, Trial, cut_doors, play_at, share_in
from voicegate.evaluation.replay import Take
from voicegate.evaluation.trials import enrol_speakers, take_in, voiceprint_from
from voicegate.voice.enrolment import LEAST_ADDED_SPEECH
from voicegate.voice.frontend import Roster

SETS = ("office", "doorway", "chapters", "aroused")
RULES = Rules()


def sherpa_trials(root, model):
    sherpa, trials = Sherpa(model), {}
    for name in SETS:
        speakers = find_speakers(root / name)
        prints = {each.name: sherpa.voiceprint(map(read_file, each.enrol)) for each in speakers}
        tried = [(each.name, sherpa.embed(read_file(path))) for each in speakers for path in each.tests]
        trials[name] = []
        for door in cut_doors(list(prints), 4):
            identify = sherpa.door({member: prints[member] for member in door})
            for speaker, embedding in tried:
                found = identify(embedding)
                trials[name].append(Trial(speaker, speaker in door, Verdict("match" if found else "no_match", found)))
    return trials


def strangers(trials):
    rate = share_in(trials, members=False)
    return share(rate.count, rate.trials)


def members(trials):
    rate = share_in(trials, members=True)
    return share(rate.count, rate.trials)


class Site:
    """Everyone of every set enrolled at once, from which any door can be cut."""

    def __init__(self, root, frontend):
        self.root, self.frontend = root, frontend
        self.speakers = {name: find_speakers(root / name) for name in (*SETS, "digits")}
        self.prints = {name: enrol_speakers(frontend, self.speakers[name], print)[0] for name in self.speakers}
        self.takes = {
            name: list(take_in(self.speakers[name], Roster(frontend, self.prints[name]))) for name in self.prints
        }

    def play(self, name, doors):
        return [trial for take in self.takes[name] for trial in play_at(take, doors, RULES)]

    def cut(self, size):
        return {name: self.play(name, cut_doors(list(self.prints[name]), size)) for name in SETS}

    def drawn_doors_of_20(self):
        rng = np.random.default_rng(0)
        draws = {
            name: [list(rng.choice(list(self.prints[name]), 20, replace=False)) for _ in range(50)] for name in SETS[:2]
        }
        return {name: self.play(name, doors) for name, doors in draws.items()}

    def through(self, microphone):
        names, takes = office_through(self.root, self.frontend, microphone)
        trials = [trial for take in takes for trial in play_at(take, cut_doors(names, 4), RULES)]
        return f"{members(trials)}, {strangers(trials)}"

    def outsiders(self, pattern):
        """Recordings from outside, at every door of four."""
        everyone = {f"{name}/{member}": prints for name in SETS for member, prints in self.prints[name].items()}
        roster = Roster(self.frontend, everyone)
        doors = [door for name in SETS for door in cut_doors([f"{name}/{member}" for member in self.prints[name]], 4)]
        takes = (Take(path.parent.name, read_file(path), roster) for path in sorted(self.root.glob(pattern)))
        return [trial for take in takes for trial in play_at(take, doors, RULES)]

    def with_a_second_state(self):
        speakers = self.speakers["aroused"]
        prints = {
            each.name: [
                *self.prints["aroused"][each.name],
                voiceprint_from(self.frontend, each.tests[::8], LEAST_ADDED_SPEECH),
            ]
            for each in speakers
        }
        roster, doors = Roster(self.frontend, prints), cut_doors(list(prints), 4)
        rest = [(each.name, path) for each in speakers for path in each.tests if path not in each.tests[::8]]
        return [trial for name, path in rest for trial in play_at(Take(name, read_file(path), roster), doors, RULES)]

    def summary(self, name):
        evaluation = Evaluation("", list(self.prints[name]), [], 0)
        for take in self.takes[name]:
            evaluation.add(take, RULES)
        return evaluation.summary()

    def talk(self):
        """Everyone else of `office` and `doorway` talks on and on at each door. Gives accepts and hours."""
        accepts = seconds = 0
        for name in SETS[:2]:
            said = {
                each.name: [np.pad(read_file(path), (0, 20_000)) for path in each.tests] for each in self.speakers[name]
            }
            for door in cut_doors(list(said), 4):
                listener = Listener(
                    Roster(self.frontend, {member: self.prints[name][member] for member in door}), RULES
                )
                for samples in (samples for speaker in said if speaker not in door for samples in said[speaker]):
                    accepts += sum(isinstance(event, Verdict) and event.accepted for event in listener.feed(samples))
                    seconds += duration(samples)
        return accepts, seconds / 3600


def pooled(trials):
    return [trial for part in trials.values() for trial in part]


def further_rows(site, fours):
    ones, twenties, second = site.cut(1), site.drawn_doors_of_20(), site.with_a_second_state()
    accepted = [trial.verdict.speech_seconds for trial in fours["office"] if trial.is_member and trial.got_in]
    confused = sum(trial.verdict.accepted and not trial.got_in for trial in pooled(twenties) if trial.is_member)
    accepts, hours = site.talk()
    return {
        "doors of 1: strangers in, pooled": strangers(pooled(ones)),
        "doors of 1: strangers in, worst set": strangers(
            max(ones.values(), key=lambda part: share_in(part, False).share)
        ),
        "doors of 20: strangers in, `office` and `doorway`": ", ".join(map(strangers, twenties.values())),
        "doors of 20: members in, `office` and `doorway`": ", ".join(map(members, twenties.values())),
        "doors of 20: members in under a wrong name": confused,
        **{f"`office`, {title}: members, strangers in": site.through(each) for title, each in MICROPHONES.items()},
        "`strangers/` in, at every door of 4": strangers(site.outsiders("strangers/*/*.flac")),
        "`noise` clips in, at every door of 4": strangers(site.outsiders("noise/*.flac")),
        "`aroused` after `--add`: members in": members(second),
        "`aroused` after `--add`: strangers in": strangers(second),
        "`office`: median speech before an accept": f"{np.median(accepted):.1f} s",
        "`digits`: best-scoring speaker is right": f"{site.summary('digits').identified:.1%}",
        "`digits`: strangers in": strangers(site.play("digits", cut_doors(list(site.prints["digits"]), 4))),
        "equal error: " + ", ".join(SETS): ", ".join(f"{site.summary(name).equal_error:.1%}" for name in SETS),
        "false accepts per hour of strangers' talk": f"{accepts / hours:.2f} ({accepts} in {hours:.1f} h)",
    }


def main():
    arguments = parser(__doc__).parse_args()
    systems, further = {"sherpa-onnx": sherpa_trials(arguments.speech, arguments.model)}, {}
    for title, frontend in frontends(arguments.model).items():
        site = Site(arguments.speech, frontend)
        systems[title] = site.cut(4)
        further[title] = further_rows(site, systems[title])
    for title, is_member in (("members in", True), ("strangers in", False)):
        rows = [[name, *(share_in(trials[name], is_member) for trials in systems.values())] for name in SETS]
        total = ["pooled", *(share_in(pooled(trials), is_member) for trials in systems.values())]
        table([title, *systems], rows if is_member else [*rows, total])
    table(["", *further], [[row, *(rows[row] for rows in further.values())] for row in further["`mfcc`"]])


if __name__ == "__main__":
    main()
