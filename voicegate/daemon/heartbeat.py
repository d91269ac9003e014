"""Once a second: looks for faults that raise no error, publishes the status, and feeds systemd's watchdog."""

import math
import time
from typing import Literal

from voicegate.audio.units import Seconds
from voicegate.building.alerts import leader_faults
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.custody import Custody
from voicegate.daemon.hearing import Hearing
from voicegate.errors import Fault
from voicegate.library.gate import Gate
from voicegate.store.dating import clock_fault
from voicegate.store.doors import last_in_step
from voicegate.system.clock import follow_time_zone, steady_time
from voicegate.system.notify import notify
from voicegate.wire.events import Challenge, OpenCode, Status

MUTED_AFTER: Seconds = 5.0
_MUTED = Fault("microphone_muted", "The microphone is muted or gives only zeros; unmute it.")
_WARNINGS = ("clock_behind", "door_out_of_touch", "two_leaders")
"""The faults with which this door still lets members in."""


def _as_open(code: Challenge) -> OpenCode:
    return OpenCode(code=code.code, claim=code.claim, expires=code.expires, second=code.second)


class Heartbeat:
    def __init__(self, gate: Gate, custody: Custody, hearing: Hearing, announcer: Announcer) -> None:
        self._gate, self._custody, self._hearing, self._announcer = gate, custody, hearing, announcer
        self._due: Seconds = 0.0
        self._wall_lead = time.time() - steady_time()
        self._started = time.time()
        self._standing: set[str] = set()
        self._synced: float | None = None

    def hurry(self) -> None:
        self._due = 0.0

    def beat_if_due(self, now: Seconds) -> None:
        if now < self._due:
            return
        self._due = max(self._due + 1, now + 0.5) if self._due else now + 1
        self._custody.check()
        follow_time_zone()
        lead, self._wall_lead = self._wall_lead, time.time() - steady_time()
        if abs(step := self._wall_lead - lead) > 1:
            self._announcer.alert(Fault("clock_step", f"The clock stepped by {step:+.0f} s; check time sync."))
        faults = [_MUTED] if self._hearing.silent_for(now) > MUTED_AFTER else []
        faults += self._store_faults()
        for fault in faults:
            if str(fault) not in self._standing:
                self._announcer.alert(fault)
        self._standing = set(map(str, faults))
        shuts_gate = [fault.name for fault in faults if fault.name not in _WARNINGS]
        state: Literal["enrolling", "listening"] = "enrolling" if self._hearing.is_lent else "listening"
        self.send_status(state, shuts_gate[0] if shuts_gate else self._hearing.session.policy.fault)
        if self._hearing.take_progress():
            notify("WATCHDOG=1")

    def _store_faults(self) -> list[Fault]:
        if fault := self._hearing.session.refresh():
            return [fault]
        self._announcer.follow_keys()
        store = self._gate.store
        try:
            self._synced = last_in_step(store.database)
            behind = clock_fault(store.database)
            behind = behind if behind and any(member.permit.is_limited for member in store.all()) else None
            faults = [behind, self._gate.membership.trust_fault(), *leader_faults(store.database, self._started)]
            return list(filter(None, faults))
        except Fault as fault:
            if fault.name != "store_busy":
                raise
            return [fault]

    def send_status(self, state: Literal["listening", "enrolling", "stopped"], fault: str | None) -> None:
        settings, roster, code = self._gate.settings, self._gate.membership.roster, self._announcer.open_code
        status = Status(
            state=state,
            fault=fault,
            mode=settings.gate.mode,
            require_claim=settings.gate.require_claim,
            on_speech=settings.challenge.on_speech,
            frontend=roster.frontend.identity.frontend if roster else settings.voice.frontend,
            members=len(roster.names) if roster else 0,
            loudspeaker=self._hearing.speaking.state,
            challenge=_as_open(code) if code else None,
            retry_after=math.ceil(self._hearing.session.lockout.stricter_for(None)) or None,
            synced=self._synced,
        )
        self._announcer.publisher.send(status)
