"""The process beside the gate that keeps a door in step. The gate never waits for it."""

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
from voicegate.building.rivals import BEACON_ID
from voicegate.building.transport import Transport
from voicegate.errors import StoreError, VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.policy import PASSING_FAULTS
from voicegate.protocol.requests import Message
from voicegate.protocol.sockets import RequestSocket, sole_owner
from voicegate.system.clock import steady_time
from voicegate.system.endpoints import ipc_path
from voicegate.system.settings import Settings

_TURN: Seconds = 0.1
_REVIEW_EVERY: Seconds = 1.0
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
        stack.enter_context(sole_owner(path))
        stack.callback(path.unlink, missing_ok=True)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        stack.callback(context.destroy, 0)
        sync = _Sync(stack.enter_context(Gate(settings)))
        stack.callback(sync.close)
        socket = RequestSocket(context, endpoint, 0o600, sync.tell, lambda _: None)
        while True:
            sync.turn()
            socket.serve()


class _Sync:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._watch: HealthMonitor | None = None
        self._basis: object = None
        self._side: Leader | Follower | None = None
        self._post: Transport | None = None
        self._review_at = self._warn_at = self._fault_until = 0.0
        self._fault = self._said = ""

    def turn(self) -> None:
        try:
            if steady_time() >= self._review_at:
                self._review_at = steady_time() + _REVIEW_EVERY
                self._review()
            if self._side and self._post:
                self._exchange(self._side, self._post)
            else:
                time.sleep(_TURN)
        except Unreadable:
            self._warn("Ignored a message that is forged, damaged, or from another release of voicegate.")
        except StoreError as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            self._fault, self._fault_until = str(fault), steady_time() + 10
            self._warn(self._fault)
            time.sleep(_TURN)

    def _warn(self, message: str) -> None:
        if steady_time() >= self._warn_at:
            self._warn_at = steady_time() + _WARN_EVERY
            log.warning("%s", message)

    def _review(self) -> None:
        members = self._gate.store
        link = links.current(members.database)
        if (members.database, link) != self._basis:
            self._hang_up()
            self._start(link)
            self._basis = members.database, link
        if self._side:
            self._side.save()
        if isinstance(self._side, Leader):
            if (problem := self._side.problem() or "") and problem != self._said:
                log.warning("%s", problem)
            self._said = problem
        if isinstance(self._side, Follower):
            self._health(meters=self._side.wants_meters)  # or the gate's events would pile up while the broker is down
            self._log_news(*self._side.contacts(False).values())

    def _health(self, meters: bool) -> Health:
        self._watch = self._watch or HealthMonitor(self._gate)
        return self._watch.health(meters)

    def _log_news(self, contact: Contact) -> None:
        news = contact.problem or ("In step with the leader." if contact.in_step else self._said)
        if self._said and not contact.is_recent:
            news = "No answer from the leader; deciding alone."
        if news != self._said:
            log.info("%s", news)
        self._said = news

    def _start(self, link: links.Leading | links.Following | None) -> None:
        settings, members = self._gate.settings, self._gate.store
        if link is None:
            log.info("Ready: this door is in no building; waiting for `voicegate building invite` or `join`.")
        elif isinstance(link, links.Leading):
            self._side = Leader(members, link)
            self._post = Transport(links.broker_settings(link, settings.mqtt), link.topic)
            log.info("Ready: leading.")
        elif link.revoked:
            log.warning("The leader has revoked this door, which admits nobody; see `voicegate building status`.")
        else:
            self._side = Follower(members, link, settings)
            self._post = Transport(
                links.broker_settings(link, settings.mqtt), link.invitation.topic, link.invitation.id
            )
            log.info("Ready: following %s as %s.", link.invitation.leader, link.invitation.door)

    def _exchange(self, side: Leader | Follower, post: Transport) -> None:
        if isinstance(side, Leader):
            self._lead(side, post)
            return
        if post.has_just_connected() or (post.is_connected and steady_time() >= side.due):
            post.send(side.report(self._health(side.wants_meters), self._recent_fault()), side.door_id, "up")
        wait = min(max(side.due - steady_time(), 0), _TURN) if post.is_connected else _TURN
        if (letter := post.receive(wait)) and self._is_current():
            side.take(letter[1])

    def _lead(self, leader: Leader, post: Transport) -> None:
        if post.is_connected and (beacon := leader.rivals.beacon_if_due()):
            post.send(beacon, BEACON_ID, "up")
        if not ((letter := post.receive(_TURN)) and self._is_current()):
            return
        sender, sealed = letter
        if sender == BEACON_ID:
            leader.rivals.hear(sealed)
        elif not leader.rivals.must_yield:
            post.send(leader.answer(sender, sealed), sender, "down")

    def _is_current(self) -> bool:
        """A store that has been replaced is closed, and the next review starts afresh."""
        return isinstance(self._basis, tuple) and self._gate.store.database is self._basis[0]

    def _recent_fault(self) -> str | None:
        return self._fault if steady_time() < self._fault_until else None

    def tell(self, request: Message) -> Message:
        problem = self._recent_fault() or (self._post.problem if self._post else None)
        problem = problem or (self._side.problem() if isinstance(self._side, Leader) else None)
        contacts = self._side.contacts(request.get("meters") is True) if self._side else {}
        reply: Message = msgspec.to_builtins(SyncState(problem, contacts))
        return reply

    def _hang_up(self) -> None:
        if self._post:
            self._post.close()
        self._side = self._post = None

    def close(self) -> None:
        with contextlib.suppress(StoreError):
            if self._side and self._is_current():
                self._side.save(now=True)
        self._hang_up()
        if self._watch:
            self._watch.close()
