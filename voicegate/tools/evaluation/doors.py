"""The door protocol: every recording is played at every door, and a door is a few of the speakers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from voicegate.decision.events import Verdict
from voicegate.tools.evaluation.statistics import Rate, rate_of

Name = TypeVar("Name", str, int)


def cut_doors(names: Sequence[Name], size: int) -> list[list[Name]]:
    """In order of name; a remainder gets no door."""
    names = sorted(names)
    return [names[start : start + size] for start in range(0, len(names) - size + 1, size)]


def doors_for_all(names: Sequence[str], size: int, has_strangers: bool) -> list[list[str]]:
    """A remainder gets a door too, filled up from the one before. If nobody would be a stranger, each is in turn."""
    names = sorted(names)
    if len(names) > size:
        return cut_doors(names, size) + [names[-size:]] * (len(names) % size > 0)
    if has_strangers or len(names) == 1:
        return [names]
    return [[name for name in names if name != out] for out in names]


@dataclass(frozen=True)
class Trial:
    speaker: str
    is_member: bool
    verdict: Verdict

    @property
    def got_in(self) -> bool:
        """For a member, under the right name. For a stranger, under any."""
        return self.verdict.speaker == self.speaker if self.is_member else self.verdict.accepted


def share_in(trials: Iterable[Trial], members: bool) -> Rate:
    return rate_of((trial.speaker, trial.got_in) for trial in trials if trial.is_member == members)
