"""This module sums an evaluation up for the owner: who gets in, who has trouble and why, and what to change."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from voicegate.protocol.events import round_score
from voicegate.protocol.names import join_names
from voicegate.recognition.voice.enrolment import LEAST_SPEECH
from voicegate.tools.evaluation.doors import Trial, admission_rate
from voicegate.tools.evaluation.evaluate import Evaluation, counted
from voicegate.tools.evaluation.statistics import Rate, equal_error

_TROUBLE_BELOW = 0.9
"""A member who gets in less often than this is listed as having trouble. It was chosen, and report.html uses it too."""
_NEAR_SHORTFALL = 2
"""A score within this of the threshold "fell just short". It was chosen, and only selects which advice is given."""
_CAUSES = {
    "no_speech": ("no speech was found", "Check those recordings: they are silent, or hold only noise."),
    "too_short": ("too little speech", "Say a whole sentence, of three seconds or more."),
    "too_noisy": ("too much noise", "Move the microphone closer to the mouth, or shield it from the noise."),
    "ambiguous": (
        "the voice fitted two members",
        "Remove a double enrolment, or give look-alikes a badge each: voicegate allow NAME --badge NUMBER.",
    ),
    "playback": (
        "the voice was taken for a playback",
        "It had far less bass than the enrolment. Enrol and try through the same microphone, the door's.",
    ),
    "threshold": (
        "the score was below [decision] threshold",
        "They would have passed without [decision] threshold. Take it out, or let voicegate tune DIR --write set it.",
    ),
    "near": (
        "the score fell just short",
        "Speak a little longer, and add speech recorded at the door: voicegate enroll NAME --add.",
    ),
    "far": (
        "the voice did not fit the enrolment",
        "Check that the folder holds one person. Then enrol again at the door, through its microphone: "
        "voicegate enroll NAME --replace.",
    ),
    "wrong_name": ("let in as another member", "Enrol both people again, each alone and at the door."),
}
"""For each cause of a member's failed attempt, this gives a description and the advice."""


@dataclass(frozen=True)
class SpeakerRow:
    """A row holds one speaker's results. `evaluate --json` prints its fields under these names."""

    speaker: str
    attempts: int
    identified: int | None
    """This counts the attempts in which the speaker's own name scored best. It is None for a stranger."""
    got_in: float | None
    """This is the share of attempts that got in at the speaker's own door. It is None for a stranger."""
    got_in_as_stranger: int
    others_got_in_as_them: int
    trouble: str
    """This says why the member was rejected. It is empty unless that happened often."""

    HEADINGS = ("speaker", "attempts", "identified", "let in", "in as a stranger", "others in as them")

    def cells(self) -> list[str]:
        """Returns the row as text, in the order of `HEADINGS`."""
        identified = "not enrolled" if self.identified is None else self.identified
        got_in = "-" if self.got_in is None else f"{self.got_in:.0%}"
        cells = [self.speaker, self.attempts, identified, got_in, self.got_in_as_stranger, self.others_got_in_as_them]
        return list(map(str, cells))


@dataclass(frozen=True)
class WrongAccept:
    """This is a recording that got in under another person's name."""

    speaker: str
    accepted_as: str
    file: str
    score: float | None


