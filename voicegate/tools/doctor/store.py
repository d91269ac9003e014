"""These checks look at the store, and at the clock on which its expiry dates depend."""

import contextlib
import os
import pwd
import subprocess
import time
from pathlib import Path

from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.store import keys
from voicegate.store.clock import clock_fault
from voicegate.system.settings import Settings
from voicegate.tools.doctor.findings import Notice

_LEAST_FREE_BYTES = 10 << 20
"""This was chosen, not measured, so that the owner is warned before the log can no longer be written."""


def check_permissions(settings: Settings) -> str:
    """Checks that this user can use the sound card and the store, and that other users cannot open the store."""
    user = pwd.getpwuid(os.geteuid()).pw_name
    if any(not os.access(node, os.R_OK | os.W_OK) for node in Path("/dev/snd").glob("pcm*c")):
        raise VoicegateError(f"{user} cannot open the sound card; run `sudo usermod -aG audio {user}`.")
    store = settings.store.dir
    for path in [store, *store.glob("voicegate.db*")] if store.exists() else []:
        if not os.access(path, os.R_OK | os.W_OK):
            raise VoicegateError(f"{user} cannot write {path}; use sudo for the service's store, or chown it.")
        if path.is_file() and path.stat().st_mode & 0o077:
            raise VoicegateError(f"Other users can open {path}; run `chmod 600` on it.")
    return f"{user} can use the sound card and the store"


def check_store(settings: Settings) -> str:
    """Checks that the store is intact, holds the members and keys that the gate needs, and has room to grow."""
    with Gate(settings) as gate:
        members = gate.store
        members.database.check_integrity()
        if settings.publish.uses_curve and not keys.allowed_clients(members.database):
            raise VoicegateError("The endpoint needs CURVE, and no client is allowed; run `voicegate keys add`.")
        # Each member's voiceprints are read, so that a damaged one is reported here.
        if not (count := len([members.voiceprints(member.name) for member in members.all()])):
            raise Notice("Nobody is enrolled; run `voicegate enroll NAME`.")
    disk = os.statvfs(settings.store.dir)
    if disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES:
        raise VoicegateError("Under 10 MB of disk is free, and a full disk shuts the gate; free some space.")
    return f"{count} enrolled in {settings.store.dir}"


def check_clock(settings: Settings) -> str:
    """Checks that the clock is behind neither the store's dates nor the install, and that it is synchronised."""
    behind = None
    with contextlib.suppress(VoicegateError), Gate(settings) as gate:
        behind = clock_fault(gate.store.database)
    if behind:
        raise behind
    if time.time() < Path(__file__).stat().st_mtime - 60:
        raise VoicegateError("It is behind the day of the install; run `timedatectl set-ntp true`.")
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        ask = ["timedatectl", "show", "--value", "-p", "NTPSynchronized"]
        if subprocess.run(ask, capture_output=True, timeout=3).stdout.strip() == b"no":
            raise Notice("It is not synchronised, and expiry dates rest on it; run `timedatectl set-ntp true`.")
    return time.ctime()
