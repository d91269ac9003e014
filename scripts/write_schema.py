"""This script writes the JSON Schema of the events and the requests. Run it as `python -m scripts.write_schema`."""

import json
from collections.abc import Collection
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, get_args

import msgspec

from voicegate.protocol.events import EVENT_CLASSES, VERSION, Event, wire_fields
from voicegate.protocol.requests import ControlRequest

TARGETS = [
    Path(__file__).parent.parent / name for name in ("voicegate/protocol/schema.json", "docs/events.schema.json")
]
CLOSED = ("decision", "op")
"""Only these fields never gain a value. A later release may add one to any other list, such as that of the reasons."""
REPLY = {
    "description": "The control socket's reply to a request. A refusal has an error and a detail.",
    "type": "object",
    "properties": {
        "ok": {"type": "boolean"},
        "error": {"type": "string"},
        "detail": {"type": "string"},
        "retry_after": {"type": "number"},
    },
    "required": ["ok"],
    "if": {"properties": {"ok": {"const": False}}},
    "then": {"required": ["error", "detail"]},
}
ONLY_AN_ACCEPT_NAMES_A_SPEAKER = {
    "if": {"properties": {"decision": {"const": "accept"}}},
    "then": {"properties": {"speaker": {"type": "string"}, "reason": {"const": "match"}}},
    "else": {"properties": {"speaker": {"type": "null"}, "live": {"const": False}}},
}


def schema() -> dict[str, Any]:
    """Returns the JSON Schema of all messages. Each class's docstring becomes its description."""
    definitions: dict[str, Any] = {}

    def described(kind: type[Any], names: Collection[str]) -> dict[str, Any]:
        chosen = [item for item in fields(kind) if item.name in names]
        types, nested = msgspec.json.schema_components([item.type for item in chosen])
        definitions.update(nested)
        properties = {item.name: each | dict(item.metadata) for item, each in zip(chosen, types, strict=True)}
        for name, each in properties.items():
            if "enum" in each and name not in CLOSED:
                properties[name] = {"type": "string", "examples": each["enum"]}
        return {"type": "object", "properties": properties, "required": list(properties)}

    header = definitions["header"] = described(Event, wire_fields(Event))
    header["properties"]["v"] = {"const": VERSION}
    header["required"].append("v")
    for topic, kind in EVENT_CLASSES.items():
        own = described(kind, set(wire_fields(kind)) - set(wire_fields(Event)))
        definitions[topic] = {"description": kind.__doc__, "allOf": [{"$ref": "#/$defs/header"}]} | own
    definitions["decision"] |= ONLY_AN_ACCEPT_NAMES_A_SPEAKER
    requests = []
    for request in get_args(ControlRequest):
        own = described(request, [item.name for item in fields(request)])
        required = ["op", *(item.name for item in fields(request) if item.default is MISSING)]
        requests.append(own | {"description": request.__doc__, "required": required, "additionalProperties": False})
    definitions |= {"request": {"description": "A request to the control socket.", "oneOf": requests}, "reply": REPLY}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "voicegate event",
        "description": "The second frame of an event. $defs has each topic by its name, and a request and a reply.",
        "anyOf": [{"$ref": f"#/$defs/{topic}"} for topic in EVENT_CLASSES],
        "$defs": definitions,
    }


if __name__ == "__main__":
    for target in TARGETS:
        target.write_text(json.dumps(schema(), indent=1) + "\n")
