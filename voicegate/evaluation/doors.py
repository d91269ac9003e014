"""The door protocol: every recording is played at every door, and a door is a few of the speakers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from voicegate.core.events import Verdict
from voicegate.core.rules import Rules
from voicegate.evaluation.replay import Take
from voicegate.evaluation.statistics import Rate, Scores, equal_error, rate_of


def cut_doors(names: Sequence[str], size: int) -> list[list[str]]:
    """In order of name; a remainder gets no door. Too few for that, and each in turn stays out as the stranger."""
    names = sorted(names)
    if len(names) > size:
        return [names[start : start + size] for start in range(0, len(names) - size + 1, size)]
    return [[name for name in names if name != out] for out in names] if len(names) > 1 else [list(names)]


@dataclass(frozen=True)
class Trial:
    speaker: str
    is_member: bool
    verdict: Verdict

    @property
    def got_in(self) -> bool:
        """For a member, under the right name. For a stranger, under any."""
        return self.verdict.speaker == self.speaker if self.is_member else self.verdict.accepted


def play_at(take: Take, doors: Iterable[Sequence[str]], rules: Rules) -> list[Trial]:
    return [
        Trial(take.speaker, take.speaker in door, take.play(rules, take.everyone.of(door)).verdict) for door in doors
    ]


def share_in(trials: Iterable[Trial], members: bool) -> Rate:
    return rate_of((trial.speaker, trial.got_in) for trial in trials if trial.is_member == members)


@dataclass
class Evaluation:
    frontend: str
    names: list[str]
    doors: list[list[str]]
    threshold: float
    trials: list[Trial] = field(default_factory=list)
    speakers: list[str] = field(default_factory=list)
    """Of each recording."""
    scores: list[Scores] = field(default_factory=list)
    """Of each recording against each name, at the end of the attempt."""

    def add(self, take: Take, rules: Rules) -> None:
        self.trials += play_at(take, self.doors, rules)
        self.speakers.append(take.speaker)
        self.scores.append(take.final_scores())

    def split_scores(self) -> tuple[Scores, Scores]:
        """Against the speaker's own voiceprint, and against everyone else's."""
        own = np.array(self.speakers)[:, None] == np.array(self.names)
        return np.array(self.scores)[own], np.array(self.scores)[~own]

    def confusion(self) -> dict[tuple[str, str], int]:
        """How often each speaker's best-scoring name was each name, accepted or not."""
        counts: dict[tuple[str, str], int] = {}
        for speaker, scores in zip(self.speakers, self.scores, strict=True):
            if np.isfinite(scores).any():
                pair = speaker, self.names[int(scores.argmax())]
                counts[pair] = counts.get(pair, 0) + 1
        return counts

    def summary(self) -> "Summary":
        confusion = self.confusion()
        accepted = [trial for trial in self.trials if trial.is_member and trial.got_in]
        seconds = [trial.verdict.speech_seconds for trial in accepted]
        rows = []
        for name in sorted({*self.names, *self.speakers}):
            theirs = [trial for trial in self.trials if trial.speaker == name]
            at_own_door = [trial.got_in for trial in theirs if trial.is_member]
            rows.append(
                SpeakerRow(
                    name,
                    self.speakers.count(name),
                    confusion.get((name, name), 0) if name in self.names else None,
                    sum(at_own_door) / len(at_own_door) if at_own_door else None,
                    sum(trial.got_in for trial in theirs if not trial.is_member),
                    sum(trial.verdict.speaker == name != trial.speaker for trial in self.trials),
                )
            )
        return Summary(
            equal_error(*self.split_scores()),
            sum(row.identified or 0 for row in rows) / max(sum(name in self.names for name in self.speakers), 1),
            share_in(self.trials, members=True),
            share_in(self.trials, members=False),
            sum(trial.is_member and trial.verdict.accepted and not trial.got_in for trial in self.trials),
            float(np.median(seconds)) if seconds else None,
            float(np.quantile(seconds, 0.9)) if seconds else None,
            rows,
        )


@dataclass(frozen=True)
class SpeakerRow:
    speaker: str
    attempts: int
    identified: int | None
    got_in: float | None
    """None for a speaker without a door."""
    got_in_as_stranger: int
    others_got_in_as_them: int

    HEADINGS = ("speaker", "attempts", "identified", "let in", "in as a stranger", "others in as them")

    def cells(self) -> list[str]:
        identified = "not enrolled" if self.identified is None else self.identified
        got_in = "no door" if self.got_in is None else f"{self.got_in:.0%}"
        cells = [self.speaker, self.attempts, identified, got_in, self.got_in_as_stranger, self.others_got_in_as_them]
        return list(map(str, cells))


@dataclass(frozen=True)
class Summary:
    equal_error: float | None
    identified: float
    members_in: Rate
    strangers_in: Rate
    wrong_name: int
    median_seconds_to_accept: float | None
    p90_seconds_to_accept: float | None
    speakers: list[SpeakerRow]

    def headlines(self) -> dict[str, str]:
        median, slow = self.median_seconds_to_accept, self.p90_seconds_to_accept
        return {
            "Members in": str(self.members_in),
            "Strangers in": str(self.strangers_in),
            "Members in under a wrong name": str(self.wrong_name),
            "Equal error": "needs two speakers" if self.equal_error is None else f"{self.equal_error:.2%}",
            "Best-scoring speaker is right": f"{self.identified:.1%}",
            "Time to accept": "no accepts" if median is None else f"{median:.1f} s of speech; 90% within {slow:.1f} s",
        }
