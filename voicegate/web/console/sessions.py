"""This module tracks who is signed in to the console. Sessions live in memory, so a restart ends them all."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from voicegate.audio.units import Seconds
from voicegate.system.clock import steady_time

IDLE_TIMEOUT: Seconds = 3600
"""An unused session ends after this long, which was chosen to limit the use of a phone that is left lying about."""
ABSOLUTE_TIMEOUT: Seconds = 12 * 3600
"""Even a session in use ends after this long, which was chosen to cover one working day."""
MAX_SESSIONS = 50
"""This bounds the memory that sessions take. It was chosen as far more than one owner's browsers."""


@dataclass(frozen=True)
class UploadedSheet:
    """This is a membership sheet whose changes have been shown, and wait to be confirmed."""

    content: bytes
    disable_missing: bool


@dataclass
class ConsoleSession:
    """This is one signed-in browser. Its cookie holds `token`, and each form that it posts must hold `csrf`."""

    password_hash: str
    began: Seconds
    last_used: Seconds
    token: str = field(default_factory=secrets.token_urlsafe)
    csrf: str = field(default_factory=secrets.token_urlsafe)
    notices: list[tuple[str, str]] = field(default_factory=list)
    """The next page shows these messages. Each is a CSS class and a text."""
    sheet: UploadedSheet | None = None
    stored_sheet: str | None = None
    """This is the digest of the changes that a sheet made last."""
    badge_asked_at: Seconds | None = None
    """This is when the owner last asked for a badge to be shown at the door."""


class ConsoleSessions:
    """This is the table of open sessions. Any thread may use it."""

    def __init__(self, clock: Callable[[], Seconds] = steady_time) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._open: dict[str, ConsoleSession] = {}

    def begin(self, password_hash: str) -> ConsoleSession:
        """Opens a session. If the table is full, the one that has been unused for longest is ended."""
        session = ConsoleSession(password_hash, self._clock(), self._clock())
        with self._lock:
            if len(self._open) >= MAX_SESSIONS:
                del self._open[min(self._open, key=lambda token: self._open[token].last_used)]
            self._open[session.token] = session
        return session

    def find(self, token: str, password_hash: str) -> ConsoleSession | None:
        """Returns the token's session, unless it has timed out or the password has changed since it began."""
        session, now = self._open.get(token), self._clock()
        if session is None or session.password_hash != password_hash:
            return None
        return session if now - session.last_used < IDLE_TIMEOUT and now - session.began < ABSOLUTE_TIMEOUT else None

    def touch(self, session: ConsoleSession) -> None:
        """Marks the session as used now, which restarts its idle timeout."""
        session.last_used = self._clock()

    def end(self, session: ConsoleSession) -> None:
        with self._lock:
            self._open.pop(session.token, None)
