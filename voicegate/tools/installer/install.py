"""This module plans an install or an uninstall, as a list of steps. Planning changes nothing.

The steps set up the users, folders, config, models and units. Bad settings are refused while planning, so that a
refused install leaves the system as it was.
"""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import voicegate
from voicegate.consumers.relay.boot import boot_file, boot_problem, with_idle_level
from voicegate.consumers.relay.safety import require_safe_pin, wiring_caution
from voicegate.consumers.relay.wiring import HEADER_POSITIONS, Wiring, wiring_of
from voicegate.errors import VoicegateError
from voicegate.gate.backup_files import dated_backups
from voicegate.recognition import download
from voicegate.system.config_file import SYSTEM_CONFIG, parse_settings
from voicegate.system.extras import has_extra, require_extra
from voicegate.system.files import shipped_file, umask
from voicegate.system.settings import Settings
from voicegate.tools.installer.options import STORE, InstallOptions, config_for
from voicegate.tools.installer.target import Step, Target
from voicegate.tools.installer.units import BACKUP_SERVICE, BACKUP_TIMER, TEMPLATES, instances, unit_files

_SERVICES = ("lock", "kiosk", "mqtt", "console", "sync")
"""These optional services stay once they are installed. The gate's own is always installed."""
_AS_CONFIGURED = ("voicegate-reader", BACKUP_TIMER, BACKUP_SERVICE)
"""These units are installed for as long as the config names a reader, or a folder for backups."""
_SYSUSERS = "/etc/sysusers.d/voicegate.conf"
_GPIO_RULE = "/etc/udev/rules.d/60-voicegate.rules"
_HIDDEN_FROM_SERVICES = ("/home", "/root", "/tmp", "/var/tmp", "/run/user")
"""The units' sandbox hides these folders, with ProtectHome and PrivateTmp."""


@dataclass(frozen=True)
class InstallPlan:
    """A plan holds the steps to take in order, and what to tell the owner afterwards."""

    steps: list[Step]
    outcome: list[str]
    """These lines are shown once the steps have been taken, and so not in a dry run."""
    warnings: list[str]


def plan_install(target: Target, options: InstallOptions, dry_run: bool = False) -> InstallPlan:
    """Plans an install or an upgrade. The services that are already installed are kept and brought up to date."""
    services = [name for name in _SERVICES if name in options.services or target.unit(f"voicegate-{name}").exists()]
    config = config_for(options, target.path(SYSTEM_CONFIG))
    settings = parse_settings(config, SYSTEM_CONFIG)
    services += ["reader"] * bool(settings.reader.device)
    wiring = wiring_of(settings.lock)
    _require_usable(settings, services)
    if backups := settings.store.backups:
        _require_backup_folder(target, backups)
    if wiring:
        _require_suitable_pin(target, wiring)
    unreachable = _unreachable_path_problem(settings)
    if unreachable and target.is_live and not dry_run:
        raise VoicegateError(unreachable)
    files = unit_files(settings, services)
    units = [*(name for name in files if "@" not in name and name != BACKUP_SERVICE), *instances(settings, services)]
    steps = [
        *_model_steps(target, settings),
        target.write(target.path(_SYSUSERS), shipped_file("systemd/voicegate.sysusers").read_bytes()),
        target.run_on_root("systemd-sysusers", "voicegate.conf"),
        *(_private_folder_step(target, folder) for folder in (Path(STORE), backups) if folder),
        target.write(target.path(SYSTEM_CONFIG), config.encode()),
        *_relay_steps(target, wiring),
        *(_secret_steps(target, settings) if {"mqtt", "sync"} & set(services) else ()),
        *_stream_password_steps(target, settings),
        *_removal_steps(target, [unit for unit in target.enabled_instances() if unit not in units]),
        *_unit_removal_steps(target, [unit for unit in _AS_CONFIGURED if unit not in files]),
        *(target.write(target.unit(name), text.encode()) for name, text in files.items()),
        target.run_on_root("systemctl", "--quiet", "enable", *units),
    ]
    if target.systemd_runs:
        steps += [target.run("systemctl", "daemon-reload"), target.run("systemctl", "--no-block", "restart", *units)]
    warnings = [unreachable] if unreachable else []
    if wiring and not (wiring.is_on_pi and boot_file(target.root)):
        warnings += filter(None, [boot_problem(wiring, None)])
    if wiring and (caution := wiring_caution(wiring)):
        warnings.append(caution)
    if "lock" in services and settings.gate.mode == "listen" and settings.lock.require_live:
        warnings.append(
            "The lock ignores hands-free accepts, since a recording gets them, unless [lock] require_live = false."
        )
    return InstallPlan(steps, list(_closing_messages(target, settings, options)), warnings)


