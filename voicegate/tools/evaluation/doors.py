"""This module groups speakers into doors, and counts who gets in.

A door here is a small roster. Every recording is played at every door, so a speaker is a member at their own door and a
stranger at all the others.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from voicegate.decision.events import Verdict
from voicegate.tools.evaluation.statistics import Rate, rate_of

Name = TypeVar("Name", str, int)


def cut_doors(names: Sequence[Name], size: int) -> list[list[Name]]:
    """Groups the names, in sorted order, into doors of one size. Those that are left over get no door."""
    names = sorted(names)
    return [names[start : start + size] for start in range(0, len(names) - size + 1, size)]


def doors_for_all(names: Sequence[str], size: int, has_strangers: bool) -> list[list[str]]:
    """Groups the names into doors so that everyone is a member somewhere.

    Those who are left over get a door that is filled up from the one before. If all fit one door and there is no
    stranger, each in turn is left out to be the stranger.
    """
    names = sorted(names)
    if len(names) > size:
        return cut_doors(names, size) + [names[-size:]] * (len(names) % size > 0)
    if has_strangers or len(names) == 1:
        return [names]
    return [[name for name in names if name != out] for out in names]


@dataclass(frozen=True)
class Trial:
    """A trial is one recording played at one door, with the verdict that it got."""

    speaker: str
    is_member: bool
    verdict: Verdict
    file: str = ""
    """This is the recording's path within the folder that was measured."""

    @property
    def got_in(self) -> bool:
        """Whether a member was accepted under their own name, or a stranger under any name."""
        return self.verdict.speaker == self.speaker if self.is_member else self.verdict.accepted


def admission_rate(trials: Iterable[Trial], members: bool) -> Rate:
    """Returns the rate at which members got in, or with `members=False` the rate at which strangers did."""
    return rate_of((trial.speaker, trial.got_in) for trial in trials if trial.is_member == members)
