"""Decides what the kiosk shows."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from voicegate.client import Challenge, Decision, Event, Quiet, Speech, Status
from voicegate.system.clock import steady_time
from voicegate.web.wording import spoken_duration

RESULT_SECONDS = 4.0
_READING_SECONDS = 2.0
_OTHER_WAY = "Please use another way in"
_TRY_AGAIN = {
    "no_match": "Your voice was not recognised",
    "ambiguous": "Please speak a little longer",
    "too_short": "Please speak a little longer",
    "too_noisy": "Too noisy. Please come closer",
    "wrong_code": "That was not the code",
    "timeout": "Time ran out",
    "interrupted": "The gate missed that",
    "fault": "The gate has a fault",
}
_SORRY = {
    "no_members": "Nobody is enrolled yet",
    "disabled": "Your access is switched off",
    "expired": "Your access has expired",
    "outside_hours": "You have no access at this time",
    "wrong_door": "You have no access at this door",
}


@dataclass(frozen=True)
class Picture:
    state: str
    title: str
    detail: str = ""
    note: str = ""
    code: str = ""
    share: float = 0.0
    """Of the time to answer, what is left."""
    can_start: bool = False


@dataclass(frozen=True)
class _Code:
    digits: str
    second: bool
    seconds: float
    ends: float


class Screen:
    """One thread may give it events while others look."""

    def __init__(self, clock: Callable[[], float] = steady_time) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._status: Status | None = None
        self._code: _Code | None = None
        self._decision: Decision | None = None
        self._decided_at = 0.0
        self._listening = False

    def take(self, event: Event | Quiet) -> None:
        with self._lock:
            if isinstance(event, Quiet) or (self._status and event.boot != self._status.boot):
                self._forget()
            match event:
                case Status():
                    self._status = event
                    if (code := event.challenge) and not (self._code and self._code.digits == code["code"]):
                        self._open(code["code"], code.get("second", False), code["expires"] - event.time)
                case Speech():
                    self._hear(event)
                case Challenge():
                    self._open(event.code, event.second, event.expires - event.time)
                case Decision():
                    self._decide(event)

    def _open(self, digits: str, second: bool, seconds: float) -> None:
        self._code, self._decision = _Code(digits, second, seconds, self._clock() + seconds), None

    def _hear(self, speech: Speech) -> None:
        """Talk that the gate ignores is not shown as listened to."""
        heeded = speech.score is not None or (self._status is not None and _speech_starts(self._status))
        self._listening = speech.state != "end" and (heeded or self._listening)
        if self._listening and speech.state == "start" and not self._is_welcoming() and self._age() > _READING_SECONDS:
            self._decision = None

    def _decide(self, decision: Decision) -> None:
        if self._code and _is_refusal(decision):  # of someone else's request
            return
        self._code, self._listening = None, False
        is_passing_talk = self._is_welcoming() and not (decision.accepted or decision.claim or _is_refusal(decision))
        if not is_passing_talk and decision.reason != "second_code":
            self._decision, self._decided_at = decision, self._clock()

    def _age(self) -> float:
        return self._clock() - self._decided_at

    def _is_welcoming(self) -> bool:
        return self._decision is not None and self._decision.accepted and self._age() < RESULT_SECONDS

    def picture(self) -> Picture:
        with self._lock:
            status = self._status
            if status is None or status.state == "stopped":
                return Picture("offline", "Gate offline", _OTHER_WAY)
            if status.state == "enrolling":
                return Picture("offline", "Enrolling", "Please wait a moment")
            if status.fault == "microphone_muted":
                return Picture("offline", "Microphone muted", _OTHER_WAY)
            if (code := self._code) and (left := code.ends - self._clock()) > 0:
                title = "Once more, please" if code.second else "Please say"
                return Picture(
                    "code", title, f"{math.ceil(round(left, 2))} s", "", code.digits, round(left / code.seconds, 2)
                )
            picture = self._result() or self._waiting(status)
            return replace(picture, can_start=status.mode == "challenge" and not status.require_claim)

    def _result(self) -> Picture | None:
        if (decision := self._decision) is None or self._age() >= RESULT_SECONDS:
            return None
        if decision.accepted:
            return Picture("welcome", "Welcome", decision.speaker or "")
        wait = (decision.retry_after or 0) - self._age()
        if _is_refusal(decision):
            return Picture("retry", "Too many tries", f"Please wait {spoken_duration(wait)}") if wait > 0 else None
        if decision.reason in _SORRY:
            return Picture("refused", "Sorry", _SORRY[decision.reason])
        return Picture("retry", "Try again", _TRY_AGAIN.get(decision.reason, ""), _stricter(wait, decision.claim))

    def _waiting(self, status: Status) -> Picture:
        if status.fault:
            return Picture("offline", "Out of order", _OTHER_WAY)
        if not status.members:
            return Picture("offline", "Not in use", _SORRY["no_members"])
        if self._listening:
            return Picture("listening", "Listening")
        wait = 0 if status.require_claim else status.retry_after or 0
        return Picture("idle", "Hello", _how_to_begin(status), _stricter(wait, None))


def _speech_starts(status: Status) -> bool:
    return not status.require_claim and (status.mode == "listen" or status.on_speech)


def _is_refusal(decision: Decision) -> bool:
    """A request that got no code, as against an answer that fell short."""
    return decision.reason == "locked_out"


def _how_to_begin(status: Status) -> str:
    if status.mode == "listen":
        return "Show your badge, then say a sentence" if status.require_claim else "Say a sentence to come in"
    if status.require_claim:
        return "Show your badge to begin"
    return "Speak, or touch the screen" if status.on_speech else "Touch the screen to begin"


def _stricter(wait: float, claim: str | None) -> str:
    where = "with this badge" if claim else "at this door"
    return f"Too many wrong answers {where}: stricter for {spoken_duration(wait)}" if wait > 0 else ""
