"""This module sends a running gate's events out: to its subscribers, the system journal and the store's log."""

import contextlib
import logging
import math
from collections.abc import Iterable

from voicegate.audio.units import Seconds
from voicegate.daemon.publisher import Curve, Publisher
from voicegate.errors import Fault
from voicegate.gate.door import StoredDoor
from voicegate.protocol.events import Alert, Challenge, Decision, Event
from voicegate.store import audit, keys
from voicegate.system.clock import steady_time
from voicegate.system.systemd import loggable, logs_to_journal

_REPEAT_ALERTS_AFTER: Seconds = 30
"""An alert is not repeated sooner than this. It was chosen so that a lasting fault does not flood the log."""
_NEVER_HELD_BACK = ("lockout", "bad_config", "door_out_of_touch", "threshold_raised", "playback")
"""Each of these alerts is about something new, even if it comes straight after another of its name."""
_MAY_NAME_A_MEMBER = ("lockout", "playback", "prompts_unsafe", "model_unusable")
"""The journal gets these alerts without their details."""

log = logging.getLogger(__name__)


class Announcer:
    """The announcer owns the publisher, and keeps the list of allowed subscribers in step with the store."""

    def __init__(self, door: StoredDoor) -> None:
        self._door = door
        self._alerted: dict[str, Seconds] = {}
        self._curve: Curve | None = None
        self.publisher = Publisher(door.settings.publish.endpoint, door.settings.gate.name, self._keys(), self.alert)

    def follow_keys(self) -> None:
        """Cuts off any subscriber whose key has been revoked."""
        self.publisher.allow(self._keys())

    def _keys(self) -> Curve | None:
        """Reads the keys from the store. Returns None for an endpoint without CURVE."""
        publish, database = self._door.settings.publish, self._door.members().database
        if not publish.uses_curve:
            return None
        try:
            with database.transaction("DEFERRED"):
                secret, allowed = database.setting(keys.GATE_SECRET), frozenset(keys.allowed_clients(database).values())
        except Fault as fault:
            if fault.name != "store_busy" or self._curve is None:
                raise
            return self._curve
        if not secret or not (allowed or self._curve):
            raise Fault(
                "no_keys", f"{publish.endpoint} needs CURVE and an allowed client; run `voicegate keys add NAME`."
            )
        self._curve = Curve(secret, allowed)
        return self._curve

    def announce(self, events: Iterable[Event]) -> None:
        """Publishes events. The keys are read again before a decision, so that no revoked subscriber gets it."""
        for event in events:
            if isinstance(event, Alert):
                self._send_unless_repeated(event)
                continue
            if isinstance(event, Decision):
                self.follow_keys()
            self.publisher.send(event)
            if isinstance(event, Decision):
                score = "" if event.score is None else f", score {event.score}"
                log.info("%s %s%s", event.decision, loggable(event.speaker) or f"({event.reason})", score)
            elif isinstance(event, Challenge):
                print("Please say:", *event.code, flush=True)

    def alert(self, fault: Fault) -> None:
        """Raises an alert for a fault. One that keeps happening is repeated twice a minute."""
        self._send_unless_repeated(Alert(alert=fault.name, detail=str(fault)))

    def _send_unless_repeated(self, alert: Alert) -> None:
        now = steady_time()
        if alert.alert in _NEVER_HELD_BACK or now >= self._alerted.get(alert.alert, -math.inf) + _REPEAT_ALERTS_AFTER:
            self._alerted[alert.alert] = now
            is_private = alert.alert in _MAY_NAME_A_MEMBER and logs_to_journal()
            log.warning("%s: %s", alert.alert, "see `voicegate log` and `doctor`." if is_private else alert.detail)
            self.send_alert(alert)

    def send_alert(self, alert: Alert) -> None:
        """Publishes an alert, and logs it unless it is the store that has failed."""
        self.publisher.send(alert)
        if not alert.alert.startswith("store_"):
            with contextlib.suppress(Fault):
                audit.record(self._door.members().database, "alert", None, alert.alert)
