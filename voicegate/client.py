"""This module lets another program receive a gate's events and ask it for an attempt. It needs only pyzmq.

For example:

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
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import zmq

from voicegate.errors import VoicegateError
from voicegate.protocol.events import QUIET_SECONDS, Alert, Challenge, Decision, Event, Level, Speech, Status, decode
from voicegate.protocol.requests import AttemptRequest, ControlRequest, as_message
from voicegate.system.clock import steady_time
from voicegate.system.endpoints import control_endpoint, default_endpoint

__all__ = [
    "QUIET_SECONDS",
    "TOPICS",
    "Alert",
    "AsyncClient",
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
"""A client receives these topics by default. `level` is left out, because the gate sends it only on demand."""

# The limits below were chosen, not measured.
_POLL_SECONDS = 0.25
"""A waiting client reads the clocks this often, so that it can tell a pause of its own from a quiet gate."""
_PAUSE_SECONDS = 4 * _POLL_SECONDS
"""A longer gap between two readings of the clocks means that messages may have queued meanwhile."""
_LEAST_STEP_SECONDS = 0.1
"""A smaller change between the wall clock and the steady clock is not treated as a step."""
_SETTLE_SECONDS = 1.0
"""A client that has kept reading for this long is taken to have emptied its queue."""
_CLOCK_DRIFT = 2e-4
"""Two machines' clocks may drift apart by this share, which allows 100 parts per million for each crystal."""
_RECONNECT_SECONDS = 5.0
"""The client makes a new connection after this much silence, in which a gate would have sent five statuses."""
_CLOCK_SKEW_SECONDS = 2.0
"""An event that is dated this far in the future is dropped, because the two clocks then disagree."""
_LARGEST_MESSAGE = 65_536
"""This many bytes is far more than any event needs, and bounds what a faulty sender can make the client hold."""
_MOST_BOOTS = 64
"""The client remembers this many starts of a gate, so that its memory stays bounded."""

log = logging.getLogger(__name__)


def shared_context() -> "zmq.Context[zmq.Socket[bytes]]":
    """Returns the one ZeroMQ context that the whole process shares."""
    return zmq.Context.instance()


@dataclass(frozen=True)
class Quiet:
    """A client yields this once for each outage, when no event has come for `QUIET_SECONDS`."""


class _AgeEstimator:
    """This estimates an event's age, even if the wall clock steps or this process is paused while messages queue.

    It takes the greater of two estimates. One compares the event's `time` with this machine's wall clock. The other
    compares the event's delay, by its `uptime`, with the least delay seen since that gate started.
    """

    def __init__(self) -> None:
        self._wall_offset = time.time() - steady_time()
        self._last_tick = self._behind_since = steady_time()
        self._least_delays: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def tick(self) -> None:
        """Updates the offset of the wall clock from the steady clock. Call it after every poll of the socket."""
        now = steady_time()
        offset = time.time() - now
        # `_behind_since` stays put only while the wall clock has stepped back and this process keeps reading.
        if now - self._last_tick > _PAUSE_SECONDS or offset > self._wall_offset - _LEAST_STEP_SECONDS:
            self._behind_since = now
        # A step back would make queued events look fresh, so it is taken up only once they have all been read.
        if offset > self._wall_offset or now - self._behind_since > _SETTLE_SECONDS:
            self._wall_offset = offset
        self._last_tick = now

    def age_of(self, event: dict[str, Any]) -> float:
        """Returns an event's age in seconds, or infinity if it is dated in the future."""
        now = steady_time()
        age = now + self._wall_offset - float(event["time"])
        if not age > -_CLOCK_SKEW_SECONDS:
            return math.inf
        if "uptime" in event:
            delay = now - float(event["uptime"])
            least, seen = self._least_delays.pop(event["boot"], (delay, now))
            least = min(delay, least + _CLOCK_DRIFT * (now - seen))
            _remember(self._least_delays, event["boot"], (least, now))
            age = max(age, delay - least)
        return max(age, 0.0)


