"""This module joins the key presses of a reader or a keypad into badge numbers.

It goes by the position of each key on a US keyboard, as readers do, so the box's own layout does not matter.
"""

import math
import string

from evdev import InputEvent, ecodes

from voicegate.audio.units import Seconds
from voicegate.protocol.badges import LONGEST_BADGE

_CHARACTERS = {ecodes.ecodes[f"KEY_{sign}"]: sign for sign in string.digits + string.ascii_uppercase}
_CHARACTERS |= {ecodes.ecodes[f"KEY_{pad}{digit}"]: digit for pad in ("KP", "NUMERIC_") for digit in string.digits}
_CHARACTERS |= {ecodes.KEY_MINUS: "-", ecodes.KEY_KPMINUS: "-"}
_END = (ecodes.KEY_ENTER, ecodes.KEY_KPENTER, ecodes.KEY_TAB, ecodes.KEY_NUMERIC_POUND)
_CLEAR = (ecodes.KEY_ESC, ecodes.KEY_DELETE, ecodes.KEY_KPASTERISK, ecodes.KEY_NUMERIC_STAR)
_PRESSED = 1
# These times were chosen, not measured.
_FORGET_AFTER: Seconds = 5.0
"""Keys that someone left on a keypad are dropped after this long, so that they do not spoil the next number."""
_READER_GAP: Seconds = 0.06
"""A reader types faster than this, and a person does not."""
_READER_ENDS_AFTER: Seconds = 0.3
"""Some readers send no Enter. Their number ends after this much silence."""
_SHORTEST_READ = 4


class KeyJoiner:
    """The joiner takes one device's events in order. Its times are those of the events."""

    def __init__(self) -> None:
        self._last_key = -math.inf
        self._clear()

    def _clear(self) -> None:
        self._typed, self._is_from_reader, self._is_spoilt = "", True, False

    def _finish(self) -> str | None:
        number = None if self._is_spoilt else self._typed or None
        self._clear()
        return number

    def wait_until(self, now: float) -> str | None:
        """Reports that no key came before `now`. Returns the number that this silence completes, if any."""
        silence = now - self._last_key
        if self._is_from_reader and len(self._typed) >= _SHORTEST_READ and silence > _READER_ENDS_AFTER:
            return self._finish()
        if silence > _FORGET_AFTER:
            self._clear()
        return None

    def take(self, event: InputEvent) -> str | None:
        """Returns the number that this event completes, if any."""
        now = event.timestamp()
        if (event.type, event.code) == (ecodes.EV_SYN, ecodes.SYN_DROPPED):
            # The kernel has lost keys, and what is left could be another person's number.
            self._is_spoilt, self._last_key = True, now
        if (event.type, event.value) != (ecodes.EV_KEY, _PRESSED):
            return None
        earlier = self.wait_until(now)
        if event.code in _END:
            return earlier or self._finish()
        if event.code in _CLEAR:
            self._clear()
        elif event.code == ecodes.KEY_BACKSPACE:
            self._typed, self._is_from_reader = self._typed[:-1], False
        elif character := _CHARACTERS.get(event.code):
            self._is_from_reader &= not self._typed or now - self._last_key < _READER_GAP
            # One character too many is kept, so that an overlong number stays unknown and is not cut to a known one.
            self._typed, self._last_key = (self._typed + character)[: LONGEST_BADGE + 1], now
        return earlier
