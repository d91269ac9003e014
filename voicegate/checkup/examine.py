"""Checks what goes wrong in the field, and gives a remedy for each."""

import contextlib
import os
import pwd
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples
from voicegate.bus.listening import chunks, open_microphone
from voicegate.checkup import voices
from voicegate.checkup.findings import Caution
from voicegate.client import Client, Status
from voicegate.config.settings import Settings
from voicegate.consumers.lock import require_polarity
from voicegate.errors import VoicegateError
from voicegate.library.gate import Gate
from voicegate.models import hub
from voicegate.sound.devices import list_devices, sound_library
from voicegate.store import keys
from voicegate.store.dating import clock_fault
from voicegate.voice.enrolment import clipped_share
from voicegate.wire.endpoints import ipc_path, require_private_folder

_LISTEN_SECONDS = 4
_LOUDEST_FLOOR: Decibels = -38
_QUIETEST_SPEECH: Decibels = -55


def examine(settings: Settings, config: Path | None) -> int:
    owner = settings.store.dir.stat().st_uid if os.geteuid() == 0 and settings.store.dir.exists() else 0
    return _examine_as(owner, config) if owner else _Doctor(settings).examine()


def _examine_as(uid: int, config: Path | None) -> int:
    """Root can open anything, so only the service's own user can show what the service cannot."""
    try:
        user = pwd.getpwuid(uid)
        print(f"Checking as {user.pw_name}, who owns the store.", flush=True)
        command = [sys.executable, "-P", "-m", "voicegate", *(["--config", str(config.absolute())] if config else [])]
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        environment = os.environ | {"HOME": user.pw_dir}
        return subprocess.call(
            [*command, "doctor"], user=uid, group=user.pw_gid, extra_groups=groups, cwd="/", env=environment
        )
    except KeyError:
        print(f"FAIL  permissions  The store's owner, {uid}, is no user; run `sudo voicegate service install`.")
    except PermissionError:
        print(f"FAIL  permissions  The store's owner cannot run {sys.executable}; install voicegate in /opt/voicegate.")
    return 1


