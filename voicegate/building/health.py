"""This module follows the events of the gate on this machine, and sums up how it is doing."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from voicegate.building.messages import Health as Health
from voicegate.client import Client, Decision, Event, Level, Quiet, Speech, Status
from voicegate.errors import StoreError
from voicegate.gate.gate import Gate
from voicegate.system.endpoints import ipc_path, is_listening
from voicegate.system.settings import Settings

_TOPICS = ("status", "speech", "decision")
_STATUS_WAIT_SECONDS = 2.5
"""A gate sends a status each second, so this allows for connecting and for one missed status."""


def current_status(settings: Settings) -> Status | None:
    """Waits for the next status of the gate that the settings name. Returns None if it does not answer."""
    if ipc_path(settings.gate_endpoint) and not is_listening(settings.gate_endpoint):
        return None
    with Client(settings.gate_endpoint, key=settings.subscribe.key, topics=["status"]) as client:
        status = client.receive(_STATUS_WAIT_SECONDS)
    return status if isinstance(status, Status) else None


def current_health(settings: Settings) -> Health:
    """Returns the health that `current_status` shows, without meters or lockouts."""
    return _health_of(status) if (status := current_status(settings)) else Health()


def _health_of(status: Status) -> Health:
    return Health(
        status.state,
        status.mode,
        status.fault,
        status.members,
        playback_check=status.playback_check,
        lock=status.lock,
        reader=status.reader,
        loudspeaker=status.loudspeaker,
    )


class HealthMonitor:
    """A monitor subscribes to the local gate. Use it from one thread, at least about once a second."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._events = self._subscribe(*_TOPICS)
        self._levels: Client | None = None
        self._status: Status | None = None
        self._speech: Speech | None = None
        self._level: Level | None = None

    def _subscribe(self, *topics: str) -> Client:
        settings = self._gate.settings
        return Client(settings.gate_endpoint, key=settings.subscribe.key, topics=topics, on_drop=lambda _: None)

    def health(self, meters: bool = False) -> Health:
        """Returns the gate's health now, without waiting. The gate sends levels only while `meters` is asked for."""
        self._follow(meters)
        status, speech, level = self._status, self._speech, self._level
        if status is None:
            return Health(lockouts=self._lockouts())
        return replace(
            _health_of(status),
            level=level.level if level else None,
            floor=level.floor if level else None,
            speaking=speech is not None,
            score=speech.score if speech else None,
            threshold=speech.threshold if speech else None,
            lockouts=self._lockouts(),
        )

    def _lockouts(self) -> dict[str, float]:
        with contextlib.suppress(StoreError):
            return {name or "": round(wait, 1) for name, wait in self._gate.lockouts().items()}
        return {}

    def _follow(self, meters: bool) -> None:
        if meters and not self._levels:
            self._levels = self._subscribe("level")
        elif self._levels and not meters:
            self._levels.close()
            self._levels = self._level = None
        for client in filter(None, (self._levels, self._events)):
            for event in _waiting(client):
                match event:
                    case Status():
                        self._status = event
                    case Level():
                        self._level = event
                    case Speech() if event.state != "end":
                        self._speech = event
                    case Speech() | Decision():
                        self._speech = None
                    case Quiet() if client is self._events:
                        self._status = self._speech = self._level = None

    def close(self) -> None:
        for client in filter(None, (self._levels, self._events)):
            client.close()


def _waiting(client: Client) -> Iterator[Event | Quiet]:
    """Yields the events that have arrived. With a timeout of 0, `receive` would stop at the first that it drops."""
    while event := client.receive(0.002):
        yield event