@dataclass(frozen=True)
class Summary:
    """A summary holds the results of an evaluation. `evaluate --json` prints its fields under these names."""

    equal_error: float | None
    identified: float
    """This is the share of members' attempts in which their own name scored best."""
    members_in: Rate
    strangers_in: Rate
    wrong_name: int
    """This counts the members' attempts that were accepted under another member's name."""
    median_seconds_to_accept: float | None
    p90_seconds_to_accept: float | None
    speakers: list[SpeakerRow]
    intrusions: list[str]
    """This has a sentence for each speaker and each other name under which they got in, with the files."""
    advice: list[str]
    wrong_accepts: list[WrongAccept]
    not_enrolled: dict[str, str]
    """These speakers could not be enrolled for this reason. They were tried only as strangers."""
    strangers_method: str
    """These sentences say which trials `strangers_in` counts."""
    strictness: str
    """This sentence says which setting decided how strict the doors were."""

    @property
    def troubled(self) -> list[SpeakerRow]:
        """These are the members who have trouble, starting with the one who got in least often."""
        return sorted((row for row in self.speakers if row.trouble), key=lambda row: row.got_in or 0)

    @property
    def troubles(self) -> list[tuple[str, str]]:
        """These are the names of all who have trouble, each with the rest of a sentence. The worst come first."""
        refused = [(name, f"could not be enrolled. {why}") for name, why in self.not_enrolled.items()]
        return refused + [(row.speaker, f"got {row.trouble}.") for row in self.troubled]

    def headlines(self) -> dict[str, str]:
        """Returns the main figures as text, by their labels."""
        median, slow = self.median_seconds_to_accept, self.p90_seconds_to_accept
        return {
            "Members in": str(self.members_in),
            **({"Could not be enrolled": join_names(list(self.not_enrolled))} if self.not_enrolled else {}),
            "Strangers in": str(self.strangers_in),
            "Members in under a wrong name": str(self.wrong_name),
            "Equal error": "needs two speakers" if self.equal_error is None else f"{self.equal_error:.2%}",
            "Best-scoring speaker is right": f"{self.identified:.1%}",
            "Time to accept": "no accepts" if median is None else f"{median:.1f} s of speech; 90% within {slow:.1f} s",
        }


def summarise(evaluation: Evaluation) -> Summary:
    """Works out the overall rates, a row for each speaker, and the advice."""
    trials, names, confusion = evaluation.trials, evaluation.names, evaluation.confusion()
    attempts = Counter(evaluation.speakers)
    wrong_accepts = [
        WrongAccept(each.speaker, name, each.file, round_score(each.verdict.score))
        for each in trials
        if (name := each.verdict.speaker) and name != each.speaker
    ]
    by_speaker: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_speaker[trial.speaker].append(trial)
    rows, members_by_cause = [], defaultdict(list)
    for name in sorted({*names, *attempts}):
        own = [trial for trial in by_speaker[name] if trial.is_member]
        got_in = sum(trial.got_in for trial in own) / len(own) if own else None
        causes = Counter(_cause(trial, evaluation) for trial in own if not trial.got_in).most_common()
        trouble = ""
        if got_in is not None and got_in < _TROUBLE_BELOW:
            members_by_cause[causes[0][0]].append(name)
            trouble = f"in {round(got_in * len(own))} of {counted(len(own), 'time')}: "
            trouble += ", ".join(f"{_CAUSES[cause][0]} ({count})" for cause, count in causes)
            if any(cause in ("ambiguous", "wrong_name") for cause, _ in causes):
                trouble += f"; the closest other voice is {evaluation.closest_to(name)}"
        as_stranger = sum(trial.got_in for trial in by_speaker[name] if not trial.is_member)
        as_them = sum(each.accepted_as == name for each in wrong_accepts)
        identified = confusion[name, name] if name in names else None
        rows.append(SpeakerRow(name, attempts[name], identified, got_in, as_stranger, as_them, trouble))
    seconds = [trial.verdict.speech_seconds for trial in trials if trial.is_member and trial.got_in]
    strangers_in = admission_rate(trials, members=False)
    return Summary(
        equal_error(*evaluation.split_scores()),
        sum(row.identified or 0 for row in rows) / max(sum(attempts[name] for name in names), 1),
        admission_rate(trials, members=True),
        strangers_in,
        sum(trial.is_member and trial.verdict.accepted and not trial.got_in for trial in trials),
        float(np.median(seconds)) if seconds else None,
        float(np.quantile(seconds, 0.9)) if seconds else None,
        rows,
        _intrusions(wrong_accepts),
        _advice(evaluation, strangers_in, members_by_cause),
        wrong_accepts,
        evaluation.not_enrolled,
        _strangers_method(evaluation),
        _strictness(evaluation),
    )


def _intrusions(wrong_accepts: list[WrongAccept]) -> list[str]:
    files: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in wrong_accepts:
        files[each.speaker, each.accepted_as].append(each.file)
    return [
        f"{who} got in as {name}, {counted(len(theirs), 'time')}: {', '.join(dict.fromkeys(theirs))}."
        for (who, name), theirs in sorted(files.items(), key=lambda each: -len(each[1]))
    ]


