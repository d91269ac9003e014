"""This is `voicegate mqtt`, which forwards a gate's decisions, alerts and availability to an MQTT broker."""

import contextlib
import json
import logging
import math
import socket
import struct
import threading
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from voicegate.client import Alert, Client, Decision, Event, Quiet, Status
from voicegate.consumers.mqtt.home_assistant import EventEntity, event_payload
from voicegate.errors import VoicegateError
from voicegate.protocol.mqtt import broker_address, new_client
from voicegate.system.clock import steady_time
from voicegate.system.settings import MqttSettings

_KEEPALIVE_SECONDS = 10
"""This was chosen so that a dead bridge soon shows as offline. A broker gives up after 1.5 times this long."""
_SEND_MARGIN_SECONDS = 0.2
"""An event is sent only with this much of its life left. It was chosen to allow for one round trip to the broker."""

log = logging.getLogger(__name__)


class BrokerConnection:
    """This is the connection to the broker. It reconnects by itself, and drops an event sooner than send it late.

    paho calls the callbacks on its own thread.
    """

    def __init__(self, settings: MqttSettings, entity: EventEntity) -> None:
        self._address, self._entity = broker_address(settings), entity
        self._available = self._has_warned = False
        self._answered = threading.Event()
        self._availability_lock = threading.Lock()
        self._client = new_client(settings, entity.unique_id)
        self._client.on_connect = self._on_connect
        self._client.on_connect_fail = lambda *_: self._warn_once("it cannot be reached, or TLS failed")
        self._client.on_disconnect = lambda _client, _data, _flags, reason, _more: self._warn_once(str(reason))
        self._client.on_unsubscribe = lambda *_: self._answered.set()
        self._client.will_set(entity.availability_topic, "offline", 1, retain=True)
        self._client.connect_async(*self._address, _KEEPALIVE_SECONDS)
        self._client.loop_start()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._warn_once(str(reason))
            return
        log.info("Connected to the broker; events go to %s", self._entity.event_topic)
        self._has_warned = False
        self._client.publish(self._entity.discovery_topic, json.dumps(self._entity.discovery()), retain=True)
        self._send_availability()

    def _warn_once(self, cause: str) -> None:
        if not self._has_warned:
            log.warning("No connection to %s:%d (%s); check the broker and [mqtt]. Retrying.", *self._address, cause)
        self._has_warned = True

    def set_available(self, available: bool) -> None:
        """Publishes whether the gate is online, now and after every reconnection."""
        if available != self._available:
            self._available = available
            self._send_availability()

    def _send_availability(self) -> None:
        # Both threads call this. Without the lock, an older state could be published after a newer one.
        with self._availability_lock:
            if self._client.is_connected():
                state = "online" if self._available else "offline"
                self._client.publish(self._entity.availability_topic, state, retain=True)

    def send_event(self, payload: dict[str, Any], deadline: float) -> bool:
        """Publishes an event, and returns whether the broker had it before `deadline`, a `steady_time`.

        QoS 0 keeps paho from sending it again, but TCP would still deliver it after an outage. So the broker must
        answer just before the event and just after it. Otherwise the connection is reset, which discards unsent data.
        """
        if not self._answers_by(deadline - _SEND_MARGIN_SECONDS):
            return False
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.MessageExpiryInterval = max(math.floor(deadline - steady_time()), 1)
        self._client.publish(self._entity.event_topic, json.dumps(payload), properties=properties)
        return self._answers_by(deadline)

    def _answers_by(self, deadline: float) -> bool:
        """Pings the broker, and returns whether it answered in time. If no answer comes, it resets the connection."""
        if not self._client.is_connected() or steady_time() >= deadline:
            return False
        self._answered.clear()
        # An unsubscribe from an unused topic serves as the ping, because the broker answers it and nothing changes.
        self._client.unsubscribe("voicegate-ping")
        if self._answered.wait(deadline - steady_time()):
            return steady_time() < deadline
        if isinstance(connection := self._client.socket(), socket.socket):
            with contextlib.suppress(OSError):
                # With a linger time of zero, closing the socket discards what it has not yet sent.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.shutdown(socket.SHUT_RDWR)
        return False

    def close(self) -> None:
        """Marks the gate as offline, waits up to a second for the broker to receive that, and disconnects."""
        self._has_warned = True  # A disconnection that was asked for needs no warning.
        self.set_available(False)
        self._answers_by(steady_time() + 1)
        self._client.disconnect()
        self._client.loop_stop()


def run_bridge(settings: MqttSettings, endpoint: str, key: Path | None) -> None:
    """Forwards the events of the gate at `endpoint` until it is interrupted. `key` is its CURVE key file, if any."""
    new_client(settings, "")  # This refuses bad settings at once, without waiting for a gate.
    with Client(endpoint, key=key, topics=["decision", "status", "alert"], on_drop=log.warning) as gate:
        log.info("Ready: waiting for the gate at %s", endpoint)
        # The topics hold the gate's name, so the bridge cannot connect before it has had an event.
        first = next(event for event in gate if not isinstance(event, Quiet))
        with closing(BrokerConnection(settings, EventEntity(first.gate, settings))) as broker:
            for event in chain([first], gate):
                if not isinstance(event, Quiet) and event.gate != first.gate:
                    raise VoicegateError(f"The gate is now named {event.gate!r}; restart the bridge.")
                _forward(event, broker)


def _forward(event: Event | Quiet, broker: BrokerConnection) -> None:
    if isinstance(event, Quiet):
        broker.set_available(False)
    elif isinstance(event, Status):
        broker.set_available(event.state != "stopped")
    elif isinstance(event, Decision | Alert):
        payload = event_payload(event)
        if not broker.send_event(payload, event.deadline):
            log.warning("Dropped %s %d: the broker did not answer in time.", payload["event_type"], event.seq)
