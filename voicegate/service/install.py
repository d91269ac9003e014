"""Sets up the users, folders, config, models and units. Every step can be run again."""

import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import voicegate
from voicegate.config.edit import edited
from voicegate.config.file import SYSTEM_CONFIG, load_settings, parse_settings, read_text
from voicegate.config.settings import Settings
from voicegate.consumers.lock import require_one_actuator, require_polarity
from voicegate.errors import VoicegateError
from voicegate.models import hub
from voicegate.system.extras import require_extra
from voicegate.system.files import shipped, umask, write_atomically
from voicegate.voice.frontends import BEST, FRONTENDS

STORE = "/var/lib/voicegate"
_PLACES = {
    ("store", "dir"): STORE,
    ("store", "models"): "/usr/local/share/voicegate",  # root fetches them, so the gate's user must not own the folder
    ("publish", "endpoint"): "ipc:///run/voicegate/events",
    ("publish", "local"): "ipc:///run/voicegate/events",  # so that sudo still finds the gate if it moves to TCP
}
_UNITS = "/etc/systemd/system"
_SYSUSERS = "/etc/sysusers.d/voicegate.conf"
_SHIPPED_COMMAND = "/opt/voicegate/bin/voicegate"
_HIDDEN_FROM_SERVICES = ("/home", "/root", "/tmp", "/var/tmp", "/run/user")
_CONSUMERS = ("lock", "kiosk", "mqtt")