class _Doctor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._failed = False
        self._heard: Samples = np.zeros(0, np.float32)
        self._levels = np.zeros(0)

    def examine(self) -> int:
        if self._check("PortAudio", lambda: sound_library().get_portaudio_version()[1]):
            self._list_devices()
            if self._check("microphone", self._listen) and self._check("level", self._level):
                self._check("clipping", self._clipping)
                self._check("noise floor", self._floor)
        self._check("permissions", self._permissions)
        if self._check("store", self._store):
            for title, check in voices.CHECKS.items():
                self._check(title, partial(check, self._settings))
        self._check("recogniser", self._recogniser)
        self._check("socket", self._socket)
        self._check("clock", self._clock)
        if self._settings.lock.pin is not None:
            self._check("relay", self._relay)
        return int(self._failed)

    def _check(self, title: str, check: Callable[[], str]) -> bool:
        try:
            mark, text = "ok", check()
        except Caution as caution:
            mark, text = "note", str(caution)
        except VoicegateError as error:
            mark, text = "FAIL", str(error)
        except OSError as error:
            mark, text = "FAIL", f"{error.filename}: {error.strerror}; check its owner and mode, or use sudo."
        self._failed |= mark == "FAIL"
        print(f"{mark:4}  {title:11}  {text}", flush=True)
        return mark != "FAIL"

    def _list_devices(self) -> None:
        for direction in ("input", "output"):
            for device in list_devices(direction):
                print(f"{'':4}  {direction:11}  {device['name']!r}, {device['default_samplerate']:.0f} Hz")

    def _listen(self) -> str:
        with open_microphone(self._settings) as source:
            print(f"{'':19}Say a few words, with a pause: listening for {_LISTEN_SECONDS} s.", flush=True)
            for samples in chunks(source):
                self._heard = np.concatenate((self._heard, samples))
                if len(self._heard) >= _LISTEN_SECONDS * SAMPLE_RATE:
                    break
        pieces = self._heard[: _LISTEN_SECONDS * SAMPLE_RATE].reshape(-1, SAMPLE_RATE // 20)
        self._levels = 10 * np.log10(pieces.var(axis=1) + 1e-12)
        return source.name

    def _level(self) -> str:
        loudest = self._levels.max()
        if loudest < -100:
            raise VoicegateError("The microphone gives only silence; unmute it in alsamixer, or set [audio] device.")
        if loudest < _QUIETEST_SPEECH:
            raise Caution(f"{loudest:.0f} dBFS at most; if you spoke, raise the capture gain in alsamixer.")
        return f"{loudest:.0f} dBFS at the loudest"

    def _clipping(self) -> str:
        if (share := clipped_share(self._heard)) > 0.001:
            raise VoicegateError(f"{share:.1%} of samples clip; lower the capture gain in alsamixer.")
        return "none"

    def _floor(self) -> str:
        floor = np.percentile(self._levels, 10)
        if floor > _LOUDEST_FLOOR:
            raise Caution(f"{floor:.0f} dBFS is noisy; move the microphone away from fans, or closer to the speaker.")
        return f"{floor:.0f} dBFS"

    def _permissions(self) -> str:
        user = pwd.getpwuid(os.geteuid()).pw_name
        if any(not os.access(node, os.R_OK | os.W_OK) for node in Path("/dev/snd").glob("pcm*c")):
            raise VoicegateError(f"{user} cannot open the sound card; run `sudo usermod -aG audio {user}`.")
        store = self._settings.store.dir
        for path in [store, *store.glob("voicegate.db*")] if store.exists() else []:
            if not os.access(path, os.R_OK | os.W_OK):
                raise VoicegateError(f"{user} cannot write {path}; use sudo for the service's store, or chown it.")
            if path.is_file() and path.stat().st_mode & 0o077:
                raise VoicegateError(f"Other users can open {path}; run `chmod 600` on it.")
        return f"{user} can use the sound card and the store"

    def _store(self) -> str:
        with Gate(self._settings) as gate:
            members = gate.store
            members.database.check_integrity()
            if self._settings.publish.uses_curve and not keys.allowed_clients(members.database):
                raise VoicegateError("The endpoint needs CURVE, and no client is allowed; run `voicegate keys add`.")
            if not (count := len([members.voiceprints(member.name) for member in members.all()])):
                raise Caution("Nobody is enrolled; run `voicegate enroll NAME`.")
        disk = os.statvfs(self._settings.store.dir)
        if disk.f_bavail * disk.f_frsize < 10 << 20:
            raise VoicegateError("Under 10 MB of disk is free, and a full disk shuts the gate; free some space.")
        return f"{count} enrolled in {self._settings.store.dir}"

    def _recogniser(self) -> str:
        if not hub.WORDS.missing(self._settings.store.models):
            return "present"
        problem = VoicegateError if self._settings.gate.mode == "challenge" else Caution
        raise problem("Challenge mode needs the digit recogniser, which is missing; run `voicegate model words`.")

    def _socket(self) -> str:
        endpoint = self._settings.gate_endpoint
        if (path := ipc_path(endpoint)) and path.parent.exists():
            require_private_folder(path)
            if not os.access(path.parent, os.X_OK) or (path.exists() and not os.access(path, os.W_OK)):
                raise VoicegateError(f"You may not open {path}; join the gate's group, or use sudo.")
        with Client(endpoint, key=self._settings.subscribe.key, topics=["status"]) as client:
            status = client.receive(2.5)
        if not isinstance(status, Status):
            raise Caution(f"No gate answers at {endpoint}; start `voicegate run`, or see `journalctl -u voicegate`.")
        if status.fault:
            raise VoicegateError(f"The gate reports {status.fault}; see `journalctl -u voicegate`.")
        return f"a gate in {status.mode} mode answers at {endpoint}"

    def _relay(self) -> str:
        require_polarity(self._settings.lock)
        return f"GPIO {self._settings.lock.pin} closes it when {'high' if self._settings.lock.active_high else 'low'}"

    def _clock(self) -> str:
        behind = None
        with contextlib.suppress(VoicegateError), Gate(self._settings) as gate:
            behind = clock_fault(gate.store.database)
        if behind:
            raise behind
        if time.time() < Path(__file__).stat().st_mtime - 60:
            raise VoicegateError("It is behind the day of the install; run `timedatectl set-ntp true`.")
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            ask = ["timedatectl", "show", "--value", "-p", "NTPSynchronized"]
            if subprocess.run(ask, capture_output=True, timeout=3).stdout.strip() == b"no":
                raise Caution("It is not synchronised, and expiry dates rest on it; run `timedatectl set-ntp true`.")
        return time.ctime()
