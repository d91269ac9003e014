"""This module decides what the kiosk shows, from the gate's events. The page only draws what it is sent."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from voicegate.client import Challenge, Decision, Event, Quiet, Speech, Status
from voicegate.system.clock import steady_time
from voicegate.system.language import translatable, translation
from voicegate.system.settings import Language
from voicegate.web.wording import spoken_duration

RESULT_SECONDS = 4.0
"""A result stays on the screen this long. It was chosen as enough to read it and reach for the door."""
_MIN_RESULT_SECONDS = 1.0
"""The next try takes a reject off the screen once it has been there this long, which was chosen as a glance."""
_OTHER_WAY = translatable("Please use another way in")
_TRY_AGAIN = {
    "no_match": translatable("Your voice was not recognised"),
    "playback": translatable(
        "Your voice was not recognised"
    ),  # An attacker should not learn that the recording matched.
    "ambiguous": translatable("Please speak a little longer"),
    "too_short": translatable("Please speak a little longer"),
    "too_noisy": translatable("Too noisy. Please come closer"),
    "wrong_code": translatable("That was not the code"),
    "timeout": translatable("Time ran out"),
    "interrupted": translatable("The gate missed that"),
    "fault": translatable("The gate has a fault"),
}
_TRY_CODE_AGAIN = _TRY_AGAIN | {
    "ambiguous": _TRY_AGAIN["no_match"],
    "too_short": translatable("Please say the code more slowly"),
}
"""Someone who has said the whole code cannot speak for longer."""
_NO_ACCESS = {
    "unknown_badge": translatable("This badge is not known"),
    "not_enrolled": translatable("Your voice is not enrolled yet"),
    "no_members": translatable("Nobody is enrolled yet"),
    "disabled": translatable("Your access is switched off"),
    "expired": translatable("Your access has expired"),
    "outside_hours": translatable("You have no access at this time"),
    "wrong_door": translatable("You have no access at this door"),
}


@dataclass(frozen=True)
class ScreenContent:
    """This is everything that the page shows at one moment. It is sent to the page as JSON."""

    state: str
    """The style sheet picks the colour and icon by this: offline, idle, listening, code, welcome, retry or refused."""
    title: str
    detail: str = ""
    note: str = ""
    code: str = ""
    time_left_share: float = 0.0
    """This share of the time to say the code is left."""
    can_start: bool = False
    """If this is set, a touch or a key press asks the gate for an attempt."""


@dataclass(frozen=True)
class _ShownCode:
    """This is the code on the screen. It was given `seconds` in all, and `ends` is on the kiosk's own clock."""

    digits: str
    second: bool
    seconds: float
    ends: float
    has_claim: bool


