"""Receives a gate's events. Needs only pyzmq.

with Client() as gate:
    for decision in gate.decisions():
        if decision.should_unlock():
            open_the_door(decision.speaker)
"""

import contextlib
import json
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import zmq

from voicegate.errors import VoicegateError
from voicegate.protocol.events import QUIET_SECONDS, Alert, Challenge, Decision, Event, Level, Speech, Status, decode
from voicegate.protocol.requests import attempt_request
from voicegate.system.clock import steady_time
from voicegate.system.endpoints import control_endpoint, default_endpoint

__all__ = [
    "QUIET_SECONDS",
    "TOPICS",
    "Alert",
    "Challenge",
    "Client",
    "Decision",
    "Event",
    "Level",
    "Quiet",
    "Speech",
    "Status",
    "request_attempt",
]

TOPICS = ("decision", "status", "speech", "challenge", "alert")
_POLL_SECONDS = 0.25
_REDIAL_SECONDS = 5.0
_CLOCK_SKEW_SECONDS = 2.0
_LARGEST_MESSAGE = 65_536

log = logging.getLogger(__name__)


def shared_context() -> "zmq.Context[zmq.Socket[bytes]]":
    return zmq.Context.instance()


@dataclass(frozen=True)
class Quiet:
    """Nothing has come for QUIET_SECONDS: the gate is down or out of reach. Given once for each outage."""


class _Ages:
    """Tells how old an event is, though clocks step and this process is paused while messages queue."""

    def __init__(self) -> None:
        self._wall_lead = time.time() - steady_time()
        self._last_tick = self._attentive_since = steady_time()
        self._least_delays: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def tick(self) -> None:
        now = steady_time()
        lead = time.time() - now
        if now - self._last_tick > 4 * _POLL_SECONDS or lead > self._wall_lead - 0.1:
            self._attentive_since = now
        # A step back counts only once everything that was queued before it has been read.
        if lead > self._wall_lead or now - self._attentive_since > 1.0:
            self._wall_lead = lead
        self._last_tick = now

    def of(self, event: dict[str, Any]) -> float:
        now = steady_time()
        age = now + self._wall_lead - float(event["time"])
        if not age > -_CLOCK_SKEW_SECONDS:
            return math.inf
        if "uptime" in event:
            delay = now - float(event["uptime"])
            least, seen = self._least_delays.pop(event["boot"], (delay, now))
            least = min(delay, least + 2e-4 * (now - seen))  # two machines' clocks drift apart
            _remember(self._least_delays, event["boot"], (least, now))
            age = max(age, delay - least)
        return max(age, 0.0)


def _remember(recent: OrderedDict[str, Any], boot: str, value: object) -> None:
    recent[boot] = value
    if len(recent) > 64:
        recent.popitem(last=False)


def _read_keys(path: Path) -> dict[zmq.SocketOption, bytes]:
    fields = {zmq.CURVE_SERVERKEY: "gate_public", zmq.CURVE_PUBLICKEY: "public", zmq.CURVE_SECRETKEY: "secret"}
    try:
        saved = json.loads(path.read_bytes())
        keys = {option: saved[name].encode() for option, name in fields.items()}
        with shared_context().socket(zmq.SUB) as trial:
            for option, key in keys.items():
                trial.set(option, key)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, zmq.ZMQError) as error:
        raise VoicegateError(f"Cannot read a key from {path}; make one with `voicegate keys add`.") from error
    return keys


