"""The connection to the broker. It reconnects by itself, and never lets an event out late."""

import contextlib
import json
import logging
import math
import socket
import struct
import threading
from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from voicegate.consumers.mqtt.home_assistant import Entity
from voicegate.protocol.mqtt import broker_address, new_client
from voicegate.system.clock import steady_time
from voicegate.system.settings import MqttSettings

_KEEPALIVE_SECONDS = 10

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: MqttSettings, entity: Entity) -> None:
        self._address, self._entity = broker_address(settings), entity
        self._available = self._complained = False
        self._answered = threading.Event()
        self._announcing = threading.Lock()
        self._client = new_client(settings, entity.unique_id)
        self._client.on_connect = self._on_connect
        self._client.on_connect_fail = lambda *_: self._complain("it cannot be reached, or TLS failed")
        self._client.on_disconnect = lambda _client, _data, _flags, reason, _more: self._complain(str(reason))
        self._client.on_unsubscribe = lambda *_: self._answered.set()
        self._client.will_set(entity.availability_topic, "offline", 1, retain=True)
        self._client.connect_async(*self._address, _KEEPALIVE_SECONDS)
        self._client.loop_start()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._complain(str(reason))
            return
        log.info("Connected to the broker; events go to %s", self._entity.event_topic)
        self._complained = False
        self._client.publish(self._entity.discovery_topic, json.dumps(self._entity.discovery()), retain=True)
        self._send_availability()

    def _complain(self, cause: str) -> None:
        if not self._complained:
            log.warning("No connection to %s:%d (%s); check the broker and [mqtt]. Retrying.", *self._address, cause)
        self._complained = True

    def set_available(self, available: bool) -> None:
        if available != self._available:
            self._available = available
            self._send_availability()

    def _send_availability(self) -> None:
        with self._announcing:  # both threads call this, and the last word must be the newest
            if self._client.is_connected():
                state = "online" if self._available else "offline"
                self._client.publish(self._entity.availability_topic, state, retain=True)

    def send_event(self, payload: dict[str, Any], deadline: float) -> bool:
        """QoS 0 keeps paho from resending, but TCP would still deliver after an outage. So the broker must answer
        just before the event and just after it, or the connection is reset with whatever it still holds.
        """
        if not self._answers_by(deadline - 0.2):
            return False
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.MessageExpiryInterval = max(math.floor(deadline - steady_time()), 1)
        self._client.publish(self._entity.event_topic, json.dumps(payload), properties=properties)
        return self._answers_by(deadline)

    def _answers_by(self, deadline: float) -> bool:
        if not self._client.is_connected() or steady_time() >= deadline:
            return False
        self._answered.clear()
        self._client.unsubscribe("voicegate-ping")  # the one request that is answered and changes nothing
        if self._answered.wait(deadline - steady_time()):
            return steady_time() < deadline
        if isinstance(connection := self._client.socket(), socket.socket):
            with contextlib.suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.shutdown(socket.SHUT_RDWR)
        return False

    def close(self) -> None:
        self._complained = True
        self.set_available(False)
        self._answers_by(steady_time() + 1)
        self._client.disconnect()
        self._client.loop_stop()
