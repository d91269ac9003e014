"""This module slows down password guessing, without letting a guesser shut the owner out.

Failures are counted for each address. A browser that has signed in before proves that with a signed cookie, and has a
count of its own. The limits are chosen, not measured: they forgive a few typing mistakes, and make guessing slow.
"""

import hmac
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Callable

from voicegate.audio.units import Seconds
from voicegate.system.clock import steady_time

FREE_FAILURES = 5
"""The first wait comes after this many wrong passwords."""
UNKNOWN_TRIES_PER_MINUTE = 20
"""All unknown browsers share this many tries, so that a guesser gains little from having many addresses."""
_WAITS: tuple[Seconds, ...] = (*[0] * FREE_FAILURES, 30, 60, 120, 240, 480, 900)
"""This is the wait before the next try, by the number of failures so far. The last one repeats."""
_FORGOTTEN_AFTER: Seconds = 24 * 3600
_MAX_COUNTS = 10_000
"""This bounds the memory that the counts take. Beyond it, the oldest is dropped."""


def browser_cookie(password_hash: str, serial: str | None = None) -> str:
    """Returns a cookie that marks a browser as known: a random serial number and its signature.

    The signing key is the password's hash, which its random salt makes secret. A new password thus voids every cookie.
    """
    serial = serial or secrets.token_hex(12)
    return f"{serial}.{hmac.new(password_hash.encode(), serial.encode(), 'sha256').hexdigest()}"


def is_known_browser(cookie: str, password_hash: str) -> bool:
    """Returns whether the cookie was issued under the present password."""
    return hmac.compare_digest(cookie.encode(), browser_cookie(password_hash, cookie.partition(".")[0]).encode())


class SignInThrottle:
    """The throttle counts wrong passwords, and says how long each client must wait. A new password clears it."""

    def __init__(self, clock: Callable[[], Seconds] = steady_time) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._password_hash = ""
        self._counts: OrderedDict[str, tuple[int, Seconds]] = OrderedDict()
        """Each address or browser cookie maps to its number of failures and the time of the last."""
        self._unknown_tries: deque[Seconds] = deque(maxlen=UNKNOWN_TRIES_PER_MINUTE)

    def begin_try(self, who: str, known: bool, password_hash: str) -> Seconds:
        """Returns how long `who` must still wait, or 0 if they may try a password now.

        The try counts as a failure until `reset` is called, so that sending many tries at once gains nothing.
        """
        with self._lock:
            if password_hash != self._password_hash:
                self._password_hash = password_hash
                self._counts.clear()
                self._unknown_tries.clear()
            now = self._clock()
            failures, last = self._counts.get(who, (0, now))
            wait = last + _WAITS[min(failures, len(_WAITS) - 1)] - now
            if not known and len(self._unknown_tries) == UNKNOWN_TRIES_PER_MINUTE:
                wait = max(wait, self._unknown_tries[0] + 60 - now)
            if wait > 0:
                return wait
            if not known:
                self._unknown_tries.append(now)
            self._counts[who] = (failures + 1 if now - last < _FORGOTTEN_AFTER else 1, now)
            self._counts.move_to_end(who)
            if len(self._counts) > _MAX_COUNTS:
                self._counts.popitem(last=False)
            return 0

    def failures(self, who: str) -> int:
        return self._counts.get(who, (0, 0.0))[0]

    def reset(self, who: str) -> None:
        """Forgets a client's failures, after the right password."""
        with self._lock:
            self._counts.pop(who, None)