class Screen:
    """The screen follows the gate's events, and says what to show now.

    One thread may call `update` while others call `content`.
    """

    def __init__(self, clock: Callable[[], float] = steady_time, language: Language = "en") -> None:
        self.language, self._words = language, translation(language)
        self._clock, self._lock = clock, threading.Lock()
        self._reset()

    def _reset(self) -> None:
        self._status: Status | None = None
        self._code: _ShownCode | None = None
        self._decision: Decision | None = None
        self._decided_at = 0.0
        self._listening = self._has_next_try = self._has_claim = False
        self._refused_until = 0.0

    def update(self, event: Event | Quiet) -> None:
        """Takes in an event from the gate, or `Quiet` when the gate has fallen silent."""
        with self._lock:
            if isinstance(event, Quiet) or (self._status and event.boot != self._status.boot):
                self._reset()  # The gate has gone or restarted, so what it said before no longer holds.
            match event:
                case Status():
                    self._on_status(event)
                case Speech():
                    self._on_speech(event)
                case Challenge():
                    seconds = event.expires - event.time
                    self._show_code(event.code, event.second, seconds, seconds, event.claim)
                case Decision():
                    self._on_decision(event)

    def _on_status(self, status: Status) -> None:
        if status.claim and not (self._has_claim and self._status and self._status.claim == status.claim):
            self._decision = None  # A badge has just been taken, so the last person's result is done with.
        self._status, self._has_claim = status, bool(status.claim)
        # The status repeats an open code, so a kiosk that missed its event still shows it.
        if (code := status.challenge) and not (self._code and self._code.digits == code["code"]):
            left = code["expires"] - status.time
            self._show_code(code["code"], code.get("second", False), code.get("seconds", left), left, code["claim"])

    def _show_code(self, digits: str, second: bool, seconds: float, left: float, claim: str | None) -> None:
        self._code = _ShownCode(digits, second, seconds, self._clock() + left, bool(claim))
        self._decision, self._refused_until = None, 0.0

    def _on_speech(self, speech: Speech) -> None:
        """Shows "Listening" only for speech that the gate is judging, and not for talk that it ignores."""
        is_judged = speech.score is not None or (self._status is not None and _speech_starts_attempt(self._status))
        self._listening = speech.state != "end" and (is_judged or self._listening)
        self._has_next_try |= self._listening and speech.state == "start"

    def _on_decision(self, decision: Decision) -> None:
        if decision.reason == "locked_out":
            self._refused_until = self._clock() + (decision.retry_after or 0)
        elif not decision.refused:  # A request that is refused leaves someone else's attempt open.
            self._code, self._listening, self._has_claim = None, False, False
        # Talk after an accept, such as "thanks", is rejected by the gate, but must not replace the welcome.
        is_passing_talk = self._is_welcoming() and not (decision.accepted or decision.claim or decision.refused)
        if not is_passing_talk and decision.reason != "second_code":
            self._decision, self._decided_at, self._has_next_try = decision, self._clock(), False

    def _decision_age(self) -> float:
        return self._clock() - self._decided_at

    def _is_welcoming(self) -> bool:
        return self._decision is not None and self._decision.accepted and self._decision_age() < RESULT_SECONDS

    def content(self) -> ScreenContent:
        """Returns what to show. A gate that cannot listen comes first, then an open code, then a recent result."""
        _ = self._words.gettext
        with self._lock:
            status = self._status
            if status is None or status.state == "stopped":
                return self.offline()
            if status.state == "enrolling":
                return ScreenContent("offline", _("Enrolling"), _("Please wait a moment"))
            if status.fault == "microphone_muted":
                return ScreenContent("offline", _("Microphone muted"), _(_OTHER_WAY))
            if (code := self._code) and (left := code.ends - self._clock()) > 0:
                title = _("Once more, please") if code.second else _("Please say")
                countdown, share = f"{math.ceil(round(left, 2))} s", round(left / code.seconds, 2)
                return ScreenContent("code", title, countdown, self._note_under(code), code.digits, share)
            is_refusing = (wait := self._refused_until - self._clock()) > 0
            content = self._result(status) or (self._please_wait(wait) if is_refusing else self._idle(status))
            return replace(content, can_start=status.mode == "challenge" and not (status.require_claim or is_refusing))

    def _recent_decision(self) -> Decision | None:
        """Returns the last decision for as long as it is to be shown."""
        gives_way = self._has_next_try and not self._is_welcoming()
        is_recent = self._decision_age() < (_MIN_RESULT_SECONDS if gives_way else RESULT_SECONDS)
        return self._decision if is_recent else None

    def _note_under(self, code: _ShownCode) -> str:
        """An open code stays on the screen, so another person's badge is answered below it."""
        _ = self._words.gettext
        if (decision := self._recent_decision()) and decision.reason in _NO_ACCESS:
            return _(_NO_ACCESS[decision.reason])
        return _("Badge taken") if code.has_claim else ""

    def _please_wait(self, wait: float) -> ScreenContent:
        _ = self._words.gettext
        detail = _("Please wait {time}").format(time=spoken_duration(wait, self._words))
        return ScreenContent("retry", _("Too many tries"), detail)

    def _result(self, status: Status) -> ScreenContent | None:
        _ = self._words.gettext
        if (decision := self._recent_decision()) is None or decision.reason == "locked_out":
            return None
        if decision.accepted:
            return ScreenContent("welcome", _("Welcome"), decision.speaker or "")
        if decision.go_on:
            return ScreenContent("listening", _("Go on"), _("Please say a little more"))
        if decision.reason in _NO_ACCESS:
            return ScreenContent("refused", _("Sorry"), _(_NO_ACCESS[decision.reason]))
        advice = (_TRY_CODE_AGAIN if status.mode == "challenge" else _TRY_AGAIN).get(decision.reason)
        wait = (decision.retry_after or 0) - self._decision_age()
        note = self._lockout_note(wait, decision.claim) or self._stricter_note(status)
        return ScreenContent("retry", _("Try again"), _(advice or _TRY_AGAIN["no_match"]), note)

    def _idle(self, status: Status) -> ScreenContent:
        _ = self._words.gettext
        if status.fault:
            return ScreenContent("offline", _("Out of order"), _(_OTHER_WAY))
        if not status.members:
            return ScreenContent("offline", _("Not in use"), _(_NO_ACCESS["no_members"]))
        stricter = self._stricter_note(status)
        if self._listening:
            return ScreenContent("listening", _("Listening"), note=stricter)
        if self._has_claim and status.mode == "listen":
            return ScreenContent("listening", _("Badge taken"), _("Say a sentence to come in"), stricter)
        wait = 0 if status.require_claim else status.retry_after or 0
        return ScreenContent("idle", _("Hello"), _(_how_to_begin(status)), self._lockout_note(wait, None) or stricter)

    def _stricter_note(self, status: Status) -> str:
        return self._words.gettext("After many tries, only a very clear voice gets in") if status.stricter else ""

    def offline(self) -> ScreenContent:
        """Returns what to show while the gate is silent. The page also shows it while the kiosk service is."""
        _ = self._words.gettext
        return ScreenContent("offline", _("Gate offline"), _(_OTHER_WAY))

    def _lockout_note(self, wait: float, claim: str | None) -> str:
        """Returns the note that the gate is stricter for `wait` more seconds, or nothing if that time is over."""
        _ = self._words.gettext
        if claim:
            note = _("Too many wrong answers with this badge: stricter for {time}")
        else:
            note = _("Too many wrong answers at this door: stricter for {time}")
        return note.format(time=spoken_duration(wait, self._words)) if wait > 0 else ""


def _speech_starts_attempt(status: Status) -> bool:
    return not status.require_claim and (status.mode == "listen" or status.on_speech)


def _how_to_begin(status: Status) -> str:
    if status.mode == "listen" and status.require_claim:
        return translatable("Show your badge, then say a sentence")
    if status.mode == "listen":
        return translatable("Say a sentence to come in")
    if status.require_claim:
        return translatable("Show your badge to begin")
    return translatable("Speak, or touch the screen") if status.on_speech else translatable("Touch the screen to begin")
