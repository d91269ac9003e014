"""This module makes the sounds that the gate plays. `fitting.synthesise_audio` made the clips of synthetic speech."""

import functools
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.protocol.events import Decision

PROMPTS = Path(__file__).with_name("prompts")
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


@functools.cache
def clips() -> dict[str, Samples]:
    """Returns every clip, by the name of its file."""
    return {path.stem: read_file(path) for path in PROMPTS.glob("*.ogg")}


class Prompt(NamedTuple):
    """A prompt is the sound of one code being said."""

    samples: Samples
    middles: list[int]
    """The index of the sample at the middle of each digit."""


def code_prompt(code: str, second: bool = False) -> Prompt:
    """Joins the clips for a code. Over six digits are said with no introduction, so that seven still fit in 3 s."""
    names = list(code)
    if len(code) <= 2 * _DIGITS_PER_GROUP:
        names = ["again" if second else "say", "", *code[:_DIGITS_PER_GROUP], "", *code[_DIGITS_PER_GROUP:]]
    parts = [clips()[name] if name else np.zeros(int(_PAUSE_BEFORE_GROUP * SAMPLE_RATE), np.float32) for name in names]
    ends = itertools.accumulate(map(len, parts))
    middles = [end - len(part) // 2 for name, part, end in zip(names, parts, ends, strict=True) if name.isdigit()]
    return Prompt(np.concatenate(parts), middles)


def feedback_for(decision: Decision) -> Samples | None:
    """Returns the sound that tells the person at the door of a decision, or None if nobody seems to be there."""
    if decision.accepted:
        return _tones(660, 990)
    if not (decision.speech_seconds or decision.reason == "locked_out"):
        return None
    return clips()["locked_out" if decision.retry_after else _CLIP_FOR_REASON.get(decision.reason, "barred")]


def _tones(*hertz: float) -> Samples:
    time = np.arange(int(0.12 * SAMPLE_RATE)) / SAMPLE_RATE
    notes = [0.25 * np.sin(2 * np.pi * pitch * time) * np.hanning(len(time)) ** 0.5 for pitch in hertz]
    return np.concatenate(notes).astype(np.float32)
