"""Sends a running gate's events out: to subscribers and the journal."""

import contextlib
import logging
import math
from collections.abc import Iterable

from voicegate.audio.units import Seconds
from voicegate.bus.publisher import Publisher
from voicegate.daemon.keyring import Keyring
from voicegate.errors import Fault
from voicegate.library.gate import Gate
from voicegate.library.translation import as_alert
from voicegate.store import audit
from voicegate.system.clock import steady_time
from voicegate.wire.events import Alert, Challenge, Decision, Event

_REPEAT_ALERTS_AFTER: Seconds = 30
_ALWAYS_TOLD = ("lockout", "bad_config", "door_out_of_touch")

log = logging.getLogger(__name__)


class Announcer:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._keyring = Keyring(gate)
        self._alerted: dict[str, Seconds] = {}
        self.open_code: Challenge | None = None
        settings = gate.settings
        self.publisher = Publisher(settings.publish.endpoint, settings.gate.name, self._keyring.current(), self.alert)

    def follow_keys(self) -> None:
        self.publisher.allow(self._keyring.current())

    def announce(self, events: Iterable[Event]) -> None:
        for event in events:
            match event:
                case Alert():
                    self._alert(event)
                case Decision():
                    self._decision(event)
                case Challenge():
                    self.open_code = event
                    self.publisher.send(event)
                    print("Please say:", *event.code, flush=True)
                case _:
                    self.publisher.send(event)

    def _decision(self, decision: Decision) -> None:
        self.follow_keys()
        self.publisher.send(decision)
        log.info("%s %s, score %s", decision.decision, decision.speaker or f"({decision.reason})", decision.score)
        if decision.reason != "locked_out":  # that refuses a new request and leaves an open one be
            self.open_code = None

    def alert(self, fault: Fault) -> None:
        self._alert(as_alert(fault))

    def _alert(self, alert: Alert) -> None:
        """A fault that keeps happening is told twice a minute."""
        now = steady_time()
        if alert.alert in _ALWAYS_TOLD or now >= self._alerted.get(alert.alert, -math.inf) + _REPEAT_ALERTS_AFTER:
            self._alerted[alert.alert] = now
            log.warning("%s: %s", alert.alert, alert.detail)
            self.record_alert(alert)

    def record_alert(self, alert: Alert) -> None:
        self.publisher.send(alert)
        if not alert.alert.startswith("store_"):
            with contextlib.suppress(Fault):
                audit.record(self._gate.store.database, "alert", None, alert.alert)
