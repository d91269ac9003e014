"""The last word on a verdict: the members as they stand now, the lockout and the record."""

import math
from collections.abc import Callable
from dataclasses import replace

from voicegate.audio.units import Seconds
from voicegate.decision.allowances import Charge
from voicegate.decision.events import Verdict
from voicegate.decision.lockout import Lockout
from voicegate.errors import Fault
from voicegate.gate.door import Denial
from voicegate.gate.recorder import Recorder

PASSING_FAULTS = ("disk_full", "store_busy", "store_unwritable")
"""The gate rejects while they last, and recovers by itself."""
_REPEAT_CODE_ALERT_AFTER: Seconds = 3600
_UNANSWERED_CODES = Fault(
    "unanswered_codes",
    "Too many codes let nobody in during the last day, so members are asked for two. Someone may be waiting for a "
    "code that fits a recording; if it is only passers-by, set [challenge] on_speech = false.",
)


def _played(name: str | None) -> Fault:
    return Fault(
        "playback",
        f"The voice of {name!r} seemed to come through a small loudspeaker, and was turned away. If they were there "
        "in person and this happens again, enrol them anew at this door's microphone.",
    )


class Policy:
    """Has the last word on each verdict. It applies the member's rules, counts guesses, and records the result."""

    def __init__(self, denial: Callable[[str], Denial | None], lockout: Lockout, recorder: Recorder) -> None:
        """`denial` says why the member of that name, whose voice has just matched, must stay out."""
        self._denial, self.lockout, self._recorder = denial, lockout, recorder
        self.fault: str | None = None
        """Why the last decision could not be recorded."""
        self._code_alerts: list[Fault] = []
        self._next_code_alert: Seconds = -math.inf

    def charge_code(self, possible_codes: int, most_readings: int) -> Charge:
        """Puts a code on record before it is shown, so that cutting the power does not make it free."""
        charge = self.lockout.codes.charge(possible_codes, most_readings)
        if not charge.readings and charge.drawn >= self._next_code_alert:
            self._next_code_alert = charge.drawn + _REPEAT_CODE_ALERT_AFTER
            self._code_alerts.append(_UNANSWERED_CODES)
        try:
            with self._recorder.writing():
                self._recorder.keep_allowances(self.lockout)
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            self._code_alerts.append(fault)
            self.lockout.codes.give_back(charge)
            return Charge(charge.drawn, 0.0)  # a code that is not on record lets nobody in alone
        return charge

    def check_recovery(self) -> None:
        """Clears `fault` once the store can be written to again, without waiting for someone to try the door."""
        try:
            if self.fault:
                self._recorder.try_writing()
                self.fault = None
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise

    def share_for(self, claim: str | None) -> float:
        return self.lockout.share_for(claim)

    def take_code_alerts(self) -> list[Fault]:
        """Returns what `charge_code` has found to alert of since the last call."""
        alerts, self._code_alerts = self._code_alerts, []
        return alerts

    def decide(self, verdict: Verdict) -> tuple[Verdict, list[Fault]]:
        """An accept stands only once it is on record. Also returns what to alert of."""
        alerts = [_played(verdict.best)] if verdict.reason == "playback" else []
        was_waiting = self.lockout.wait_for(verdict.claim) > 0
        was_short_of_tries = self.lockout.tries.wait > 0
        if not verdict.accepted:
            self.lockout.tries.spend(verdict.share)
            if verdict.answered:
                self.lockout.count(verdict.claim, False, verdict.voice_tried)
        try:
            with self._recorder.writing():
                if verdict.accepted:
                    verdict = self._confirm(verdict, alerts)
                caution_alerts = self._recorder.keep(verdict, self.lockout)
            alerts += caution_alerts
            self.fault = None
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            alerts.append(fault)
            self.fault = fault.name
            verdict = replace(verdict, reason="fault") if verdict.accepted else verdict
        if verdict.accepted or not (wait := self.lockout.stricter_for(verdict.claim)):
            return verdict, alerts
        effect = f"for {wait:.0f} s only a very clear voice gets in"
        if self.lockout.wait_for(verdict.claim) and not was_waiting:
            who = repr(verdict.claim) if verdict.claim else "unclaimed attempts"
            alerts.append(Fault("lockout", f"Too many wrong answers for {who}; {effect}."))
        elif self.lockout.tries.wait and not was_short_of_tries:
            alerts.append(Fault("lockout", f"Too many voices have failed at this door; {effect}."))
        return replace(verdict, retry_after=wait) if verdict.answered else verdict, alerts

    def _confirm(self, verdict: Verdict, alerts: list[Fault]) -> Verdict:
        if denial := self._denial(verdict.best or ""):
            reason, fault = denial
            alerts += [fault] if fault else []
            verdict = replace(verdict, reason=reason)
        if verdict.accepted:
            self.lockout.tries.give_back(verdict.prepaid_share)
            if verdict.charge:
                self.lockout.codes.give_back(verdict.charge)
        else:
            self.lockout.tries.spend(verdict.share)
        if verdict.answered and verdict.reason != "interrupted":
            self.lockout.count(verdict.claim, verdict.accepted)
        return verdict
