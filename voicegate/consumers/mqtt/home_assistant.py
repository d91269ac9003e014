"""This module gives the bridge's topics and payloads the form of Home Assistant's MQTT event entity."""

import hashlib
import re
from typing import Any

from voicegate import __version__
from voicegate.client import Alert, Decision
from voicegate.system.settings import MqttSettings

EVENT_TYPES = ["accept", "accept_not_live", "reject", "alert"]


class EventEntity:
    """This is one gate as Home Assistant sees it: an id, its topics and its discovery message."""

    def __init__(self, gate: str, settings: MqttSettings) -> None:
        self.gate = gate
        slug = re.sub(r"[^a-z0-9_-]+", "_", gate.lower())
        if slug != gate:
            # A hash of the name is added, because two names could otherwise give the same topic.
            slug += "_" + hashlib.sha256(gate.encode()).hexdigest()[:6]
        self.unique_id = re.sub(r"[^A-Za-z0-9_-]", "_", f"{settings.prefix}_{slug}")
        self.event_topic = f"{settings.prefix}/{slug}/event"
        self.availability_topic = f"{settings.prefix}/{slug}/availability"
        self.discovery_topic = f"{settings.discovery_prefix}/event/{self.unique_id}/config"

    def discovery(self) -> dict[str, Any]:
        """Returns the payload from which Home Assistant creates the device and its entity."""
        return {
            "name": "Voice",
            "unique_id": self.unique_id,
            "state_topic": self.event_topic,
            "event_types": EVENT_TYPES,
            "availability_topic": self.availability_topic,
            "qos": 0,
            "device": {
                "identifiers": [self.unique_id],
                "name": self.gate,
                "model": "voicegate",
                "sw_version": __version__,
            },
        }


def event_payload(event: Decision | Alert) -> dict[str, Any]:
    """Returns the event's fields with an `event_type`. Only an accept that answered a challenge has type `accept`."""
    if isinstance(event, Alert):
        kind = "alert"
    elif event.accepted:
        kind = "accept" if event.live is True else "accept_not_live"
    else:
        kind = "reject"
    # `decision` is left out, because an automation that tested it would also unlock for an accept that is not live.
    hidden = ("v", "uptime", "decision")
    return {key: value for key, value in event.payload.items() if key not in hidden} | {"event_type": kind}