class Client:
    """One gate's events, less those that are expired, repeated or malformed. Use it from one thread."""

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        key: str | Path | None = None,
        topics: Iterable[str] = TOPICS,
        on_drop: Callable[[str], None] = log.info,
    ) -> None:
        """`key` is a file from `voicegate keys add`. `on_drop` is told why a decision was dropped."""
        self.endpoint = endpoint or default_endpoint()
        self.quiet = False
        self._on_drop = on_drop
        self._topics = {topic.encode() for topic in topics}
        self._ages = _Ages()
        self._last_seq: OrderedDict[str, int] = OrderedDict()
        self._last_heard = steady_time()
        self._key_file = Path(key) if key else None
        self._keys = _read_keys(self._key_file) if self._key_file else {}
        self._dial()

    def _dial(self) -> None:
        self._redial_at = steady_time() + _REDIAL_SECONDS
        self._socket = shared_context().socket(zmq.SUB)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.MAXMSGSIZE, _LARGEST_MESSAGE)
        self._socket.set(zmq.IPV6, "[" in self.endpoint)
        # Or a gate that lost power would never be dialled again.
        for option in (zmq.TCP_KEEPALIVE, zmq.TCP_KEEPALIVE_IDLE, zmq.TCP_KEEPALIVE_INTVL):
            self._socket.set(option, 1 if option == zmq.TCP_KEEPALIVE else 3)
        try:
            for option, key in self._keys.items():
                self._socket.set(option, key)
            for topic in self._topics | {b"status"}:
                self._socket.subscribe(topic)
            self._socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise VoicegateError(f"Cannot use {self.endpoint}: {error}; give ipc://PATH or tcp://HOST:PORT.") from error

    def _redial(self) -> None:
        """ZeroMQ dials again after a lost connection, but never after a refused key or an oversized message."""
        if self._key_file:
            with contextlib.suppress(VoicegateError):  # it may be in the middle of being replaced
                self._keys = _read_keys(self._key_file)
        self._socket.close()
        self._dial()

    def receive(self, timeout: float | None = None) -> Event | Quiet | None:
        """The next event, or None once `timeout` seconds have passed."""
        give_up = math.inf if timeout is None else steady_time() + timeout
        while True:
            ready = self._socket.poll(round(1000 * max(min(give_up - steady_time(), _POLL_SECONDS), 0)))
            self._ages.tick()
            if ready:
                self._redial_at = steady_time() + _REDIAL_SECONDS
                if event := self._admit(self._socket.recv_multipart()):
                    return event
            elif steady_time() > self._redial_at:
                self._redial()
            if not self.quiet and steady_time() - self._last_heard > QUIET_SECONDS:
                self.quiet = True
                return Quiet()
            if steady_time() >= give_up:
                return None

    def __iter__(self) -> Iterator[Event | Quiet]:
        while True:
            if event := self.receive():
                yield event

    def decisions(self) -> Iterator[Decision]:
        return (event for event in self if isinstance(event, Decision))

    def _admit(self, frames: list[bytes]) -> Event | None:
        try:
            event = self._parse(*frames)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            self._on_drop("Ignored a message that is not a version 1 voicegate event.")
            return None
        if event.seq <= self._last_seq.get(event.boot, -1):
            flaw = "it was seen before"
        elif event.deadline <= steady_time():
            flaw = "it has expired, or the gate's clock differs from this one"
        else:
            flaw = ""
        _remember(self._last_seq, event.boot, max(event.seq, self._last_seq.pop(event.boot, -1)))
        if flaw:
            if isinstance(event, Decision):
                self._on_drop(f"Ignored decision {event.seq} ({event.decision}): {flaw}.")
            return None
        self._last_heard, self.quiet = steady_time(), False
        return event if frames[0] in self._topics else None

    def _parse(self, topic: bytes, body: bytes) -> Event:
        payload = json.loads(body)
        return decode(topic.decode(), payload, self._ages.of(payload))

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def request_attempt(endpoint: str | None = None, claim: str | None = None, timeout: float = 3.0) -> dict[str, Any]:
    """Asks the gate on this machine that publishes at `endpoint` to start an attempt, and returns its reply."""
    address = control_endpoint(endpoint or default_endpoint())
    with shared_context().socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(address)
        socket.send_json(attempt_request(claim))
        if not socket.poll(round(1000 * timeout)):
            raise VoicegateError(f"No gate answers at {address}; start it, or join its group.")
        reply: dict[str, Any] = json.loads(socket.recv())
        return reply
