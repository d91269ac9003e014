"""Passes a gate's decisions, alerts and availability on to the broker."""

import logging
from contextlib import closing
from itertools import chain
from pathlib import Path

from voicegate.client import Alert, Client, Decision, Event, Quiet, Status
from voicegate.consumers.mqtt.broker import Broker
from voicegate.consumers.mqtt.home_assistant import Entity, event_payload
from voicegate.errors import VoicegateError
from voicegate.protocol.mqtt import new_client
from voicegate.system.settings import MqttSettings

log = logging.getLogger(__name__)


def run_bridge(settings: MqttSettings, endpoint: str, key: Path | None) -> None:
    new_client(settings, "")  # so that bad settings are refused before any gate is heard
    with Client(endpoint, key=key, topics=["decision", "status", "alert"], on_drop=log.warning) as gate:
        log.info("Ready: waiting for the gate at %s", endpoint)
        first = next(event for event in gate if not isinstance(event, Quiet))  # the topics carry the gate's name
        with closing(Broker(settings, Entity(first.gate, settings))) as broker:
            for event in chain([first], gate):
                if not isinstance(event, Quiet) and event.gate != first.gate:
                    raise VoicegateError(f"The gate is now named {event.gate!r}; restart the bridge.")
                _pass_on(event, broker)


def _pass_on(event: Event | Quiet, broker: Broker) -> None:
    if isinstance(event, Quiet):
        broker.set_available(False)
    elif isinstance(event, Status):
        broker.set_available(event.state != "stopped")
    elif isinstance(event, Decision | Alert):
        payload = event_payload(event)
        if not broker.send_event(payload, event.deadline):
            log.warning("Dropped %s %d: the broker did not answer in time.", payload["event_type"], event.seq)
