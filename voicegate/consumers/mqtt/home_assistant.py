"""This module gives the bridge's topics and payloads the form that Home Assistant's MQTT discovery expects."""

import hashlib
import re
import unicodedata
from typing import Any

from voicegate import __version__
from voicegate.client import Alert, Decision
from voicegate.system.settings import MqttSettings

EVENT_TYPES = ["accept", "accept_not_live", "reject", "barred", "alert"]
PRESS, ON, OFF = "PRESS", "ON", "OFF"

Discovery = dict[str, dict[str, Any]]
"""This maps each discovery topic to its payload."""


class Device:
    """This is one gate as Home Assistant sees it: an id, its topics and its entities."""

    def __init__(self, gate: str, settings: MqttSettings) -> None:
        self.gate, self._discovery_prefix = gate, settings.discovery_prefix
        # A name that has to be changed gets a hash, because two names could otherwise give the same topic.
        plain = re.sub(r"[^a-z0-9_-]+", "_", gate.lower())
        suffix = "" if plain == gate else "_" + hashlib.sha256(gate.encode()).hexdigest()[:6]
        self.unique_id = re.sub(r"[^A-Za-z0-9_-]", "_", f"{settings.prefix}_{plain}{suffix}")
        """Home Assistant allows only ASCII here. The topics keep the letters of any script."""
        readable = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", gate.lower()))
        self.base = f"{settings.prefix}/{readable}{suffix}"
        self.event_topic, self.state_topic = f"{self.base}/event", f"{self.base}/state"
        self.availability_topic, self.request_topic = f"{self.base}/availability", f"{self.base}/request"
        self.badge_topic = f"{self.base}/badge"
        self.birth_topic = f"{settings.discovery_prefix}/status"
        """Home Assistant publishes here when it starts."""
        self.switch_discoveries = f"{settings.discovery_prefix}/switch/{self.unique_id}/+/config"

    def discovery(self) -> Discovery:
        """Returns the entities that every gate has."""
        event = self._entity("Voice", "", state_topic=self.event_topic, event_types=EVENT_TYPES)
        entities = {
            ("sensor", "last_person"): self._sensor("Last person", "last_person", icon="mdi:account-voice"),
            ("sensor", "code"): self._sensor("Code", "code", icon="mdi:dialpad"),
            ("binary_sensor", "fault"): self._problem("Fault", "fault"),
            ("binary_sensor", "lockout"): self._problem("Lockout", "lockout"),
            ("button", "request"): self._entity("Ask for a code", "_request", command_topic=self.request_topic),
        }
        return {f"{self._discovery_prefix}/event/{self.unique_id}/config": event} | {
            f"{self._discovery_prefix}/{kind}/{self.unique_id}/{key}/config": each
            for (kind, key), each in entities.items()
        }

    def switch_topic(self, key: str) -> str:
        """A member's switch shows its state here, and takes commands at this topic with `/set` added."""
        return f"{self.base}/member/{key}"

    def switch_discovery(self, key: str, name: str) -> Discovery:
        topic = self.switch_topic(key)
        entity = self._entity(name, f"_{key}", state_topic=topic, command_topic=f"{topic}/set", icon="mdi:account")
        return {self.switch_discoveries.replace("+", key): entity}

    def _sensor(self, name: str, key: str, **more: Any) -> dict[str, Any]:
        template = f"{{{{ value_json.{key} }}}}"
        return self._entity(name, f"_{key}", **{"state_topic": self.state_topic, "value_template": template} | more)

    def _problem(self, name: str, key: str) -> dict[str, Any]:
        """The sensor is on while the state has a value under that key, and shows that value as an attribute."""
        return self._sensor(
            name,
            key,
            device_class="problem",
            value_template=f"{{{{ '{ON}' if value_json.{key} else '{OFF}' }}}}",
            json_attributes_topic=self.state_topic,
            json_attributes_template=f"{{{{ {{'{key}': value_json.{key}}} | tojson }}}}",
        )

    def _entity(self, name: str, id_ending: str, **more: Any) -> dict[str, Any]:
        device = {"identifiers": [self.unique_id], "name": self.gate, "model": "voicegate", "sw_version": __version__}
        common = {"availability_topic": self.availability_topic, "qos": 0, "device": device}
        return {"name": name, "unique_id": self.unique_id + id_ending, **more, **common}


def switch_key(uid: str) -> str:
    """Names a member in topics. It stays the same through a rename, and holds no sign that MQTT reserves."""
    return hashlib.sha256(uid.encode()).hexdigest()[:12]


def event_payloads(event: Decision | Alert) -> list[dict[str, Any]]:
    """Returns the event's fields with an `event_type`. Only an accept that answered a challenge has type `accept`.

    The reject of a barred member is followed by the same fields as `barred`.
    """
    if isinstance(event, Alert):
        kinds = ["alert"]
    elif event.accepted:
        kinds = ["accept" if event.live is True else "accept_not_live"]
    else:
        kinds = ["reject", "barred"] if event.barred else ["reject"]
    # `decision` is left out, because an automation that tested it would also unlock for an accept that is not live.
    fields = {key: value for key, value in event.payload.items() if key not in ("v", "uptime", "decision")}
    return [fields | {"event_type": kind} for kind in kinds]
