"""This module publishes events over ZeroMQ, and decides who may receive them."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

import zmq
from zmq.utils import z85

from voicegate.errors import Fault
from voicegate.protocol.events import Event, Stamper
from voicegate.protocol.sockets import bind, is_readable
from voicegate.system.clock import steady_time

# These limits were chosen to be far above what a healthy subscriber needs, while they bound the memory and the time
# that a faulty one can take.
_QUEUED_PER_SUBSCRIBER = 500
_FLOOD_MESSAGES = 500
"""More messages than this in one call of `serve` raise an alert. Twenty times as many disconnect everyone."""
_MOST_SUBSCRIPTION_BYTES = 100_000
_WATCHED_TOPICS = (b"level", b"lock", b"reader")
"""Levels are sent only on demand. The others have no events: a lock and a reader subscribe to show that they run."""


@dataclass(frozen=True)
class Curve:
    """These are the keys of an encrypted endpoint: the gate's secret key, and its subscribers' public keys."""

    secret_key: str
    allowed: frozenset[str]


class Publisher:
    """The publisher owns the event socket and its authenticator.

    The authenticator has no thread of its own that could die. It runs in `serve`, and handshakes wait until that is
    called. It opens before the socket and closes after it, because ZeroMQ admits anyone when there is none.
    """

    def __init__(self, endpoint: str, gate: str, curve: Curve | None, report: Callable[[Fault], None]) -> None:
        self._endpoint, self._curve, self._report = endpoint, curve, report
        self._stamper = Stamper(gate)
        self._open()

    def _open(self) -> None:
        self.wanted: set[str] = set()
        """Those of the `_WATCHED_TOPICS` that someone subscribes to by name."""
        self._subscription_bytes = 0
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self.authenticator = self._context.socket(zmq.REP)
        self.authenticator.bind("inproc://zeromq.zap.01")
        self._socket = self._context.socket(zmq.XPUB)
        self._socket.sndhwm = _QUEUED_PER_SUBSCRIBER
        self._socket.maxmsgsize = 1024
        self._socket.tcp_keepalive = 1
        self._socket.xpub_nodrop = 1
        if self._curve:
            self._socket.curve_secretkey = self._curve.secret_key.encode()
            self._socket.curve_server = True
        try:
            bind(self._socket, self._endpoint, 0o660)
        except BaseException:
            self.close(0)
            raise

    def allow(self, curve: Curve | None) -> None:
        """Takes up new keys, and disconnects any subscriber that is no longer allowed."""
        before, self._curve = self._curve, curve
        if before and curve and (before.allowed - curve.allowed or before.secret_key != curve.secret_key):
            # ZeroMQ cannot close a single connection. The subscribers that are still allowed reconnect at once.
            self._drop_everyone()

    def _drop_everyone(self) -> None:
        self.close(0)
        self._open()

    def send(self, event: Event) -> None:
        """Stamps an event and publishes it. It never waits for a slow subscriber."""
        if self.authenticator.closed:
            self.close(0)
            raise Fault("authenticator_stopped", "The authenticator has stopped; restart the gate.")
        event = self._stamper.stamp(event)
        frames = [event.topic.encode(), json.dumps(event.payload, ensure_ascii=False, allow_nan=False).encode()]
        try:
            self._socket.send_multipart(frames, zmq.NOBLOCK)
        except zmq.Again:
            # A subscriber's queue is full. Sending in lossy mode makes ZeroMQ skip it until it reads again.
            self._socket.xpub_nodrop = 0
            self._socket.send_multipart(frames)
            self._socket.xpub_nodrop = 1
            self._report(Fault("subscriber_stalled", "A subscriber has stalled and is missing events; restart it."))

    def await_subscribers(self) -> None:
        """Gives waiting subscribers time to connect. They retry every 0.1 to 0.2 s, and would miss the first events."""
        until = steady_time() + 0.4
        while steady_time() < until:
            self.authenticator.poll(50)
            self.serve()

    def serve(self) -> None:
        """Admits or refuses new subscribers, and reads their subscriptions. Never waits."""
        for _ in range(_FLOOD_MESSAGES if self._curve else 0):
            if not is_readable(self.authenticator):
                break
            self._authenticate(self.authenticator.recv_multipart())
        received = 0
        while received < 20 * _FLOOD_MESSAGES and is_readable(self._socket):
            message = self._socket.recv()
            received += 1
            self._subscription_bytes += {b"\0": -len(message), b"\1": len(message)}.get(message[:1], 0)
            if message[1:] in _WATCHED_TOPICS:
                (self.wanted.add if message[0] == 1 else self.wanted.discard)(message[1:].decode())
        overgrown = self._subscription_bytes > _MOST_SUBSCRIPTION_BYTES or received == 20 * _FLOOD_MESSAGES
        if overgrown:
            self._drop_everyone()
        if overgrown or received > _FLOOD_MESSAGES:
            self._report(Fault("subscriber_flood", "A subscriber is flooding the gate with messages; stop it."))

    def _authenticate(self, request: list[bytes]) -> None:
        """Answers one request of ZAP, the ZeroMQ authentication protocol."""
        version, number, _domain, address, _identity, mechanism, *credentials = request
        known = self._curve and mechanism == b"CURVE" and z85.encode(credentials[0]).decode() in self._curve.allowed
        self.authenticator.send_multipart([version, number, b"200" if known else b"400", b"", b"", b""])
        if not known:
            peer = address.decode(errors="replace")
            self._report(Fault("key_refused", f"Refused a subscriber at {peer} whose key is not on the list."))

    def close(self, linger_ms: int = 500) -> None:
        """Closes the sockets, and gives the last events `linger_ms` to get out.

        With CURVE the authenticator stays open for that time without answering, so that nobody can connect unchecked.
        """
        if self._context.closed:
            return
        self._socket.close(linger_ms)
        if self._curve:
            time.sleep(0.05 + linger_ms / 1000)
        self._context.destroy(0)
