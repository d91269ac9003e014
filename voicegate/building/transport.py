"""Carries sealed messages through the broker. Nothing is retained or sent twice: the follower just asks again."""

import contextlib
import logging
import os
import queue
import socket
import threading
from typing import Any, Literal

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from voicegate.audio.units import Seconds
from voicegate.building import parts
from voicegate.protocol.mqtt import broker_address, new_client
from voicegate.system.settings import MqttSettings

_KEEPALIVE_SECONDS = 10
_LARGEST_PACKET = 120_000
"""In bytes. It is under the 128 kB of the strictest common brokers, as a broker need not announce its limit."""
_SMALLEST_PACKET = 8000
"""With less, a batch would have more parts than the 1,000 that mosquitto queues for a client."""
_PACKET_OVERHEAD = 256
"""Room for MQTT's header and the longest topic."""
_MOST_WAITING = 256
_MOST_WAITING_BYTES = 32 << 20

log = logging.getLogger(__name__)


class Transport:
    def __init__(self, settings: MqttSettings, topic: str, door_id: str | None = None) -> None:
        """With no `door_id`, it is the leader's."""
        self._topic, self._door_id, self._address = topic, door_id, broker_address(settings)
        self.problem: str | None = None
        self.is_connected = False
        self._connected = threading.Event()
        self._inbox: queue.Queue[tuple[str, bytes] | None] = queue.Queue(_MOST_WAITING)
        self._bytes_in = self._bytes_out = 0  # each has one writer
        self._joiner, self._largest_packet = parts.Joiner(_MOST_WAITING_BYTES), _LARGEST_PACKET
        self._client = client = new_client(settings, f"voicegate-{os.urandom(6).hex()}")
        client.reconnect_delay_set(1, 2)
        client.on_socket_open = _send_at_once
        client.on_connect, client.on_subscribe, client.on_message = (
            self._on_connect,
            self._on_subscribe,
            self._on_message,
        )
        client.on_connect_fail = lambda *_: self._complain("it cannot be reached, or TLS failed")
        client.on_disconnect = lambda _client, _data, _flags, reason, _more: self._complain(str(reason))
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.MaximumPacketSize = _LARGEST_PACKET
        client.connect_async(*self._address, _KEEPALIVE_SECONDS, properties=properties)
        client.loop_start()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._largest_packet = min(getattr(properties, "MaximumPacketSize", _LARGEST_PACKET), _LARGEST_PACKET)
        if reason.is_failure:
            self._complain(str(reason))
        elif self._largest_packet < _SMALLEST_PACKET:
            self._complain(f"it limits packets to {self._largest_packet} bytes, and {_SMALLEST_PACKET} are needed")
        else:
            self._client.subscribe(f"{self._topic}/{self._door_id}/down" if self._door_id else f"{self._topic}/+/up")

    def _on_subscribe(self, _client: Any, _data: Any, _number: int, reasons: Any, _properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._complain(f"it does not allow {self._topic}/#")
            return
        log.info("Connected to the broker at %s:%d.", *self._address)
        self.problem, self.is_connected = None, True
        self._connected.set()
        with contextlib.suppress(queue.Full):
            self._inbox.put_nowait(None)

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        with contextlib.suppress(queue.Full, UnicodeDecodeError):
            sender = message.topic.rpartition("/")[0].rpartition("/")[2]
            whole = self._joiner.take(sender, bytes(message.payload))
            if whole is not None and self._bytes_in - self._bytes_out < _MOST_WAITING_BYTES:
                self._inbox.put_nowait((sender, whole))
                self._bytes_in += len(whole)

    def _complain(self, cause: str) -> None:
        self.is_connected = False
        if self.problem is None:
            host, port = self._address
            self.problem = f"No connection to the broker at {host}:{port} ({cause}); check it and the password."
            log.warning("%s Retrying.", self.problem)

    def has_just_connected(self) -> bool:
        if fresh := self._connected.is_set():
            self._connected.clear()
        return fresh

    def receive(self, wait: Seconds) -> tuple[str, bytes] | None:
        """A door's id and a message. Neither has been checked."""
        try:
            letter = self._inbox.get(timeout=wait)
        except queue.Empty:
            return None
        self._bytes_out += len(letter[1]) if letter else 0
        return letter

    def send(self, sealed: bytes, door_id: str, direction: Literal["up", "down"]) -> None:
        """A message goes up to the leader, or down to a follower."""
        for part in parts.split(sealed, self._largest_packet - _PACKET_OVERHEAD):
            self._client.publish(f"{self._topic}/{door_id}/{direction}", part)

    def close(self) -> None:
        self.problem = "Closed."
        self._client.disconnect()
        self._client.loop_stop()


def _send_at_once(_client: Any, _data: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