def _strangers_method(evaluation: Evaluation) -> str:
    trials = [trial for trial in evaluation.trials if not trial.is_member]
    by_members = sum(trial.speaker in evaluation.names for trial in trials)
    outsiders = sum(speaker not in evaluation.names for speaker in evaluation.speakers)
    return (
        f"Each recording is played at every door where its speaker is not a member. That gives {by_members:,} attempts "
        f"by members at other doors, and {len(trials) - by_members:,} from {counted(outsiders, 'recording')} of people "
        f"who are not enrolled, at {counted(len(evaluation.doors), 'door')}."
    )


def _strictness(evaluation: Evaluation) -> str:
    rules = evaluation.rules
    if rules.threshold is None:
        return f"The settings allow 1 in {1 / rules.false_accept_rate:,.0f}."
    if math.isinf(rules.threshold):
        return "The speaker model is not calibrated, so nobody gets in."
    return f"[decision] threshold = {rules.threshold:g} decides, and overrides false_accept_rate."


def _cause(trial: Trial, evaluation: Evaluation) -> str:
    """Returns the key in `_CAUSES` that explains why a member did not get in under their own name."""
    verdict = trial.verdict
    if verdict.accepted:
        return "wrong_name"
    usual = replace(evaluation.rules, threshold=None).threshold_for(len(evaluation.doors[0].names))
    if verdict.best == trial.speaker and usual <= (verdict.score or 0) < (evaluation.rules.threshold or 0) < math.inf:
        return "threshold"
    if verdict.reason in _CAUSES:
        return verdict.reason
    shortfall = (verdict.threshold or math.inf) - (verdict.score or 0)
    return "near" if verdict.best == trial.speaker and shortfall < _NEAR_SHORTFALL else "far"


def _advice(evaluation: Evaluation, strangers_in: Rate, members_by_cause: dict[str, list[str]]) -> list[str]:
    """Returns what the owner should change, with the most pressing first."""
    advice, goal = [], evaluation.rules.false_accept_rate
    if math.isinf(evaluation.threshold):
        return ["This speaker model is not calibrated yet, so it lets nobody in. Run voicegate tune DIR --write."]
    if evaluation.not_enrolled:
        advice.append(
            f"For {join_names(list(evaluation.not_enrolled))}: Give recordings that can be enrolled, with at least "
            f"{LEAST_SPEECH:.0f} s of their speech alone and one more file to try. Mark a stranger with --strangers."
        )
    if strangers_in.share > goal and evaluation.rules.threshold is not None:
        advice.append(
            "With this [decision] threshold, more strangers got in than false_accept_rate aims at. Check that no "
            "person has two folders; then take the threshold out, or run voicegate tune DIR --write."
        )
    elif strangers_in.share > goal:
        advice.append(
            "More strangers got in than the settings allow. Check that no person has two folders; "
            "then run voicegate tune DIR --write, which raises the threshold."
        )
    if members_by_cause and evaluation.frontend != "neural":
        advice.append(
            "Move to the neural front end, which lets in far more members: "
            "run voicegate model, and then voicegate enroll NAME --neural."
        )
    if narrow := [name for names in members_by_cause.values() for name in names if name in evaluation.narrow]:
        advice.append(
            f"For {join_names(narrow)}: The enrolment has no more treble than a telephone. Voices are more alike that "
            "way, so the gate is stricter. Record at 16 kHz or more, through a better microphone."
        )
    for cause, names in sorted(members_by_cause.items(), key=lambda each: -len(each[1])):
        advice.append(f"For {join_names(names)}: {_CAUSES[cause][1]}")
    if untried := [name for name in evaluation.names if name not in evaluation.speakers]:
        advice.append(
            f"For {join_names(untried)}: There is an enrolment but no attempt; add recordings to the test folder."
        )
    if not strangers_in.trials:
        advice.append("No stranger was tried. Put recordings of other people in a folder called strangers.")
    return advice