def _remember(recent: OrderedDict[str, Any], boot: str, value: object) -> None:
    recent[boot] = value
    if len(recent) > _MOST_BOOTS:
        recent.popitem(last=False)


def _read_keys(path: Path) -> dict[zmq.SocketOption, bytes]:
    """Reads a key file as socket options. They are tried on a spare socket, so that a bad key is reported here."""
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


class _Subscription:
    """This is all of a client but its way of waiting."""

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        key: str | Path | None = None,
        topics: Iterable[str] = TOPICS,
        on_drop: Callable[[str], None] = log.info,
    ) -> None:
        """`key` is a file from `voicegate keys add`. `on_drop` is told why a decision or a message was dropped."""
        self.endpoint = endpoint or default_endpoint()
        self.quiet = False
        self._on_drop = on_drop
        self._topics = {topic.encode() for topic in ([topics] if isinstance(topics, str) else topics)}
        self._ages = _AgeEstimator()
        self._last_seq: OrderedDict[str, int] = OrderedDict()
        self._last_heard = steady_time()
        self._key_file = Path(key) if key else None
        self._keys = _read_keys(self._key_file) if self._key_file else {}
        self._connect()

    def _connect(self) -> None:
        self._reconnect_at = steady_time() + _RECONNECT_SECONDS
        self._socket = shared_context().socket(zmq.SUB)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.MAXMSGSIZE, _LARGEST_MESSAGE)
        self._socket.set(zmq.IPV6, "[" in self.endpoint)
        # TCP keepalive is on, because the connection to a gate that lost power would otherwise seem open for ever.
        for option in (zmq.TCP_KEEPALIVE, zmq.TCP_KEEPALIVE_IDLE, zmq.TCP_KEEPALIVE_INTVL):
            self._socket.set(option, 1 if option == zmq.TCP_KEEPALIVE else 3)
        try:
            for option, key in self._keys.items():
                self._socket.set(option, key)
            # Statuses are always received, because they show that the gate is alive.
            for topic in self._topics | {b"status"}:
                self._socket.subscribe(topic)
            self._socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise VoicegateError(f"Cannot use {self.endpoint}: {error}; give ipc://PATH or tcp://HOST:PORT.") from error

    def _reconnect(self) -> None:
        """Replaces the socket, because ZeroMQ never reconnects after a refused key or an oversized message."""
        if self._key_file:
            with contextlib.suppress(VoicegateError):  # The file may be in the middle of being replaced.
                self._keys = _read_keys(self._key_file)
        self._socket.close()
        self._connect()

    def _poll(self, seconds: float) -> bool:
        if self._socket.closed:
            raise VoicegateError("This client has been closed; make a new one.")
        return bool(self._socket.poll(round(1000 * seconds)))

    def _take(self, is_ready: bool) -> Event | Quiet | None:
        """Takes the result of one poll of the socket, and returns what there is to report."""
        self._ages.tick()
        if is_ready:
            self._reconnect_at = steady_time() + _RECONNECT_SECONDS
            if event := self._fresh_event(self._socket.recv_multipart()):
                return event
        elif steady_time() > self._reconnect_at:
            self._reconnect()
        if not self.quiet and steady_time() - self._last_heard > QUIET_SECONDS:
            self.quiet = True
            return Quiet()
        return None

    def _fresh_event(self, frames: list[bytes]) -> Event | None:
        """Returns a message's event, or None if it is malformed, repeated, expired or on a topic not asked for."""
        try:
            event = self._parse(*frames)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            self._on_drop("Ignored a message that is not a version 1 voicegate event.")
            return None
        if event.seq <= self._last_seq.get(event.boot, -1):
            problem = "it was seen before"
        elif event.deadline <= steady_time():
            problem = "it has expired, or the gate's clock differs from this one"
        else:
            problem = ""
        _remember(self._last_seq, event.boot, max(event.seq, self._last_seq.pop(event.boot, -1)))
        if problem:
            if isinstance(event, Decision):
                self._on_drop(f"Ignored decision {event.seq} ({event.decision}): {problem}.")
            return None
        self._last_heard, self.quiet = steady_time(), False
        return event if frames[0] in self._topics else None

    def _parse(self, topic: bytes, body: bytes) -> Event:
        payload = json.loads(body)
        return decode(topic.decode(), payload, self._ages.age_of(payload))

    def close(self) -> None:
        self._socket.close()


