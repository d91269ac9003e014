"""This script writes docs/events.schema.json from the event classes. Run it as `python -m scripts.write_schema`."""

import json
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

import msgspec

from voicegate.protocol.events import EVENT_CLASSES, VERSION, Event, wire_fields

TARGET = Path(__file__).parent.parent / "docs/events.schema.json"
ONLY_AN_ACCEPT_NAMES_A_SPEAKER = {
    "if": {"properties": {"decision": {"const": "accept"}}},
    "then": {"properties": {"speaker": {"type": "string"}, "reason": {"const": "match"}}},
    "else": {"properties": {"speaker": {"type": "null"}, "live": {"const": False}}},
}


def schema() -> dict[str, Any]:
    """Returns the JSON Schema of all events. Each class's docstring becomes the description of its topic."""
    definitions: dict[str, Any] = {}

    def described(kind: type[Event], names: Collection[str]) -> dict[str, Any]:
        chosen = [item for item in fields(kind) if item.name in names]
        types, nested = msgspec.json.schema_components([item.type for item in chosen])
        definitions.update(nested)
        properties = {item.name: each | dict(item.metadata) for item, each in zip(chosen, types, strict=True)}
        return {"type": "object", "properties": properties, "required": list(properties)}

    header = definitions["header"] = described(Event, wire_fields(Event))
    header["properties"]["v"] = {"const": VERSION}
    header["required"].append("v")
    for topic, kind in EVENT_CLASSES.items():
        own = described(kind, set(wire_fields(kind)) - set(wire_fields(Event)))
        definitions[topic] = {"description": kind.__doc__, "allOf": [{"$ref": "#/$defs/header"}]} | own
    definitions["decision"] |= ONLY_AN_ACCEPT_NAMES_A_SPEAKER
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "voicegate event",
        "description": "The second frame of an event. Each topic has the definition of its name under $defs.",
        "anyOf": [{"$ref": f"#/$defs/{topic}"} for topic in EVENT_CLASSES],
        "$defs": definitions,
    }


if __name__ == "__main__":
    TARGET.write_text(json.dumps(schema(), indent=1) + "\n")
