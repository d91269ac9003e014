"""This module carries sealed messages through the broker, in parts that fit its limit on packets.

Nothing is retained or sent twice, since a follower that gets no reply just reports again. A part is not authenticated.
One that is forged only spoils its message, which then fails to open.
"""

import contextlib
import logging
import os
import queue
import socket
import struct
import threading
from typing import Any, Literal

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from voicegate.audio.units import Seconds
from voicegate.protocol.mqtt import broker_address, cause_of_disconnection, new_client
from voicegate.system.settings import MqttSettings

_KEEPALIVE_SECONDS = 10
"""This was chosen to be short, so that a dead connection is noticed and reported soon."""
_LARGEST_PACKET = 120_000
"""This many bytes are under the 128 kB of the strictest common brokers, which need not announce their limit."""
_SMALLEST_PACKET = 8000
"""With less, a batch would have more parts than the 1,000 that mosquitto queues for a client."""
_PACKET_OVERHEAD = 256
"""This leaves room for MQTT's header and the longest topic."""
# These limits were chosen to bound the memory that a flood of messages can take.
_MOST_WAITING = 256
_MOST_WAITING_BYTES = 32 << 20
_PART_HEADER = struct.Struct(">8sII")
"""Each part starts with the message's random id, the number of the part, and how many parts there are."""
_MOST_SENDERS = 256
_MOST_PARTS = 10_000
"""No message has more parts than this."""

log = logging.getLogger(__name__)


def split(message: bytes, largest: int) -> list[bytes]:
    """Cuts a message into parts of at most `largest` bytes each."""
    message_id, size = os.urandom(8), largest - _PART_HEADER.size
    starts = range(0, max(len(message), 1), size)
    return [
        _PART_HEADER.pack(message_id, number, len(starts)) + message[at : at + size] for number, at in enumerate(starts)
    ]


class Reassembler:
    """A reassembler joins parts into messages. It relies on MQTT to keep each sender's parts in order.

    It holds at most one unfinished message for each sender, and `most_bytes` in all.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._unfinished: dict[str, tuple[bytes, int, bytearray]] = {}
        """By sender, oldest first: the message's id, the number of its next part, and its bytes so far."""

    def take(self, sender: str, part: bytes) -> bytes | None:
        """Returns the message that this part completes, if any. A message that misses a part is dropped."""
        if len(part) < _PART_HEADER.size:
            return None
        message_id, number, count = _PART_HEADER.unpack_from(part)
        if not number < count <= _MOST_PARTS:
            return part  # It has no header. 0.2.0 sent each message whole, and its sender is to be named.
        expected_id, expected_number, message = self._unfinished.pop(sender, (b"", 0, bytearray()))
        if number == 0:
            message = bytearray()
        elif (message_id, number) != (expected_id, expected_number):
            return None
        message += part[_PART_HEADER.size :]
        if number + 1 == count:
            return bytes(message)
        self._unfinished[sender] = message_id, number + 1, message
        while len(self._unfinished) > _MOST_SENDERS or self._held_bytes() > self._most_bytes:
            del self._unfinished[next(iter(self._unfinished))]
        return None

    def _held_bytes(self) -> int:
        return sum(len(message) for _, _, message in self._unfinished.values())


class Transport:
    """A transport is one side's connection to the broker. It connects, and reconnects, on a thread of its own."""

    def __init__(self, settings: MqttSettings, topic: str, door_id: str | None = None) -> None:
        """Starts to connect, as the follower with the id `door_id`, or as the leader if that is None."""
        self._topic, self._door_id, self._address = topic, door_id, broker_address(settings)
        self.problem: str | None = None
        self.is_connected = False
        self._connected = threading.Event()
        self._inbox: queue.Queue[tuple[str, bytes] | None] = queue.Queue(_MOST_WAITING)
        # Two counters need no lock, because each is written by one thread only.
        self._bytes_in = self._bytes_out = 0
        self._reassembler, self._largest_packet = Reassembler(_MOST_WAITING_BYTES), _LARGEST_PACKET
        self._client = client = new_client(settings, f"voicegate-{os.urandom(6).hex()}")
        client.reconnect_delay_set(1, 2)
        client.on_socket_open = _send_at_once
        client.on_connect, client.on_subscribe, client.on_message = (
            self._on_connect,
            self._on_subscribe,
            self._on_message,
        )
        client.on_connect_fail = lambda *_: self._note_problem("it cannot be reached, or TLS failed")
        client.on_disconnect = lambda _client, _data, flags, reason, _more: self._note_problem(
            cause_of_disconnection(flags, reason)
        )
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.MaximumPacketSize = _LARGEST_PACKET
        client.connect_async(*self._address, _KEEPALIVE_SECONDS, properties=properties)
        client.loop_start()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._largest_packet = min(getattr(properties, "MaximumPacketSize", _LARGEST_PACKET), _LARGEST_PACKET)
        if reason.is_failure:
            self._note_problem(str(reason))
        elif self._largest_packet < _SMALLEST_PACKET:
            self._note_problem(f"it limits packets to {self._largest_packet} bytes, and {_SMALLEST_PACKET} are needed")
        else:
            self._client.subscribe(f"{self._topic}/{self._door_id}/down" if self._door_id else f"{self._topic}/+/up")

    def _on_subscribe(self, _client: Any, _data: Any, _number: int, reasons: Any, _properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._note_problem(f"it does not allow {self._topic}/#")
            return
        log.info("Connected to the broker at %s:%d.", *self._address)
        self.problem, self.is_connected = None, True
        self._connected.set()
        with contextlib.suppress(queue.Full):
            # This wakes a waiting `receive`, so that the first report goes out at once.
            self._inbox.put_nowait(None)

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        with contextlib.suppress(queue.Full, UnicodeDecodeError):
            sender = message.topic.rpartition("/")[0].rpartition("/")[2]
            whole = self._reassembler.take(sender, bytes(message.payload))
            if whole is not None and self._bytes_in - self._bytes_out < _MOST_WAITING_BYTES:
                self._inbox.put_nowait((sender, whole))
                self._bytes_in += len(whole)

    def _note_problem(self, cause: str) -> None:
        self.is_connected = False
        if self.problem is None:
            host, port = self._address
            self.problem = f"No connection to the broker at {host}:{port} ({cause}); check it and the password."
            log.warning("%s Retrying.", self.problem)

    def has_just_connected(self) -> bool:
        """Returns True once after each new connection."""
        if fresh := self._connected.is_set():
            self._connected.clear()
        return fresh

    def receive(self, wait: Seconds) -> tuple[str, bytes] | None:
        """Returns a door's id and a message, or None after `wait`. Neither has been authenticated yet."""
        try:
            received = self._inbox.get(timeout=wait)
        except queue.Empty:
            return None
        self._bytes_out += len(received[1]) if received else 0
        return received

    def send(self, sealed: bytes, door_id: str, direction: Literal["up", "down"]) -> None:
        """Sends a message up to the leader, or down to a follower."""
        for part in split(sealed, self._largest_packet - _PACKET_OVERHEAD):
            self._client.publish(f"{self._topic}/{door_id}/{direction}", part)

    def close(self) -> None:
        # With a problem set, the disconnection is not logged as a fault.
        self.problem = "Closed."
        self._client.disconnect()
        self._client.loop_stop()


def _send_at_once(_client: Any, _data: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
