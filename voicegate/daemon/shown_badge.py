"""This module lets the console learn a badge's number by having it shown at the door.

The gate keeps the last number for a minute, in memory alone, and gives it out only on its admin socket.
"""

from voicegate.audio.units import Seconds
from voicegate.client import ask_socket
from voicegate.errors import VoicegateError
from voicegate.protocol.requests import Message
from voicegate.system.clock import steady_time
from voicegate.system.endpoints import admin_endpoint
from voicegate.system.settings import Settings

OP = "badge"
KEPT_FOR: Seconds = 60
"""This was chosen as the time to walk to the reader."""


class ShownBadge:
    """This is the gate's side."""

    def __init__(self) -> None:
        self._number: str | None = None
        self._shown_at: Seconds = 0.0

    def note(self, number: str) -> None:
        self._number, self._shown_at = number, steady_time()

    def answer(self) -> Message:
        age = steady_time() - self._shown_at
        return {"badge": self._number if age < KEPT_FOR else None, "age": age}


def badge_shown_since(settings: Settings, since: Seconds) -> str | None:
    """Asks the running gate for a badge that was shown after `since`, which is a `steady_time`."""
    try:
        reply = ask_socket(admin_endpoint(settings.local_endpoint), {"op": OP}, timeout=3)
    except VoicegateError:
        raise VoicegateError(
            "The gate is not running, so it cannot see a badge; start it, or type the number."
        ) from None
    return reply["badge"] if reply.get("badge") and steady_time() - reply["age"] > since else None
