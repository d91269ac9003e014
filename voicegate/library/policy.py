"""The last word on a verdict: the members as they stand now, the lockout and the record."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Protocol

from voicegate.access.lockout import Lockout
from voicegate.core.events import Verdict
from voicegate.errors import Fault
from voicegate.wire.events import Reason

PASSING_FAULTS = ("disk_full", "store_busy", "store_unwritable")
"""The gate rejects while they last, and recovers by itself."""

Objection = Callable[[str], tuple[Reason, Fault | None] | None]
"""Why a member whose voice has just matched must stay out, with any fault behind that."""


class Record(Protocol):
    def writing(self) -> AbstractContextManager[object]:
        """Holds the members still, and keeps all that is written inside or none of it."""

    def keep(self, verdict: Verdict, lockout: Lockout) -> None: ...


class Unrecorded:
    def writing(self) -> AbstractContextManager[object]:
        return nullcontext()

    def keep(self, verdict: Verdict, lockout: Lockout) -> None:
        pass


class Policy:
    def __init__(self, objection: Objection, lockout: Lockout, record: Record) -> None:
        self._objection, self._lockout, self._record = objection, lockout, record
        self.fault: str | None = None
        """Why the last decision could not be recorded."""

    def decide(self, verdict: Verdict) -> tuple[Verdict, list[Fault]]:
        """An accept stands only once it is on record. Also returns what to alert of."""
        alerts: list[Fault] = []
        was_waiting = self._lockout.wait_for(verdict.claim) > 0
        if verdict.answered and not verdict.accepted:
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
        if verdict.answered and not verdict.accepted and (wait := self._lockout.wait_for(verdict.claim)):
            verdict = replace(verdict, retry_after=wait)
            if not was_waiting:
                who = repr(verdict.claim) if verdict.claim else "unclaimed attempts"
                detail = f"Too many wrong answers in a row for {who}; for {wait:.0f} s only a very clear voice gets in."
                alerts.append(Fault("lockout", detail))
        return verdict, alerts

    def _confirm(self, verdict: Verdict, alerts: list[Fault]) -> Verdict:
        if objection := self._objection(verdict.best or ""):
            reason, fault = objection
            alerts += [fault] if fault else []
            verdict = replace(verdict, reason=reason)
        if verdict.answered and verdict.reason != "interrupted":
            self._lockout.count(verdict.claim, verdict.accepted)
        return verdict
