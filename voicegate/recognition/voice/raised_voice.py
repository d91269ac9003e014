"""Finds a part of an enrolment that is spoken in a raised voice, so that it can have a voiceprint of its own."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.units import Decibels, Seconds
from voicegate.audio.utterance import Utterance
from voicegate.audio.voice_activity import Mask
from voicegate.recognition.voice.speaker_change import keep_only, pitch_of, segments_of

# These were set by hand, so that few of the calm enrolments in the benchmark sets are cut in two.
_LOUDER: Decibels = 3.0
_HIGHER = 1.1
"""A raised voice is at least this much louder than the calm one, and has this many times its pitch."""
_LEAST_CALM: Seconds = 6.0
_LEAST_RAISED: Seconds = 3.0
_SEGMENTS_AVERAGED = 5
"""Effort is averaged over about 3 s, since single words are stressed in any speech."""


def calm_and_raised(utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]] | None:
    """Cuts speech in two by vocal effort. None if it is all alike. The two parts may still be different people."""
    segments = [segment for segment in segments_of(utterances) if pitch_of([Utterance(segment)])]
    if len(segments) < 2 * _SEGMENTS_AVERAGED:
        return None
    pitches = [pitch_of([Utterance(segment)])["log_pitch"][0] for segment in segments]
    levels = [10 * np.log10(max(block.samples.var() for block in segment)) for segment in segments]
    # In these units, a raised voice lies at least 1 above the calm one in each row.
    cues = np.array([np.divide(pitches, np.log(_HIGHER)), np.divide(levels, _LOUDER)])
    window = np.ones(_SEGMENTS_AVERAGED) / _SEGMENTS_AVERAGED
    effort = np.convolve(np.pad(cues.sum(axis=0), _SEGMENTS_AVERAGED // 2, "reflect"), window, "valid")
    cuts = (effort > level for level in np.unique(effort)[:-1])
    is_raised = max(cuts, key=lambda side: _spread_between(effort, side), default=None)  # Otsu's method
    if is_raised is None or (np.median(cues[:, is_raised], axis=1) - np.median(cues[:, ~is_raised], axis=1)).min() < 1:
        return None
    loud = {id(block) for segment, chosen in zip(segments, is_raised, strict=True) if chosen for block in segment}
    blocks = [block for utterance in utterances for block in utterance.blocks]
    calm, raised = (keep_only(utterances, (it for it in blocks if (id(it) in loud) == side)) for side in (False, True))
    seconds = [sum(part.speech_seconds for part in side) for side in (calm, raised)]
    return (calm, raised) if seconds[0] >= _LEAST_CALM and seconds[1] >= _LEAST_RAISED else None


def _spread_between(values: NDArray[np.floating], side: Mask) -> float:
    return float(side.mean() * (1 - side.mean()) * (values[side].mean() - values[~side].mean()) ** 2)