def plan_uninstall(target: Target) -> InstallPlan:
    """Plans the removal of the units and the GPIO rule. The store, config, models and users stay."""
    names = ["voicegate", *(f"voicegate-{name}" for name in _SERVICES), *_AS_CONFIGURED]
    steps = [*_removal_steps(target, target.enabled_instances()), *_unit_removal_steps(target, names)]
    for path in filter(Path.exists, [*map(target.unit, TEMPLATES), target.path(_GPIO_RULE)]):
        steps.append(Step(f"Remove {path}", path.unlink))
    steps += [target.run("systemctl", "daemon-reload")] * target.systemd_runs
    kept = "So do the backups, the config, the models, the users and a relay's level at boot."
    return InstallPlan(steps, [f"The voiceprints stay in {target.path(STORE)}. {kept}"], [])


def _removal_steps(target: Target, units: list[str]) -> list[Step]:
    stop = [target.run("systemctl", "stop", *units)] * target.systemd_runs
    return [*stop, target.run_on_root("systemctl", "--quiet", "disable", *units)] if units else []


def _unit_removal_steps(target: Target, names: list[str]) -> list[Step]:
    """Returns the steps that stop, disable and delete those of the units that are installed."""
    units = [name for name in names if target.unit(name).exists()]
    return _removal_steps(target, units) + [Step(f"Remove {path}", path.unlink) for path in map(target.unit, units)]


def _require_backup_folder(target: Target, folder: Path) -> None:
    """Refuses a folder that holds anything but backups, because the gate's user is about to be given it."""
    if not re.fullmatch(r"[\w /.,+@-]+", str(folder)) or ".." in folder.parts:
        raise VoicegateError(f"systemd cannot be given the folder {str(folder)!r}; name one with a plainer path.")
    path = target.path(folder)
    others = {*path.iterdir()} - {*dated_backups(path), path / "lost+found"} if path.is_dir() else ()
    if others or path.is_symlink() or path.is_file() or Path(STORE).is_relative_to(folder):
        raise VoicegateError(f"{folder} is not a folder for backups alone; name a new one, such as one inside it.")


def _require_usable(settings: Settings, services: list[str]) -> None:
    """Refuses settings with which one of the services could not start."""
    if "lock" in services:
        if (settings.lock.pin is None) == (not settings.lock.command):
            raise VoicegateError(f"The lock needs either --relay-pin or [lock] command in {SYSTEM_CONFIG}, not both.")
        if not settings.lock.command:
            require_extra("relay")
    if {"mqtt", "sync"} & set(services):
        require_extra("mqtt")
    if "reader" in services:
        require_extra("reader")
        if not settings.reader.device.startswith("/dev/input/"):
            raise VoicegateError(f"{settings.reader.device} is no input device; see `voicegate reader --list`.")
    if settings.mqtt.password_file in settings.stream_passwords:
        raise VoicegateError(
            "A doorbell and the broker are read by different users; give each a password file of its own."
        )
    if not settings.store.dir.is_relative_to(STORE):
        raise VoicegateError(f"The service may write only to {STORE}; take [store] dir out of {SYSTEM_CONFIG}.")


def _require_suitable_pin(target: Target, wiring: Wiring) -> None:
    """Refuses a pin that is unsafe for a relay, or that a driver or another program holds."""
    require_safe_pin(wiring, target.root)
    if target.is_live and has_extra("relay"):
        from voicegate.consumers.relay.pin import find_pin, require_available  # It needs the relay extra.

        try:
            pin = find_pin(wiring.chip, wiring.pin)
        except VoicegateError:
            return  # The chip may appear at the next boot. If it does not, doctor reports that.
        require_available(pin, wiring.pin)


def _unreachable_path_problem(settings: Settings) -> str | None:
    """Returns a message if Python, voicegate, the model, a password or the backups are hidden from the services."""
    needed = [Path(sys.executable), Path(sys.executable).resolve(), Path(voicegate.__file__), settings.voice.model]
    needed += [*settings.stream_passwords, settings.store.backups]
    for path in filter(None, needed):
        if any(path.is_relative_to(folder) for folder in _HIDDEN_FROM_SERVICES):
            return f"A service cannot reach {path}; keep it under /opt, /etc or /var, as docs/install.md shows."
    return None


