"""The last word on a verdict: the members as they stand now, the lockout and the record."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Protocol

from voicegate.access.allowances import Charge
from voicegate.access.lockout import Lockout
from voicegate.audio.units import Seconds
from voicegate.core.events import Verdict
from voicegate.errors import Fault
from voicegate.wire.events import Reason

PASSING_FAULTS = ("disk_full", "store_busy", "store_unwritable")
"""The gate rejects while they last, and recovers by itself."""
_REPEAT_CODE_ALERT_AFTER: Seconds = 3600
_UNANSWERED_CODES = Fault(
    "unanswered_codes",
    "Too many codes let nobody in during the last day, so members are asked for two. Someone may be waiting for a "
    "code that fits a recording; if it is only passers-by, set [challenge] on_speech = false.",
)

Objection = Callable[[str], tuple[Reason, Fault | None] | None]
"""Why a member whose voice has just matched must stay out, with any fault behind that."""


class Record(Protocol):
    def writing(self) -> AbstractContextManager[object]:
        """Holds the members still, and keeps all that is written inside or none of it."""

    def keep(self, verdict: Verdict, lockout: Lockout) -> None: ...

    def keep_allowances(self, lockout: Lockout) -> None: ...


class Unrecorded:
    def writing(self) -> AbstractContextManager[object]:
        return nullcontext()

    def keep(self, verdict: Verdict, lockout: Lockout) -> None:
        pass

    def keep_allowances(self, lockout: Lockout) -> None:
        pass


class Policy:
    def __init__(self, objection: Objection, lockout: Lockout, record: Record) -> None:
        self._objection, self._lockout, self._record = objection, lockout, record
        self.fault: str | None = None
        """Why the last decision could not be recorded."""
        self._code_alerts: list[Fault] = []
        self._next_code_alert: Seconds = -math.inf

    def charge_code(self, possible_codes: int, most_readings: int) -> Charge:
        """Puts a code on record before it is shown, so that cutting the power does not make it free."""
        charge = self._lockout.codes.charge(possible_codes, most_readings)
        if not charge.readings and charge.drawn >= self._next_code_alert:
            self._next_code_alert = charge.drawn + _REPEAT_CODE_ALERT_AFTER
            self._code_alerts.append(_UNANSWERED_CODES)
        try:
            with self._record.writing():
                self._record.keep_allowances(self._lockout)
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            self._code_alerts.append(fault)
            self._lockout.codes.give_back(charge)
            return Charge(charge.drawn, 0.0)  # a code that is not on record lets nobody in alone
        return charge

    def take_code_alerts(self) -> list[Fault]:
        """Returns what `charge_code` has found to alert of since the last call."""
        alerts, self._code_alerts = self._code_alerts, []
        return alerts

    def decide(self, verdict: Verdict) -> tuple[Verdict, list[Fault]]:
        """An accept stands only once it is on record. Also returns what to alert of."""
        alerts: list[Fault] = []
        was_waiting = self._lockout.wait_for(verdict.claim) > 0
        was_short_of_tries = self._lockout.tries.wait > 0
        if not verdict.accepted:
            self._lockout.tries.spend(verdict.share)
            if verdict.answered:
                self._lockout.count(verdict.claim, False, verdict.voice_tried)
        try:
            with self._record.writing():
                if verdict.accepted:
                    verdict = self._confirm(verdict, alerts)
                self._record.keep(verdict, self._lockout)
            self.fault = None
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            alerts.append(fault)
            self.fault = fault.name
            verdict = replace(verdict, reason="fault") if verdict.accepted else verdict
        if verdict.accepted or not (wait := self._lockout.stricter_for(verdict.claim)):
            return verdict, alerts
        effect = f"for {wait:.0f} s only a very clear voice gets in"
        if self._lockout.wait_for(verdict.claim) and not was_waiting:
            who = repr(verdict.claim) if verdict.claim else "unclaimed attempts"
            alerts.append(Fault("lockout", f"Too many wrong answers for {who}; {effect}."))
        elif self._lockout.tries.wait and not was_short_of_tries:
            alerts.append(Fault("lockout", f"Too many voices have failed at this door; {effect}."))
        return replace(verdict, retry_after=wait) if verdict.answered else verdict, alerts

    def _confirm(self, verdict: Verdict, alerts: list[Fault]) -> Verdict:
        if objection := self._objection(verdict.best or ""):
            reason, fault = objection
            alerts += [fault] if fault else []
            verdict = replace(verdict, reason=reason)
        if verdict.accepted:
            self._lockout.tries.give_back(verdict.prepaid_share)
            if verdict.charge:
                self._lockout.codes.give_back(verdict.charge)
        else:
            self._lockout.tries.spend(verdict.share)
        if verdict.answered and verdict.reason != "interrupted":
            self._lockout.count(verdict.claim, verdict.accepted)
        return verdict
