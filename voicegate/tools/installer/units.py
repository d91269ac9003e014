"""This module fits the shipped units to this Python and this config, and derives templates for further gates."""

import re
import sys

from voicegate.system.files import shipped_file
from voicegate.system.settings import Settings

TEMPLATES = ("voicegate@", "voicegate-mqtt@")
"""Each further gate is an instance of the first, and of the second if the box has the MQTT bridge."""
BACKUP_SERVICE, BACKUP_TIMER = "voicegate-backup", "voicegate-backup.timer"
_SHIPPED_BACKUPS = "/var/backups/voicegate"
_SHIPPED_COMMAND = "/opt/voicegate/bin/voicegate"
"""The shipped units run this command. The installer replaces it with the Python that it runs under itself."""


def unit_files(settings: Settings, services: list[str]) -> dict[str, str]:
    """Returns the text of each unit and template to install, by its name without `.service`."""
    files = {name: _for_this_python(name) for name in ("voicegate", *(f"voicegate-{each}" for each in services))}
    for template in _templates(settings, services):
        text = files[template.removesuffix("@")].replace(" --config ", " --gate %I --config ")
        files[template] = re.sub(r"(?m)^(Description=.*)", r"\1 (%I)", text).replace("=voicegate.", "=voicegate@%i.")
    for name in files.keys() & {"voicegate@", *["voicegate"] * settings.needs_network}:
        files[name] = files[name].replace("Families=AF_UNIX", "Families=AF_UNIX AF_INET AF_INET6")
    if folder := settings.store.backups:
        files[BACKUP_SERVICE] = _for_this_python(BACKUP_SERVICE).replace(_SHIPPED_BACKUPS, _quoted(folder))
        files[BACKUP_TIMER] = shipped_file(f"systemd/{BACKUP_TIMER}").read_text()
    return files


def instances(settings: Settings, services: list[str]) -> list[str]:
    """Returns the names of the further gates' services."""
    return [template + _escaped(name) for template in _templates(settings, services) for name in settings.gates]


def _templates(settings: Settings, services: list[str]) -> tuple[str, ...]:
    return TEMPLATES[: 1 + ("mqtt" in services)] if settings.gates else ()


def _escaped(name: str) -> str:
    """Escapes a name as `systemd-escape` does."""
    return re.sub(r"[^A-Za-z0-9_]", lambda sign: "".join(f"\\x{byte:02x}" for byte in sign[0].encode()), name)


def _for_this_python(unit: str) -> str:
    """Returns a shipped unit, changed to run this Python."""
    command = f"{_quoted(sys.executable)} -I -m voicegate"
    return shipped_file(f"systemd/{unit}.service").read_text().replace(_SHIPPED_COMMAND, command)


def _quoted(path: object) -> str:
    """Quotes and escapes a path as systemd requires."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
