"""Once a second, the gate looks for faults that raise no error, publishes its status, and feeds systemd's watchdog."""

import contextlib
import math
import time
from typing import Literal

from voicegate.audio.units import Seconds
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.gate_voice import GateVoice
from voicegate.errors import Fault
from voicegate.gate.door import StoredDoor
from voicegate.gate.session import Session
from voicegate.gate.warnings import lasting_warnings
from voicegate.protocol.events import OpenCode, Presence, Status
from voicegate.store import audit, doors, erasure
from voicegate.system.clock import follow_time_zone, steady_time
from voicegate.system.systemd import notify

_TIDY_EVERY: Seconds = 600
"""Old entries are dropped this often even if nothing happens at the door. It was chosen as far less than a day."""


class Heartbeat:
    """The heartbeat is the gate's check of itself. A lasting fault is alerted once, and shown in each status."""

    def __init__(self, door: StoredDoor, session: Session, announcer: Announcer, voice: GateVoice) -> None:
        self._door, self._session, self._announcer, self._voice = door, session, announcer, voice
        self.is_healthy = False
        """The loop sets this if audio comes, or if its source mends itself. Only then is systemd's watchdog fed."""
        self._due: Seconds = 0.0
        self._tidy_at: Seconds = 0.0
        self._started = time.time()
        self._clock_offset = time.time() - steady_time()
        self._alerted: set[str] = set()
        self._synced: float | None = None

    def make_due(self) -> None:
        """Makes the next beat due at once, since the status has changed."""
        self._due = 0.0

    def is_due(self, now: Seconds) -> bool:
        return now >= self._due

    def beat(self, now: Seconds, is_enrolling: bool, source_fault: Fault | None) -> None:
        """Runs the checks and publishes a status. The caller does this whenever `is_due` says so."""
        # Beats keep to a steady second, but those that were missed in a stall are not made up in a burst.
        self._due = max(self._due + 1, now + 0.5) if self._due else now + 1
        follow_time_zone()
        previous_offset, self._clock_offset = self._clock_offset, time.time() - steady_time()
        if abs(step := self._clock_offset - previous_offset) > 1:
            self._announcer.alert(Fault("clock_step", f"The clock stepped by {step:+.0f} s; check time sync."))
        blocking, warnings = self._store_faults()
        if not blocking:
            self._session.policy.check_recovery()
            self._tidy_store(now)
        blocking = source_fault or blocking
        self._voice.follow(self._door.last_roster)
        warnings += self._voice.warnings
        faults = [blocking, *warnings] if blocking else warnings
        for fault in faults:
            if str(fault) not in self._alerted:
                self._announcer.alert(fault)
        self._alerted = set(map(str, faults))
        self.send_status(
            "enrolling" if is_enrolling else "listening", blocking.name if blocking else self._session.policy.fault
        )
        if self.is_healthy:
            self.is_healthy = False
            notify("WATCHDOG=1")

    def _store_faults(self) -> tuple[Fault | None, list[Fault]]:
        """Returns the fault that keeps everyone out, if there is one, and those with which members still get in."""
        if fault := self._session.refresh():
            return fault, []
        self._announcer.follow_keys()
        try:
            self._synced = doors.last_in_step(self._door.members().database)
            return self._door.trust_fault(), lasting_warnings(self._door, self._started)
        except Fault as fault:
            if fault.name != "store_busy":
                raise
            return fault, []

    def _tidy_store(self, now: Seconds) -> None:
        """Drops entries by age, and finishes an erasure that was cut short. A fault here waits for the next time."""
        if now >= self._tidy_at and self._session.is_idle:
            self._tidy_at, database = now + _TIDY_EVERY, self._door.members().database
            with contextlib.suppress(Fault):
                audit.drop_old(database)
                erasure.compact(database)

    def _presence(self, part: str, is_configured: object) -> Presence:
        return "present" if part in self._announcer.publisher.wanted else "absent" if is_configured else "off"

    def send_status(self, state: Literal["listening", "enrolling", "stopped"], fault: str | None) -> None:
        settings, roster, code = self._door.settings, self._door.last_roster, self._session.open_code
        open_code = None
        if code:
            seconds = round(code.expires - code.time, 3)
            open_code = OpenCode(
                code=code.code, claim=code.claim, expires=code.expires, second=code.second, seconds=seconds
            )
        status = Status(
            state=state,
            fault=fault,
            mode=settings.gate.mode,
            require_claim=settings.gate.require_claim,
            on_speech=settings.challenge.on_speech,
            frontend=roster.groups[0].model.id.frontend if roster else settings.voice.frontend,
            members=len(roster.names) if roster else 0,
            loudspeaker=self._voice.state,
            lock=self._presence("lock", settings.lock.pin is not None or settings.lock.command),
            reader=self._presence("reader", settings.reader.device),
            claim=self._session.open_claim,
            stricter=self._session.is_stricter,
            challenge=open_code,
            retry_after=math.ceil(self._session.policy.lockout.stricter_for(None)) or None,
            synced=self._synced,
            playback_check=self._door.playback_check,
        )
        self._announcer.publisher.send(status)
