"""Who is signed in. Sessions live in memory, so a restart ends them."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from voicegate.audio.units import Seconds
from voicegate.system.clock import steady_time

IDLE_LIFE: Seconds = 3600
LONGEST_LIFE: Seconds = 12 * 3600
MOST_SESSIONS = 50


@dataclass
class SignIn:
    password_hash: str
    began: Seconds
    used: Seconds
    token: str = field(default_factory=secrets.token_urlsafe)
    csrf: str = field(default_factory=secrets.token_urlsafe)
    notices: list[tuple[str, str]] = field(default_factory=list)
    """The tone and text of what the next page will say."""


class SignIns:
    def __init__(self, clock: Callable[[], Seconds] = steady_time) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._open: dict[str, SignIn] = {}

    def begin(self, password_hash: str) -> SignIn:
        session = SignIn(password_hash, self._clock(), self._clock())
        with self._lock:
            if len(self._open) >= MOST_SESSIONS:
                del self._open[min(self._open, key=lambda token: self._open[token].used)]
            self._open[session.token] = session
        return session

    def find(self, token: str, password_hash: str) -> SignIn | None:
        """A session ends with the password that opened it."""
        session, now = self._open.get(token), self._clock()
        if session is None or session.password_hash != password_hash:
            return None
        return session if now - session.used < IDLE_LIFE and now - session.began < LONGEST_LIFE else None

    def touch(self, session: SignIn) -> None:
        session.used = self._clock()

    def end(self, session: SignIn) -> None:
        with self._lock:
            self._open.pop(session.token, None)
