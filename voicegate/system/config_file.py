"""This module finds, reads, checks and edits the config file."""

import difflib
import numbers
import os
import re
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec
import platformdirs

from voicegate.errors import ConfigError
from voicegate.system.endpoints import ipc_path
from voicegate.system.files import shipped_file, write_atomically
from voicegate.system.settings import Endpoint, Frontend, Language, Mode, Settings
from voicegate.system.stream_address import StreamAddress, stream_address

SYSTEM_CONFIG = Path("/etc/voicegate/config.toml")
_CHOICES = {
    ("gate", "mode"): get_args(Mode),
    ("gate", "language"): get_args(Language),
    ("voice", "frontend"): get_args(Frontend),
}
"""These keys take one of a few words, in any case. They are checked here so that the message can list the words."""
_LARGEST_FILE = 1 << 20
"""This was chosen far above any real config, so that a wrong path, such as a device, is refused quickly."""
_LONGEST_SOCKET_PATH = 107 - len(".control")
"""Linux allows 107 bytes for a socket's path, and the control socket's is the endpoint's with this suffix."""


def user_config() -> Path:
    """Returns the path of this user's own config file, which need not exist."""
    return platformdirs.user_config_path("voicegate") / "config.toml"


def find_config(given: str | os.PathLike[str] | None) -> Path | None:
    """Returns the config to use: the given one, $VOICEGATE_CONFIG, or the first usual one that exists, if any.

    Root looks for the service's file before its own, so that `sudo voicegate` manages the service.
    """
    usual = [SYSTEM_CONFIG, user_config()] if os.geteuid() == 0 else [user_config(), SYSTEM_CONFIG]
    if named := given or os.environ.get("VOICEGATE_CONFIG"):
        return Path(named)
    return next((path for path in usual if os.path.lexists(path)), None)


def read_text(path: Path) -> str:
    """Reads a small UTF-8 file, with or without a byte order mark. Any failure is a `ConfigError`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}; check the path and its permissions.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    if len(text) > _LARGEST_FILE:
        raise ConfigError(f"{path} is over 1 MB, so it is no config file; name another.")
    return text


def load_settings(path: Path | None, default_mode: Mode = "listen") -> Settings:
    """Returns the settings in a config file, or the defaults if `path` is None."""
    return parse_settings(read_text(path) if path else "", path, default_mode)


def parse_settings(text: str, path: Path | None, default_mode: Mode = "listen") -> Settings:
    """Returns the settings in a config's text. `path` is named in errors, and relative paths start at its folder."""
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}; correct that line.") from error
    if default_mode != "listen" and isinstance(table.setdefault("gate", {}), dict):
        table["gate"].setdefault("mode", default_mode)
    return _checked(table, str(path), (path or Path()).absolute().parent)


def settings_from(sections: Mapping[str, Mapping[str, object]]) -> Settings:
    """Returns the settings that a program gives as a config's sections. Relative paths start at the current folder."""
    try:
        table = msgspec.to_builtins(dict(sections), enc_hook=_as_builtin)
    except (TypeError, ValueError) as error:
        raise ConfigError('Settings are a dict of sections, as in {"gate": {"mode": "challenge"}}.') from error
    return _checked(table, "The settings", Path.cwd())


def _as_builtin(value: object) -> object:
    """Converts what a program may give in place of a config's value, such as a path or one of numpy's numbers."""
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return dict(value) if isinstance(value, Mapping) else str(value)


def _checked(table: dict[str, Any], origin: str, folder: Path) -> Settings:
    for (section, key), choices in _CHOICES.items():
        if isinstance(table.get(section), dict) and (given := table[section].get(key)) is not None:
            # A language may be written with its country, as in de_DE or fr-CA.
            table[section][key] = re.split("[-_]", str(given).lower())[0] if key == "language" else str(given).lower()
            if table[section][key] not in choices:
                allowed = " or ".join(f'"{choice}"' for choice in choices)
                raise ConfigError(f"{origin}: [{section}] {key} cannot be {given!r}; write {allowed}.")
    try:
        settings = msgspec.convert(table, Settings, dec_hook=partial(_decode_text, folder))
    except msgspec.ValidationError as error:
        raise ConfigError(f"{origin}: {_explain(str(error))}") from error
    if problem := _conflict(settings):
        raise ConfigError(f"{origin}: {problem}")
    return settings


