"""This module is the interface between challenge mode and a digit recogniser.

A recogniser is told only the length of a code, so it cannot favour the right one. The bound on guessing rests on that.
"""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Protocol, TypeAlias

from voicegate.audio.units import Seconds
from voicegate.audio.utterance import Block

Spans: TypeAlias = tuple[tuple[int, int], ...]
"""The samples that carry each digit, counted from the start of the answer."""
FINAL_PAUSE: Seconds = 1.1
"""After a pause this long, the speaker has most likely ended. It was chosen to come just before an answer is failed."""


@dataclass(frozen=True)
class Reading:
    """A reading is a string of digits, as long as the code, that may just have been said."""

    digits: str
    spans: Spans
    lenient: bool = False
    """Whether it is not the best hypothesis, or leaves out a digit that seems to be a slip of the tongue."""
    member: str | None = None
    """Whose digit codebooks read it. None for the English recogniser."""
    other_speech: float = 0.0
    """The share of the digits' sound that the English recogniser took for other speech, as when two people talk."""


@dataclass(frozen=True)
class Heard:
    """This is what a reader has made of an answer so far."""

    readings: list[Reading] = field(default_factory=list)
    """The likeliest comes first. The same reading may be given again after a later block."""
    digits: str = ""
    """The last few digits of the nearest voice. Digits that are scattered through other speech do not count."""
    pause: Seconds = 0.0
    """The time since the last of those digits."""
    other_digits: tuple[str, ...] = ()
    """What further readers have made of the same speech. It is not known which of them fits the speaker's language."""


class Reader(Protocol):
    """A reader follows one answer while it is spoken."""

    def push(self, block: Block) -> Heard:
        """Takes the answer's next block, and returns what has been heard so far."""


class CombinedReader:
    """This reader follows an answer with several others, and offers their readings rank by rank."""

    def __init__(self, *readers: Reader) -> None:
        self._readers = readers

    def push(self, block: Block) -> Heard:
        """Takes the answer's next block. The digits so far are those of the first reader that has heard most."""
        each = [reader.push(block) for reader in self._readers]
        digits, *others = sorted((heard.digits for heard in each), key=len, reverse=True)
        pause = min((heard.pause for heard in each if heard.digits), default=0.0)
        readings = [it for same_rank in zip_longest(*(heard.readings for heard in each)) for it in same_rank if it]
        return Heard(readings, digits, pause, tuple(filter(None, others)))


class Recogniser(Protocol):
    """A recogniser makes a reader for each answer."""

    def begin(self, length: int) -> Reader:
        """Starts to read an answer to a code of so many digits."""
