"""Changes keys in a config file and keeps its comments."""

from collections.abc import Mapping
from pathlib import Path

import tomlkit

from voicegate.config.file import read_text
from voicegate.system.files import shipped, write_atomically

Changes = Mapping[tuple[str, str], object]
"""The new value of each (section, key). None takes the key out."""


def edited(path: Path, changes: Changes) -> str:
    """A file that does not exist yet starts from the commented template."""
    document = tomlkit.parse(read_text(path if path.exists() else shipped("config.toml")))
    for (section, key), value in changes.items():
        if value is None:
            document.get(section, {}).pop(key, None)
        else:
            document.setdefault(section, tomlkit.table())[key] = value
    return tomlkit.dumps(document)


def write_changes(path: Path, changes: Changes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, edited(path, changes).encode(), 0o644)
