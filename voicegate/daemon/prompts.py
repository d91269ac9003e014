"""This module makes the sounds that the gate plays, from the shipped clips of a language or from recorded ones.

`fitting.synthesise_audio` made the English clips, and `fitting.synthesise_prompts` the others.
"""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.protocol.events import Decision
from voicegate.system.language import translatable
from voicegate.system.settings import Language

PROMPTS = Path(__file__).with_name("prompts")
PHRASES = {
    "wrong_code": translatable("Wrong code. Try again."),
    "no_match": translatable("Voice not known. Try again."),
    "too_noisy": translatable("Too noisy. Come closer."),
    "too_short": translatable("Too short. Speak slowly."),
    "timeout": translatable("Too late. Try again."),
    "locked_out": translatable("Too many tries. Please wait."),
    "barred": translatable("No entry now. Ask the owner."),
    "fault": translatable("Something went wrong. Try again."),
    "say": translatable("Say:"),
    "again": translatable("Now say:"),
} | {digit: digit for digit in "0123456789"}
"""This has the text of each clip, by the name of its file."""
_DIGITS_PER_GROUP = 3
_PAUSE_BEFORE_GROUP: Seconds = 0.05
"""Digits are said in groups, to be easier to remember. The pause was chosen to keep a prompt under 3 s."""
_CLIP_FOR_REASON = {
    "wrong_code": "wrong_code",
    "no_match": "no_match",
    "ambiguous": "no_match",
    "playback": "no_match",
    "too_noisy": "too_noisy",
    "too_short": "too_short",
    "timeout": "timeout",
    "locked_out": "locked_out",
    "fault": "fault",
    "interrupted": "fault",
}
"""Every other reason is an access rule. Those share the clip "barred", since bystanders need not hear which."""


class Prompt(NamedTuple):
    """A prompt is the sound of one code being said."""

    samples: Samples
    middles: list[int]
    """The index of the sample at the middle of each digit."""


@dataclass(frozen=True, eq=False)
class Prompts:
    """This is one voice's clip for each of the `PHRASES`."""

    clips: Mapping[str, Samples]

    @classmethod
    def in_folder(cls, folder: Path, suffix: str) -> Self:
        return cls({name: read_file(folder / f"{name}{suffix}") for name in PHRASES})

    def code(self, code: str, second: bool = False) -> Prompt:
        """Joins the clips for a code. Over six digits have no introduction, so that seven in English fit in 3 s."""
        names, pause = list(code), np.zeros(int(_PAUSE_BEFORE_GROUP * SAMPLE_RATE), np.float32)
        if len(code) <= 2 * _DIGITS_PER_GROUP:
            names = ["again" if second else "say", "", *code[:_DIGITS_PER_GROUP], "", *code[_DIGITS_PER_GROUP:]]
        parts = [self.clips[name] if name else pause for name in names]
        ends = itertools.accumulate(map(len, parts))
        middles = [end - len(part) // 2 for name, part, end in zip(names, parts, ends, strict=True) if name.isdigit()]
        return Prompt(np.concatenate(parts), middles)

    def feedback(self, decision: Decision) -> Samples | None:
        """Returns the sound that tells the person at the door of a decision, or None if nobody seems to be there."""
        if decision.accepted:
            return _tones(660, 990)
        if not (decision.speech_seconds or decision.refused):
            return None
        return self.clips["locked_out" if decision.retry_after else _CLIP_FOR_REASON.get(decision.reason, "barred")]


@functools.cache
def shipped_prompts(language: Language = "en") -> Prompts:
    return Prompts.in_folder(PROMPTS / language, ".ogg")


def _tones(*hertz: float) -> Samples:
    time = np.arange(int(0.12 * SAMPLE_RATE)) / SAMPLE_RATE
    notes = [0.25 * np.sin(2 * np.pi * pitch * time) * np.hanning(len(time)) ** 0.5 for pitch in hertz]
    return np.concatenate(notes).astype(np.float32)
