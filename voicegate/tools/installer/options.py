"""What the owner asks of an install, and the config that comes of it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from voicegate.system.config_file import edited, load_settings, read_text

STORE = "/var/lib/voicegate"
_DEFAULTS = {
    ("store", "dir"): STORE,
    ("store", "models"): "/usr/local/share/voicegate",  # root fetches them, so the gate's user must not own the folder
    ("publish", "endpoint"): "ipc:///run/voicegate/events",
    ("publish", "local"): "ipc:///run/voicegate/events",  # so that sudo still finds the gate if it moves to TCP
    ("gate", "mode"): "challenge",
}


@dataclass(frozen=True)
class InstallOptions:
    """None leaves a setting as it is."""

    services: frozenset[str] = frozenset()
    hands_free: bool | None = None
    relay_pin: int | None = None
    relay_chip: str | None = None
    active_high: bool | None = None


def config_for(wishes: InstallOptions, path: Path) -> str:
    """The owner's file, with only what is missing or asked for changed."""
    present = {}
    if path.exists():
        load_settings(path)
        present = tomllib.loads(read_text(path))
    changes: dict[tuple[str, str], object] = {
        (name, key): value for (name, key), value in _DEFAULTS.items() if key not in present.get(name, {})
    }
    if wishes.hands_free is not None:
        changes["gate", "mode"] = "listen" if wishes.hands_free else "challenge"
    relay = {"pin": wishes.relay_pin, "chip": wishes.relay_chip, "active_high": wishes.active_high}
    changes |= {("lock", key): value for key, value in relay.items() if value is not None}
    before = present.get("lock", {})
    if "pin" in before and any(relay[key] not in (None, before.get(key)) for key in ("pin", "chip")):
        changes["lock", "active_high"] = wishes.active_high  # another pin may have another module on it
    return edited(path, changes)
