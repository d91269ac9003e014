"""This module holds the options of `voicegate service install`, and turns them into the service's config file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from voicegate.system.config_file import edited, load_settings, read_text

STORE = "/var/lib/voicegate"
"""The service keeps its store here, because the units' sandbox lets it keep data nowhere else."""
_DEFAULTS = {
    ("store", "dir"): STORE,
    # Root downloads the models, so they must not be in a folder that the gate's user owns.
    ("store", "models"): "/usr/local/share/voicegate",
    ("publish", "endpoint"): "ipc:///run/voicegate/events",
    # With this, commands under sudo still find the control socket if the owner moves the endpoint to TCP.
    ("publish", "local"): "ipc:///run/voicegate/events",
    ("gate", "mode"): "challenge",
}


@dataclass(frozen=True)
class InstallOptions:
    """These are the options that the owner gave the installer. One that is None leaves its setting as it is."""

    services: frozenset[str] = frozenset()
    """These services are added to those that are installed. Each is named as its unit is, without `voicegate-`."""
    hands_free: bool | None = None
    relay_pin: int | None = None
    relay_chip: str | None = None
    active_high: bool | None = None
    reader: str | None = None
    backups: Path | None = None


def config_for(options: InstallOptions, path: Path) -> str:
    """Returns the text of the config at `path`, with the options applied and the service's missing defaults added."""
    present = {}
    if path.exists():
        load_settings(path)  # This refuses a broken file with a clear message.
        present = tomllib.loads(read_text(path))
    changes: dict[tuple[str, str], object] = {
        (name, key): value for (name, key), value in _DEFAULTS.items() if key not in present.get(name, {})
    }
    if options.hands_free is not None:
        changes["gate", "mode"] = "listen" if options.hands_free else "challenge"
    if options.reader is not None:
        changes["reader", "device"] = options.reader
    if options.backups is not None:
        changes["store", "backups"] = str(options.backups.absolute())
    relay = {"pin": options.relay_pin, "chip": options.relay_chip, "active_high": options.active_high}
    changes |= {("lock", key): value for key, value in relay.items() if value is not None}
    before = present.get("lock", {})
    if "pin" in before and any(relay[key] not in (None, before.get(key)) for key in ("pin", "chip")):
        # The old polarity is dropped, because another pin may have another kind of relay module on it.
        changes["lock", "active_high"] = options.active_high
    return edited(path, changes)
