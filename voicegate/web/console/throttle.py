"""Slows down password guessing, without letting a guesser shut the caretaker out.

Each address has its own count. So has each browser that has signed in before, which a signed cookie shows.
"""

import hmac
import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Callable

from voicegate.audio.units import Seconds
from voicegate.system.clock import steady_time

FREE_FAILURES = 5
STRANGERS_PER_MINUTE = 20
"""Tries by all unknown browsers together, however many addresses they have."""
_WAITS: tuple[Seconds, ...] = (*[0] * FREE_FAILURES, 30, 60, 120, 240, 480, 900)
_FORGOTTEN_AFTER: Seconds = 24 * 3600
_MOST_COUNTS = 10_000


def browser_mark(password_hash: str, serial: str | None = None) -> str:
    """The hash's random salt makes it a secret key, and a new password voids every mark."""
    serial = serial or secrets.token_hex(12)
    return f"{serial}.{hmac.new(password_hash.encode(), serial.encode(), 'sha256').hexdigest()}"


def is_known(mark: str, password_hash: str) -> bool:
    return hmac.compare_digest(mark.encode(), browser_mark(password_hash, mark.partition(".")[0]).encode())


class Throttle:
    def __init__(self, clock: Callable[[], Seconds] = steady_time) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._password_hash = ""
        self._counts: OrderedDict[str, tuple[int, Seconds]] = OrderedDict()
        self._strangers: deque[Seconds] = deque(maxlen=STRANGERS_PER_MINUTE)

    def admit(self, who: str, known: bool, password_hash: str) -> Seconds:
        """The wait that is left, or 0 for a try. That counts as wrong until `forgive`, so haste gains nothing."""
        with self._lock:
            if password_hash != self._password_hash:
                self._password_hash = password_hash
                self._counts.clear()
                self._strangers.clear()
            now = self._clock()
            failures, last = self._counts.get(who, (0, now))
            wait = last + _WAITS[min(failures, len(_WAITS) - 1)] - now
            if not known and len(self._strangers) == STRANGERS_PER_MINUTE:
                wait = max(wait, self._strangers[0] + 60 - now)
            if wait > 0:
                return wait
            if not known:
                self._strangers.append(now)
            self._counts[who] = (1 + failures * (now - last < _FORGOTTEN_AFTER), now)
            self._counts.move_to_end(who)
            if len(self._counts) > _MOST_COUNTS:
                self._counts.popitem(last=False)
            return 0

    def failures(self, who: str) -> int:
        return self._counts.get(who, (0, 0.0))[0]

    def forgive(self, who: str) -> None:
        with self._lock:
            self._counts.pop(who, None)