def _model_steps(target: Target, settings: Settings) -> Iterator[Step]:
    """Yields the download of the speaker model. Its failure stops the install only if the config asks for it."""
    models = target.path(settings.store.models)

    def fetch_speaker_model() -> str | None:
        try:
            download.fetch_network(models)
        except VoicegateError as error:
            if settings.voice.frontend:
                raise
            return f"{error} Without it, members are enrolled with the weaker mfcc front end."
        return None

    if settings.voice.frontend != "mfcc" and settings.voice.model is None:
        yield Step(f"Fetch the speaker model into {models}", fetch_speaker_model)


def _private_folder_step(target: Target, folder: Path) -> Step:
    path = target.path(folder)

    def make() -> None:
        with umask(0o022):
            path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
        if os.geteuid() == 0:
            target.run("chown", "-hR", "{}:{}".format(*target.ids("voicegate")), str(path)).take()

    return Step(f"Make {path}, private to the voicegate user", make)


def _relay_steps(target: Target, wiring: Wiring | None) -> Iterator[Step]:
    """Yields the steps that set the relay's level at boot, and that let the gpio group open the GPIO chips."""
    if (file := boot_file(target.root)) and (text := with_idle_level(file.read_bytes(), wiring)) != file.read_bytes():
        yield target.write(file, text)
    if wiring:
        yield target.write(target.path(_GPIO_RULE), shipped_file("systemd/voicegate.rules").read_bytes())
        if target.systemd_runs and Path("/run/udev/control").exists():
            yield target.run("udevadm", "control", "--reload")
            yield target.run("udevadm", "trigger", "--settle", "--subsystem-match=gpio")


def _secret_steps(target: Target, settings: Settings) -> Iterator[Step]:
    """Yields the steps that let the MQTT bridge and the sync read the broker's password and the client key.

    The two run as different users, who share the bridge's group. A file outside the config's folder is left alone,
    because other programs may use it too.
    """

    def share(path: Path) -> None:
        path.chmod(0o640)
        os.chown(path, 0, target.ids("voicegate-mqtt")[1])

    for secret in filter(None, (settings.mqtt.password_file, settings.mqtt.key_file)):
        if _is_ours_to_share(secret, path := target.path(secret)):
            yield Step(f"Let only root and the voicegate-mqtt group read {path}", partial(share, path))


def _stream_password_steps(target: Target, settings: Settings) -> Iterator[Step]:
    """Yields the steps that give each doorbell's password to the gate's user. Its group holds every subscriber."""

    def hand_over(path: Path) -> None:
        path.chmod(0o400)
        os.chown(path, target.ids("voicegate")[0], 0)

    for secret in sorted(settings.stream_passwords):
        if _is_ours_to_share(secret, path := target.path(secret)):
            yield Step(f"Let only root and the voicegate user read {path}", partial(hand_over, path))


def _is_ours_to_share(secret: Path, path: Path) -> bool:
    return secret.parent == SYSTEM_CONFIG.parent and path.is_file() and not path.is_symlink() and os.geteuid() == 0


def _closing_messages(target: Target, settings: Settings, options: InstallOptions) -> Iterator[str]:
    yield f"Installed in {settings.gate.mode} mode." + " It starts at the next boot." * (not target.systemd_runs)
    yield "Next: `sudo voicegate doctor`, then `sudo voicegate enroll NAME`."
    wiring = wiring_of(settings.lock)
    if options.relay_pin is not None and wiring and wiring.is_on_pi and boot_file(target.root):
        yield f"The relay is on GPIO {wiring.pin}, which is pin {HEADER_POSITIONS[wiring.pin]} of the header."
    if options.active_high is not None:
        yield "Try the relay with `sudo voicegate doctor --pulse` before you rely on it."
    if options.backups and not settings.store.backup_key:
        yield "Whoever has a backup can get in, unless you encrypt them with `sudo voicegate backup-key FILE`."
    if "console" in options.services and not settings.console.cert_file:
        yield (
            f"Console: `sudo voicegate console password`, then open http://127.0.0.1:{settings.console.port}/. "
            "For a phone: `sudo voicegate console tls`."
        )
