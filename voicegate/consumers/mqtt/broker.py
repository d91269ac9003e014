"""The connection to the broker. It reconnects by itself, and never lets an event out late."""

import contextlib
import json
import logging
import math
import socket
import struct
import threading
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from voicegate.config.file import read_text
from voicegate.config.settings import Mqtt
from voicegate.consumers.mqtt.home_assistant import Entity
from voicegate.errors import VoicegateError
from voicegate.system.clock import steady_time
from voicegate.wire.endpoints import is_loopback

_KEEPALIVE_SECONDS = 10

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: Mqtt) -> None:
        """Checks the settings. Nothing is sent until `connect`."""
        local = settings.host == "localhost" or is_loopback(f"{settings.host}:0")
        tls = bool(settings.ca_file or settings.cert_file or not local) if settings.tls is None else settings.tls
        self._address = settings.host, settings.port or (8883 if tls else 1883)
        self._entity: Entity | None = None
        self._available = self._complained = False
        self._answered = threading.Event()
        self._client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        self._client.reconnect_delay_set(1, 5)
        self._client.on_connect = self._on_connect
        self._client.on_connect_fail = lambda *_: self._complain("it cannot be reached, or TLS failed")
        self._client.on_disconnect = lambda _client, _data, _flags, reason, _more: self._complain(str(reason))
        self._client.on_unsubscribe = lambda *_: self._answered.set()
        if settings.username:
            password = read_text(settings.password_file).partition("\n")[0] if settings.password_file else None
            self._client.username_pw_set(settings.username, password)
        if tls:
            files = [str(path) if path else None for path in (settings.ca_file, settings.cert_file, settings.key_file)]
            try:
                self._client.tls_set(files[0], files[1], files[2])
            except (OSError, ValueError) as error:
                raise VoicegateError(f"Cannot set up TLS ({error}); check [mqtt] ca_file and cert_file.") from error

    def connect(self, entity: Entity) -> None:
        self._entity = entity
        self._client.will_set(entity.availability_topic, "offline", 1, retain=True)
        self._client.connect_async(*self._address, _KEEPALIVE_SECONDS)
        self._client.loop_start()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._complain(str(reason))
            return
        assert self._entity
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
        if self._entity:
            self._client.publish(
                self._entity.availability_topic, "online" if self._available else "offline", retain=True
            )

    def send_event(self, payload: dict[str, Any], deadline: float) -> bool:
        """QoS 0 keeps paho from resending, but TCP would still deliver after an outage. So the broker must answer
        just before the event and just after it, or the connection is reset with whatever it still holds.
        """
        if not (self._entity and self._answers_by(deadline - 0.2)):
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
