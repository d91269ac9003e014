"""This module holds the bridge's connection to the broker."""

import contextlib
import json
import logging
import math
import socket
import struct
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from voicegate.consumers.mqtt.home_assistant import Device
from voicegate.protocol.mqtt import broker_address, cause_of_disconnection, new_client
from voicegate.system.clock import steady_time
from voicegate.system.settings import MqttSettings

_KEEPALIVE_SECONDS = 10
"""This was chosen so that a dead bridge soon shows as offline. A broker gives up after 1.5 times this long."""
_SEND_MARGIN_SECONDS = 0.2
"""An event is sent only with this much of its life left. It was chosen to allow for one round trip to the broker."""
_OLDEST_COMMAND_SECONDS = 3.0
"""A command that has waited longer than this for the bridge is dropped, since whoever gave it has moved on."""
_MOST_WAITING = 1000
"""This bounds the memory that a flood of messages takes. It is twice the switches of the largest door."""

log = logging.getLogger(__name__)


class BrokerConnection:
    """This is the connection to the broker. It reconnects by itself, and drops an event sooner than send it late.

    paho calls the callbacks on its own thread.
    """

    def __init__(self, settings: MqttSettings, device: Device) -> None:
        self._address, self._device = broker_address(settings), device
        self._available = self._has_warned = False
        self._answered = threading.Event()
        self._availability_lock = threading.Lock()
        self._client = new_client(settings, device.unique_id)
        self._waiting: deque[tuple[float, str, str]] = deque(maxlen=_MOST_WAITING)
        self._client.on_message = self._on_message
        self._client.on_connect = self._on_connect
        self._client.on_connect_fail = lambda *_: self._warn_once("it cannot be reached, or TLS failed")
        self._client.on_disconnect = lambda _client, _data, flags, reason, _more: self._warn_once(
            cause_of_disconnection(flags, reason)
        )
        self._client.on_unsubscribe = lambda *_: self._answered.set()
        self._client.will_set(device.availability_topic, "offline", 1, retain=True)
        self._client.connect_async(*self._address, _KEEPALIVE_SECONDS)
        self._client.loop_start()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._warn_once(str(reason))
            return
        log.info("Connected to the broker; events go to %s", self._device.event_topic)
        self._has_warned = False
        device = self._device
        for topic, entity in device.discovery().items():
            self.publish(topic, json.dumps(entity), retain=True)
        # With this option a command keeps its retain flag even as it is first passed on, and so can be told.
        options = SubscribeOptions(retainAsPublished=True, noLocal=True)
        commands = device.request_topic, device.badge_topic, device.switch_topic("+/set")
        topics = (*commands, device.birth_topic, device.switch_discoveries)
        self._client.subscribe([(topic, options) for topic in topics])
        self._send_availability()
        # The broker holds no state of the sensors, so they are sent again as if Home Assistant had just started.
        self._waiting.append((math.inf, device.birth_topic, "online"))

    def _on_message(self, _client: Any, _data: Any, message: Any) -> None:
        if message.retain and message.topic.startswith(f"{self._device.base}/"):
            if message.payload:
                log.warning("Ignored a retained command at %r; publish it without retain.", message.topic)
            return
        deadline = steady_time() + _OLDEST_COMMAND_SECONDS if message.topic.startswith(self._device.base) else math.inf
        self._waiting.append((deadline, message.topic, message.payload[:64].decode(errors="replace").strip()))

    def received(self) -> Iterator[tuple[str, str]]:
        """Yields the topic and the start of the payload of a few waiting messages, so that a flood delays no event."""
        for _ in range(min(len(self._waiting), 5)):
            deadline, topic, payload = self._waiting.popleft()
            if steady_time() < deadline:
                yield topic, payload

    def publish(self, topic: str, payload: str, retain: bool = False) -> None:
        """Sends a state or a discovery message if the broker is there. After a reconnection all are sent again."""
        self._client.publish(topic, payload, retain=retain)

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
                self._client.publish(self._device.availability_topic, state, retain=True)

    def send_event(self, payload: dict[str, Any], deadline: float) -> bool:
        """Publishes an event, and returns whether the broker had it before `deadline`, a `steady_time`.

        QoS 0 keeps paho from sending it again, but TCP would still deliver it after an outage. So the broker must
        answer just before the event and just after it. Otherwise the connection is reset, which discards unsent data.
        """
        if not self._answers_by(deadline - _SEND_MARGIN_SECONDS):
            return False
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.MessageExpiryInterval = max(math.floor(deadline - steady_time()), 1)
        self._client.publish(self._device.event_topic, json.dumps(payload), properties=properties)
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