def _poll_seconds(give_up: float) -> float:
    return max(min(give_up - steady_time(), _POLL_SECONDS), 0)


class Client(_Subscription):
    """A client receives one gate's events, and drops those that are expired, repeated or malformed.

    It connects and reconnects by itself. Use it from one thread only.
    """

    def receive(self, timeout: float | None = None) -> Event | Quiet | None:
        """Returns the next event, `Quiet` at the start of an outage, or None once `timeout` seconds have passed."""
        give_up = math.inf if timeout is None else steady_time() + timeout
        while True:
            is_ready = self._poll(_poll_seconds(give_up))
            if (found := self._take(is_ready)) or steady_time() >= give_up:
                return found

    def __iter__(self) -> Iterator[Event | Quiet]:
        while True:
            if event := self.receive():
                yield event

    def decisions(self) -> Iterator[Decision]:
        """Yields the decisions for ever, and skips all other events."""
        return (event for event in self if isinstance(event, Decision))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Subscription):
    """This is `Client` for asyncio. It takes the same arguments, and its calls are awaited."""

    async def receive(self, timeout: float | None = None) -> Event | Quiet | None:
        """Returns the next event, `Quiet` at the start of an outage, or None once `timeout` seconds have passed."""
        give_up = math.inf if timeout is None else steady_time() + timeout
        while True:
            await self._readable(_poll_seconds(give_up))
            if (found := self._take(self._poll(0))) or steady_time() >= give_up:
                return found

    async def _readable(self, seconds: float) -> None:
        """Waits until a message may have come. It lets other tasks run even if one is there already."""
        import asyncio  # It is slow to import, and whoever gets here has done so already.

        if self._poll(0):
            return await asyncio.sleep(0)
        loop, descriptor, woken = asyncio.get_running_loop(), self._socket.fileno(), asyncio.Event()
        loop.add_reader(descriptor, woken.set)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()
        finally:
            loop.remove_reader(descriptor)

    async def __aiter__(self) -> AsyncIterator[Event | Quiet]:
        while True:
            if event := await self.receive():
                yield event

    def decisions(self) -> AsyncIterator[Decision]:
        """Yields the decisions for ever, and skips all other events."""
        return (event async for event in self if isinstance(event, Decision))

    async def request_attempt(
        self, claim: str | None = None, timeout: float = 3.0, *, badge: str | None = None
    ) -> dict[str, Any]:
        """Asks this client's gate, which must be on this machine, to start an attempt. Returns its reply."""
        import asyncio

        return await asyncio.to_thread(request_attempt, self.endpoint, claim, timeout, badge=badge)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


def request_attempt(
    endpoint: str | None = None, claim: str | None = None, timeout: float = 3.0, *, badge: str | None = None
) -> dict[str, Any]:
    """Asks the gate on this machine that publishes at `endpoint` to start an attempt, and returns its reply."""
    return send_request(endpoint or default_endpoint(), AttemptRequest(claim, badge), timeout)


def send_request(endpoint: str, request: ControlRequest, timeout: float) -> dict[str, Any]:
    """Sends any request to the control socket of the gate that publishes at `endpoint`, and returns its reply."""
    return ask_socket(control_endpoint(endpoint), as_message(request), timeout)


def ask_socket(address: str, message: dict[str, Any], timeout: float) -> dict[str, Any]:
    """Sends one message to a gate's control or admin socket, and returns its reply."""
    with shared_context().socket(zmq.REQ) as socket:
        socket.linger = 0
        socket.connect(address)
        socket.send_json(message)
        if not socket.poll(round(1000 * timeout)):
            raise VoicegateError(f"No gate answers at {address}; start it, or join its group.")
        reply: dict[str, Any] = json.loads(socket.recv())
        return reply
