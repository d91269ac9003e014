"""What the recogniser says of each frame: quiet, other speech, or the start, middle or end of a digit."""

from voicegate.audio.units import SAMPLE_RATE, Seconds

HOP = 384
"""Samples from one frame to the next. Frame i describes the HOP samples that start at i * HOP."""
FRAME_SECONDS: Seconds = HOP / SAMPLE_RATE
DELAY = 9
"""The frames that are heard before the first is described."""

QUIET = 0
"""Which takes in noise, distant talk and the gate's own voice."""
OTHER_SPEECH = 1
"""Which takes in digits that another voice talks over."""
WORDS = "01234567890"
"""The digit that each word stands for. The last is "oh"."""
FIRST_WORD_STATE = 2
PARTS_PER_WORD = 3
STATE_COUNT = FIRST_WORD_STATE + len(WORDS) * PARTS_PER_WORD


def first_state(word: int) -> int:
    return FIRST_WORD_STATE + word * PARTS_PER_WORD
