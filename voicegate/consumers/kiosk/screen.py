"""Decides what the kiosk shows."""

import math
from typing import Any

from voicegate.client import Challenge, Decision, Event, Quiet, Speech, Status
from voicegate.system.clock import steady_time

RESULT_SECONDS = 4.0
_WHY = {
    "no_match": "Your voice was not recognised",
    "ambiguous": "Please speak a little longer",
    "too_short": "Please speak a little longer",
    "too_noisy": "Too noisy. Please come closer",
    "wrong_code": "That was not the code",
    "timeout": "Time ran out",
    "no_members": "Nobody is enrolled yet",
    "disabled": "Your access is switched off",
    "expired": "Your access has expired",
    "interrupted": "The gate missed that",
}


class Screen:
    def __init__(self) -> None:
        self._status: Status | None = None
        self._challenge: Challenge | None = None
        self._decision: Decision | None = None
        self._shown_at = 0.0
        self._talking = False

    def take(self, event: Event | Quiet | None) -> None:
        if isinstance(event, Quiet) or (isinstance(event, Event) and self._status and event.boot != self._status.boot):
            self._status, self._challenge, self._decision, self._talking = None, None, None, False
        match event:
            case Status():
                self._status = event
            case Speech():
                self._talking = event.state != "end"
                if event.state == "start" and self._decision and not self._decision.retry_after:
                    self._decision = None
            case Challenge():
                self._challenge, self._decision, self._shown_at = event, None, steady_time()
            case Decision() if not (event.reason == "locked_out" and self._challenge):
                self._decision, self._challenge, self._shown_at = event, None, steady_time()

    def state(self) -> dict[str, Any]:
        status, now = self._status, steady_time()
        if status is None or status.state == "stopped":
            return _shown("offline", "Gate offline", "Please use another way in")
        if status.state == "enrolling":
            return _shown("offline", "Enrolling", "Please wait a moment")
        if self._challenge and (left := self._challenge.deadline - now) > 0:
            prompt_left = self._challenge.prompt_seconds - (now - self._shown_at)
            answer_seconds = self._challenge.expires - self._challenge.time - self._challenge.prompt_seconds
            return _shown(
                "code", "After the beep, say" if prompt_left > 0 else "Please say", f"{math.ceil(left)} s"
            ) | {
                "code": self._challenge.code,
                "share": round(min(left / answer_seconds, 1), 2),
            }
        if decision := self._decision:
            if (wait := (decision.retry_after or 0) - (now - self._shown_at)) > 0:
                return _shown("retry", "Too many tries", f"Please wait {math.ceil(wait)} s")
            if now - self._shown_at < RESULT_SECONDS:
                if decision.accepted:
                    return _shown("welcome", "Welcome", decision.speaker or "")
                return _shown("retry", "Try again", _WHY.get(decision.reason, "The gate has a fault"))
        if self._talking:
            return _shown("listening", "Listening", "")
        if status.require_claim:
            return _shown("idle", "Hello", "Show your badge to begin")
        if status.mode == "challenge":
            return _shown("idle", "Hello", "Speak, or touch the screen") | {"can_start": True}
        return _shown("idle", "Hello", "Say a sentence to come in")


def _shown(state: str, title: str, detail: str) -> dict[str, Any]:
    return {"state": state, "title": title, "detail": detail}