def _conflict(settings: Settings) -> str | None:
    """Says what is wrong with settings that are each allowed by themselves."""
    if "://" in settings.audio.device:
        return "[audio] device is a sound card's name; put a doorbell's address in [audio] source."
    if settings.audio.source and settings.audio.device:
        return "[audio] has both a device and a source; take one of them out."
    if settings.loudspeaker.command and settings.loudspeaker.device:
        return "[loudspeaker] has both a device and a command; take one of them out."
    taken = {"all", settings.gate.name.casefold()}
    for name in settings.gates:
        if not re.fullmatch(r"\w[\w-]{0,31}", name) or name.casefold() in taken:
            return f"[gates.{name}] needs a name of its own, of up to 32 letters, digits and hyphens."
        if len(os.fsencode(ipc_path(settings.for_gate(name).local_endpoint) or "")) > _LONGEST_SOCKET_PATH:
            return f"the sockets of [gates.{name}] would have too long a path; shorten its name or [publish] endpoint."
        taken.add(name.casefold())
    return None


def as_table(settings: Settings) -> dict[str, dict[str, Any]]:
    """Returns the settings as plain values, by section and key."""
    table = msgspec.to_builtins(settings, enc_hook=str)
    return {section: table[section] for section in Settings.__struct_fields__}


def read_secret(path: Path) -> str:
    """Returns the password in a file, which is its first line."""
    return read_text(path).partition("\n")[0]


def _decode_text(folder: Path, kind: type, text: object) -> Path | Endpoint | StreamAddress:
    """Converts a config's text to one of those types, for msgspec. Relative paths start at `folder`."""
    if not isinstance(text, str) or "\0" in text:
        raise TypeError("expected text in quotes")
    if kind is StreamAddress:
        return stream_address(text)
    if kind is Path:
        # `Path.expanduser` is avoided, because it raises an error for an unknown user.
        return folder / os.path.expanduser(text)  # noqa: PTH111
    if (socket := ipc_path(text)) and socket.name and not str(socket).startswith(("@", "*")):
        socket = folder / os.path.expanduser(os.path.expandvars(socket))  # noqa: PTH111
        if len(os.fsencode(socket)) > _LONGEST_SOCKET_PATH:
            raise ValueError(f"expected a socket path of at most {_LONGEST_SOCKET_PATH} bytes")
        return Endpoint(f"ipc://{socket}")
    found = re.fullmatch(r"tcp://[^\s;]+:(\d{1,5})", text)
    if not found or not 0 < int(found[1]) < 65536:
        raise ValueError("expected ipc://PATH or tcp://ADDRESS:PORT")
    return Endpoint(text.replace("//localhost:", "//127.0.0.1:"))


def _explain(error: str) -> str:
    """Rewords msgspec's "PROBLEM - at `$.section.key`" in the file's own terms."""
    problem, _, at = error.partition(" - at `$.")
    section, _, key = at.removesuffix("`").partition(".")
    keys = as_table(Settings())
    if section.startswith("gates["):
        allowed = "source, password_file, channel and command"
        return f"a section [gates.NAME] is not allowed ({problem}); its keys are {allowed}."
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        wrong = unknown[1]
        if right_section := next((name for name in keys if wrong in keys[name]), None):
            return f"{wrong} is in the wrong place; did you mean [{right_section}] {wrong}?"
        if not section:
            return f"there is no section [{wrong}]; did you mean [{_nearest(wrong, list(keys))}]?"
        return f"there is no key [{section}] {wrong}; did you mean [{section}] {_nearest(wrong, list(keys[section]))}?"
    if not key:
        return f"{section} should be a section; write [{section}] and put its keys below."
    return f"[{section}] {key} is not allowed ({problem}); the comments in the shipped config.toml explain the key."


def _nearest(wrong: str, candidates: list[str]) -> str:
    return difflib.get_close_matches(wrong.lower(), candidates, 1, 0)[0]


Changes = Mapping[tuple[str, str], object]
"""This maps each (section, key) to its new value. A value of None removes the key."""


def edited(path: Path, changes: Changes) -> str:
    """Returns a config's text with the changes made and its comments kept. A missing file starts from the template."""
    import tomlkit  # It is slow to import, and most commands only read the config.

    document = tomlkit.parse(read_text(path if path.exists() else shipped_file("config.toml")))
    for (section, key), value in changes.items():
        if value is None:
            document.get(section, {}).pop(key, None)
        else:
            document.setdefault(section, tomlkit.table())[key] = value
    return tomlkit.dumps(document)


def write_changes(path: Path, changes: Changes) -> None:
    """Makes the changes in a config file, which is created if it does not exist."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, edited(path, changes).encode(), 0o644)