class Installer:
    def __init__(self, root: Path, dry_run: bool) -> None:
        self._root, self._dry_run = root.absolute(), dry_run
        self._is_live = self._root == Path("/")
        if self._is_live and os.geteuid() != 0 and not dry_run:
            raise VoicegateError("Changing services needs root; run this again with sudo.")
        if not shutil.which("systemctl") or not shutil.which("systemd-sysusers"):
            raise VoicegateError("This machine has no systemd; start `voicegate run` with its own service manager.")

    def install(
        self, consumers: list[str], hands_free: bool | None, relay_pin: int | None, active_high: bool | None
    ) -> None:
        consumers = [name for name in _CONSUMERS if name in consumers or self._unit_path(f"voicegate-{name}").exists()]
        config = self._config(hands_free, relay_pin, active_high)
        settings = parse_settings(config, SYSTEM_CONFIG)
        self._check(settings, consumers)
        units = ["voicegate", *(f"voicegate-{name}" for name in consumers)]
        with umask(0o022):
            self._fetch_models(settings)
            self._write(self._under(_SYSUSERS), shipped("systemd/voicegate.sysusers").read_text())
            self._call("systemd-sysusers", *self._root_option(), "voicegate.conf")
            self._step(f"Make {self._under(STORE)}, private to the voicegate user", self._make_store)
            self._write(self._under(SYSTEM_CONFIG), config)
            for unit in units:
                self._write(self._unit_path(unit), _unit_text(unit))
            self._call("systemctl", *self._root_option(), "--quiet", "enable", *units)
        if self._systemd_runs():
            self._call("systemctl", "daemon-reload")
            self._call("systemctl", "--no-block", "restart", *units)
        if not self._dry_run:
            print(
                f"Installed in {settings.gate.mode} mode." + " It starts at the next boot." * (not self._systemd_runs())
            )
            print("Next: `sudo voicegate doctor`, then `sudo voicegate enroll NAME`.")
        if "lock" in consumers and settings.gate.mode == "listen" and settings.lock.require_live:
            print(
                "The lock ignores hands-free accepts, since a recording gets them, unless [lock] require_live = false."
            )

    def uninstall(self) -> None:
        names = ["voicegate", *(f"voicegate-{name}" for name in _CONSUMERS)]
        if units := [unit for unit in names if self._unit_path(unit).exists()]:
            if self._systemd_runs():
                self._call("systemctl", "stop", *units)
            self._call("systemctl", *self._root_option(), "--quiet", "disable", *units)
        for unit in units:
            self._step(f"Remove {self._unit_path(unit)}", self._unit_path(unit).unlink)
        if self._systemd_runs():
            self._call("systemctl", "daemon-reload")
        print(f"The voiceprints stay in {self._under(STORE)}. So do the config, the models and the users.")

    def _config(self, hands_free: bool | None, relay_pin: int | None, active_high: bool | None) -> str:
        """The owner's file, with only what is missing or asked for changed."""
        path, present = self._under(SYSTEM_CONFIG), {}
        if path.exists():
            load_settings(path)
            present = tomllib.loads(read_text(path))
        wanted: dict[tuple[str, str], object] = {**_PLACES, ("gate", "mode"): "challenge"}
        changes = {(name, key): value for (name, key), value in wanted.items() if key not in present.get(name, {})}
        if hands_free is not None:
            changes["gate", "mode"] = "listen" if hands_free else "challenge"
        if relay_pin is not None:
            changes["lock", "pin"] = relay_pin
        if active_high is not None:
            changes["lock", "active_high"] = active_high
        return edited(path, changes)

    def _check(self, settings: Settings, consumers: list[str]) -> None:
        require_polarity(settings.lock)
        if "lock" in consumers:
            try:
                require_one_actuator(settings.lock)
            except VoicegateError:
                raise VoicegateError(
                    f"The lock needs --relay-pin, or else [lock] command in {SYSTEM_CONFIG}."
                ) from None
            if not settings.lock.command:
                require_extra("relay")
        if "mqtt" in consumers:
            require_extra("mqtt")
        if not settings.store.dir.is_relative_to(STORE):
            raise VoicegateError(f"The service may write only to {STORE}; take [store] dir out of {SYSTEM_CONFIG}.")
        needed_paths = [
            Path(sys.executable),
            Path(sys.executable).resolve(),
            Path(voicegate.__file__),
            settings.voice.model,
        ]
        for path in filter(None, needed_paths):
            if any(path.is_relative_to(folder) for folder in _HIDDEN_FROM_SERVICES):
                problem = f"A service cannot reach {path}; install in /opt/voicegate, as docs/install.md shows."
                if self._is_live and not self._dry_run:
                    raise VoicegateError(problem)
                print(f"Warning: {problem}")
                break

    def _fetch_models(self, settings: Settings) -> None:
        models = self._under(settings.store.models)
        if settings.gate.mode == "challenge":
            self._step(f"Fetch the {hub.WORDS.title} into {models}", partial(hub.WORDS.fetch, models))
        if FRONTENDS[settings.voice.frontend or BEST.name].needs_model and settings.voice.model is None:
            try:
                self._step(f"Fetch the {hub.SPEAKER.title} into {models}", partial(hub.SPEAKER.fetch, models))
            except VoicegateError as error:
                if settings.voice.frontend:
                    raise
                print(f"Warning: {error} Without it, a new store takes the weaker mfcc front end.")

    def _make_store(self) -> None:
        store = self._under(STORE)
        store.mkdir(parents=True, exist_ok=True)
        store.chmod(0o700)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-hR", self._service_ids(), store], check=True)

    def _service_ids(self) -> str:
        """From the target's own user list, which under --root is not this machine's."""
        users = (line.split(":") for line in self._under("/etc/passwd").read_text().splitlines())
        return next(f"{user[2]}:{user[3]}" for user in users if user[0] == "voicegate")

    def _under(self, path: str | Path) -> Path:
        return self._root / Path(path).relative_to("/")

    def _unit_path(self, unit: str) -> Path:
        return self._under(_UNITS) / f"{unit}.service"

    def _root_option(self) -> list[str]:
        return [] if self._is_live else [f"--root={self._root}"]

    def _systemd_runs(self) -> bool:
        return self._is_live and Path("/run/systemd/system").is_dir()

    def _step(self, title: str, action: Callable[[], object]) -> None:
        print(f"{'Would: ' * self._dry_run}{title}", flush=True)
        if not self._dry_run:
            action()

    def _write(self, path: Path, text: str) -> None:
        def write() -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, text.encode(), 0o644)

        self._step(f"Write {path}", write)

    def _call(self, *command: str) -> None:
        def call() -> None:
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise VoicegateError(f"{command[0]} failed ({done.stderr.strip()}); mend that and run this again.")

        self._step(f"Run {' '.join(command)}", call)


def _unit_text(unit: str) -> str:
    python = sys.executable.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return shipped(f"systemd/{unit}.service").read_text().replace(_SHIPPED_COMMAND, f'"{python}" -I -m voicegate')
