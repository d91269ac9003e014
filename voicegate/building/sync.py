"""This module is the sync process, which runs beside a gate and keeps its door in step. The gate never waits for it."""

import contextlib
import logging
import time

import msgspec
import zmq

from voicegate.audio.units import Seconds
from voicegate.building import links
from voicegate.building.contact import Contact, SyncState, ask_sync, sync_endpoint
from voicegate.building.encryption import Unreadable
from voicegate.building.follower import Follower
from voicegate.building.health import HealthMonitor
from voicegate.building.leader import Leader
from voicegate.building.messages import Health
from voicegate.building.rivals import HELLO_ID
from voicegate.building.transport import Transport
from voicegate.errors import StoreError, VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.policy import PASSING_FAULTS
from voicegate.protocol.requests import Message
from voicegate.protocol.sockets import RequestSocket, reserve_ipc_path
from voicegate.system.clock import steady_time
from voicegate.system.endpoints import ipc_path
from voicegate.system.settings import Settings

# These times were chosen, not measured: commands get a prompt reply, and a lasting fault does not flood the log.
_POLL_EVERY: Seconds = 0.1
_CHECK_LINK_EVERY: Seconds = 1.0
_WARN_EVERY: Seconds = 60

log = logging.getLogger(__name__)


def run_sync(settings: Settings) -> None:
    """Runs until it is interrupted. It takes up an invitation, a join, a leave or a restore by itself."""
    endpoint = sync_endpoint(settings)
    if ask_sync(settings):
        raise VoicegateError("`voicegate building sync` is already running for this door; stop that one first.")
    path = ipc_path(endpoint)
    assert path
    with contextlib.ExitStack() as stack:
        stack.enter_context(reserve_ipc_path(path))
        stack.callback(path.unlink, missing_ok=True)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        stack.callback(context.destroy, 0)
        sync = _SyncLoop(stack.enter_context(Gate(settings)))
        stack.callback(sync.close)
        socket = RequestSocket(context, endpoint, 0o600, sync.handle_request, lambda _: None)
        while True:
            sync.step()
            socket.serve()


class _SyncLoop:
    """The loop joins this door's side of the exchange to the broker, and starts afresh if the store or link changes."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._monitor: HealthMonitor | None = None
        self._started_for: object = None
        self._side: Leader | Follower | None = None
        self._transport: Transport | None = None
        self._check_at = self._warn_at = self._fault_until = 0.0
        self._fault = self._last_logged = ""

    def step(self) -> None:
        """Does one round of work, and waits a moment at most."""
        try:
            if steady_time() >= self._check_at:
                self._check_at = steady_time() + _CHECK_LINK_EVERY
                self._check_link()
            if self._side and self._transport:
                self._exchange(self._side, self._transport)
            else:
                time.sleep(_POLL_EVERY)
        except Unreadable:
            self._warn("Ignored a message that is forged, damaged, or from another release of voicegate.")
        except StoreError as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            self._fault, self._fault_until = str(fault), steady_time() + 10
            self._warn(self._fault)
            time.sleep(_POLL_EVERY)

    def _warn(self, message: str) -> None:
        if steady_time() >= self._warn_at:
            self._warn_at = steady_time() + _WARN_EVERY
            log.warning("%s", message)

    def _check_link(self) -> None:
        """Restarts the exchange if the store or its link has changed, and saves and logs the state of it."""
        members = self._gate.store
        link = links.current(members.database)
        if (members.database, link) != self._started_for:
            self._disconnect()
            self._start(link)
            self._started_for = members.database, link
        if self._side:
            self._side.save()
        if isinstance(self._side, Leader):
            if (problem := self._side.problem() or "") and problem != self._last_logged:
                log.warning("%s", problem)
            self._last_logged = problem
        if isinstance(self._side, Follower):
            # The gate's events are read even when no report is sent, or they would pile up while the broker is down.
            self._health(meters=self._side.wants_meters)
            self._log_contact_change(*self._side.contacts(False).values())

    def _health(self, meters: bool) -> Health:
        self._monitor = self._monitor or HealthMonitor(self._gate)
        return self._monitor.health(meters)

    def _log_contact_change(self, contact: Contact) -> None:
        message = contact.problem or ("In step with the leader." if contact.in_step else self._last_logged)
        if self._last_logged and not contact.is_recent:
            message = "No answer from the leader; deciding alone."
        if message != self._last_logged:
            log.info("%s", message)
        self._last_logged = message

    def _start(self, link: links.LeaderLink | links.FollowerLink | None) -> None:
        settings, members = self._gate.settings, self._gate.store
        if link is None:
            log.info("Ready: this door is in no building; waiting for `voicegate building invite` or `join`.")
        elif isinstance(link, links.LeaderLink):
            self._side = Leader(members, link)
            self._transport = Transport(links.broker_settings(link, settings.mqtt), link.topic)
            log.info("Ready: leading.")
        elif link.revoked:
            log.warning("The leader has revoked this door, which admits nobody; see `voicegate building status`.")
        else:
            self._side = Follower(members, link, settings)
            self._transport = Transport(
                links.broker_settings(link, settings.mqtt), link.invitation.topic, link.invitation.id
            )
            log.info("Ready: following %s as %s.", link.invitation.leader, link.invitation.door)

    def _exchange(self, side: Leader | Follower, transport: Transport) -> None:
        if isinstance(side, Leader):
            self._lead(side, transport)
            return
        if transport.has_just_connected() or (transport.is_connected and steady_time() >= side.due):
            transport.send(side.report(self._health(side.wants_meters), self._recent_fault()), side.door_id, "up")
        wait = min(max(side.due - steady_time(), 0), _POLL_EVERY) if transport.is_connected else _POLL_EVERY
        if (received := transport.receive(wait)) and self._is_current():
            side.take(received[1])

    def _lead(self, leader: Leader, transport: Transport) -> None:
        if transport.is_connected and (hello := leader.rivals.hello_if_due()):
            transport.send(hello, HELLO_ID, "up")
        if not ((received := transport.receive(_POLL_EVERY)) and self._is_current()):
            return
        sender, sealed = received
        if sender == HELLO_ID:
            leader.rivals.hear(sealed)
        elif not leader.rivals.must_yield:
            transport.send(leader.reply(sender, sealed), sender, "down")

    def _is_current(self) -> bool:
        """Says whether the store is still the one that the exchange began with. A replaced one is closed."""
        return isinstance(self._started_for, tuple) and self._gate.store.database is self._started_for[0]

    def _recent_fault(self) -> str | None:
        return self._fault if steady_time() < self._fault_until else None

    def handle_request(self, request: Message) -> Message:
        """Replies to `contact.ask_sync`."""
        problem = self._recent_fault() or (self._transport.problem if self._transport else None)
        problem = problem or (self._side.problem() if isinstance(self._side, Leader) else None)
        contacts = self._side.contacts(request.get("meters") is True) if self._side else {}
        reply: Message = msgspec.to_builtins(SyncState(problem, contacts))
        return reply

    def _disconnect(self) -> None:
        if self._transport:
            self._transport.close()
        self._side = self._transport = None

    def close(self) -> None:
        with contextlib.suppress(StoreError):
            if self._side and self._is_current():
                self._side.save(now=True)
        self._disconnect()
        if self._monitor:
            self._monitor.close()
