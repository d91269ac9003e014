"""What challenge mode needs of a recogniser. It is told only the length of a code, so cannot lean towards it."""

from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from voicegate.audio.units import Samples, Seconds

Spans: TypeAlias = tuple[tuple[int, int], ...]
"""The samples that carry each digit, counted from the start of the answer."""


@dataclass(frozen=True)
class Reading:
    """A code that may just have been said."""

    digits: str
    spans: Spans
    lenient: bool = False
    """Whether it is a runner-up, or leaves out a slip."""


@dataclass(frozen=True)
class Heard:
    readings: list[Reading] = field(default_factory=list)
    """The likeliest first. One may be given again later."""
    digits: str = ""
    """The last few that the near voice has said. Digits that are scattered through talk do not count."""
    pause: Seconds = 0.0
    """Since the last of them."""


class Reader(Protocol):
    def push(self, block: Samples) -> Heard: ...


class Recogniser(Protocol):
    def begin(self, length: int) -> Reader:
        """Starts to read an answer to a code of so many digits."""
