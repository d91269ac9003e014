"""This module numbers the states that the digit network tells apart: quiet, other speech, and the parts of digits.

The shipped network was trained with these values, so a change to any of them needs a new run of `fitting.digits`.
"""

from voicegate.audio.units import SAMPLE_RATE, Seconds

HOP = 384
"""The samples from one frame to the next, which is the stride of Moonshine's encoder. Frame i starts at i * HOP."""
FRAME_SECONDS: Seconds = HOP / SAMPLE_RATE
DELAY = 9
"""The network looks this many frames ahead, so its output for a frame comes that much later."""

QUIET = 0
"""This state also covers noise, distant speech and the gate's own prompts."""
OTHER_SPEECH = 1
"""This state also covers digits that another voice talks over."""
WORDS = "01234567890"
"""The digit that each word stands for. The last is "oh"."""
FIRST_WORD_STATE = 2
PARTS_PER_WORD = 3
"""Each word has a state for its start, its middle and its end."""
STATE_COUNT = FIRST_WORD_STATE + len(WORDS) * PARTS_PER_WORD


def first_state(word: int) -> int:
    """Returns the state for the start of a word, given its index in `WORDS`."""
    return FIRST_WORD_STATE + word * PARTS_PER_WORD
