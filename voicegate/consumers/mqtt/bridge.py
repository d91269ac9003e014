"""This is `voicegate mqtt`, which shows a gate in Home Assistant, and passes its few commands on to the gate."""

import json
import logging
from contextlib import closing
from dataclasses import asdict, dataclass, replace

from voicegate.client import Alert, Challenge, Client, Decision, Event, Quiet, Status, send_request
from voicegate.consumers.mqtt.connection import BrokerConnection
from voicegate.consumers.mqtt.home_assistant import OFF, ON, PRESS, Device, event_payloads, switch_key
from voicegate.errors import VoicegateError
from voicegate.protocol.mqtt import new_client
from voicegate.protocol.requests import (
    AttemptRequest,
    ControlRequest,
    EnableRequest,
    MembersRequest,
    Message,
    require_ok,
)
from voicegate.system.settings import Settings

_POLL_SECONDS = 0.1
"""A command waits at most this long before it is passed on."""
_REPLY_WITHIN = 1.0
"""This was chosen so that a gate which does not answer cannot make the bridge miss a decision's two seconds."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _State:
    """This is what Home Assistant's sensors show. It is not retained, so the broker keeps no name and no code."""

    last_person: str | None = None
    code: str | None = None
    fault: str | None = None
    lockout: bool = False

    def after(self, event: Event) -> "_State":
        match event:
            case Status(challenge=code):
                return _State(
                    self.last_person, _spaced(code["code"]) if code else None, event.fault, bool(event.retry_after)
                )
            case Challenge():
                return replace(self, code=_spaced(event.code))
            case Decision() if not event.refused:  # a refused request leaves the open code as it is
                return replace(self, last_person=event.speaker or self.last_person, code=None)
        return self


def _spaced(code: str) -> str:
    """With spaces, a code keeps its leading zero in a template, and a speech synthesiser says it digit by digit."""
    return " ".join(code)


class Bridge:
    """The bridge keeps one gate's entities up to date. No command that it passes on opens a door or enrols anyone."""

    def __init__(self, settings: Settings, device: Device, broker: BrokerConnection) -> None:
        self._settings, self._device, self._broker = settings, device, broker
        self._state = _State()
        self._members: dict[str, Message] | None = None if settings.mqtt.member_switches else {}
        """By the key of their switch. It is None until the gate has listed them."""
        self._revision: str | None = None
        self._announced: set[str] = set()
        """The discovery topics of the switches that the broker holds, which may be from before a restart."""
        self._last_problem = ""

    def take_event(self, event: Event | Quiet) -> None:
        if isinstance(event, Quiet):
            self._broker.set_available(False)
            return
        if event.gate != self._device.gate:
            raise VoicegateError(f"The gate is now named {event.gate!r}; restart the bridge.")
        for payload in event_payloads(event) if isinstance(event, Decision | Alert) else ():
            if not self._broker.send_event(payload, event.deadline):
                log.warning("Dropped %s %d: the broker did not answer in time.", payload["event_type"], event.seq)
        if (state := self._state.after(event)) != self._state:
            self._state = state
            self._publish_state()
        if isinstance(event, Status):
            self._broker.set_available(event.state != "stopped")
            self._follow_members()

    def take_messages(self) -> None:
        """Acts on what has come from the broker."""
        device = self._device
        for topic, payload in self._broker.received():
            key = topic.removeprefix(device.switch_topic("")).removesuffix("/set")
            if topic == device.birth_topic:
                self._publish_state()
                self._publish_switches()
            elif topic == device.request_topic and payload.upper() == PRESS:
                self._ask(AttemptRequest())
            elif topic == device.badge_topic and payload:
                self._ask(AttemptRequest(badge=payload))
            elif self._members and key in self._members and payload.upper() in (ON, OFF):
                self._ask(EnableRequest(self._members[key]["uid"], payload.upper() == ON))
                self._follow_members()
            elif topic.endswith("/config") and payload:
                self._announced.add(topic)
                self._withdraw_switches()

    def _ask(self, request: ControlRequest) -> Message | None:
        try:
            return require_ok(send_request(self._settings.local_endpoint, request, _REPLY_WITHIN))
        except VoicegateError as error:
            if not isinstance(request, MembersRequest) or str(error) != self._last_problem:
                log.warning("The gate refused a command from the broker. %s", error)
            self._last_problem = str(error)
            return None

    def _follow_members(self) -> None:
        reply = self._ask(MembersRequest(self._revision)) if self._settings.mqtt.member_switches else None
        if reply and "members" in reply:
            before, self._revision = self._members, reply["revision"]
            self._members = {switch_key(member["uid"]): member for member in reply["members"]}
            if self._members != before:
                self._publish_switches()

    def _publish_state(self) -> None:
        self._broker.publish(self._device.state_topic, json.dumps(asdict(self._state)))

    def _publish_switches(self) -> None:
        for key, member in (self._members or {}).items():
            for topic, entity in self._device.switch_discovery(key, member["name"]).items():
                self._broker.publish(topic, json.dumps(entity), retain=True)
                self._announced.add(topic)
            self._broker.publish(self._device.switch_topic(key), ON if member["enabled"] else OFF, retain=True)
        self._withdraw_switches()

    def _withdraw_switches(self) -> None:
        """Takes the switches of removed members, and so their names, off the broker."""
        for topic in list(self._announced) if self._members is not None else ():
            if (key := topic.split("/")[-2]) not in (self._members or {}):
                self._announced.remove(topic)
                self._broker.publish(topic, "", retain=True)
                self._broker.publish(self._device.switch_topic(key), "", retain=True)


def run_bridge(settings: Settings) -> None:
    """Runs the bridge until it is interrupted."""
    new_client(settings.mqtt, "")  # This refuses bad settings at once, without waiting for a gate.
    endpoint, topics = settings.gate_endpoint, ["decision", "status", "challenge", "alert"]
    with Client(endpoint, key=settings.subscribe.key, topics=topics, on_drop=log.warning) as gate:
        log.info("Ready: waiting for the gate at %s", endpoint)
        # The topics hold the gate's name, so the bridge cannot connect before it has had an event.
        first = next(event for event in gate if not isinstance(event, Quiet))
        device = Device(first.gate, settings.mqtt)
        with closing(BrokerConnection(settings.mqtt, device)) as broker:
            bridge = Bridge(settings, device, broker)
            bridge.take_event(first)
            while True:
                if event := gate.receive(_POLL_SECONDS):
                    bridge.take_event(event)
                bridge.take_messages()
