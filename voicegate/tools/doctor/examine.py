"""This module runs all of doctor's checks in order. Under sudo, most of them run as the user who owns the store."""

import os
import pwd
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from voicegate.system.settings import Settings
from voicegate.tools.doctor import voices
from voicegate.tools.doctor.findings import Finding, check
from voicegate.tools.doctor.lock import examine_lock
from voicegate.tools.doctor.services import check_gate_answers, examine_building, examine_swap
from voicegate.tools.doctor.sound import examine_sound
from voicegate.tools.doctor.store import check_clock, check_permissions, check_store


def examine(settings: Settings, config: Path | None, *, tone: bool = False, pulse: bool = False) -> Iterator[Finding]:
    """Yields each finding as it is made. Show each at once, because some ask the owner to speak or to watch."""
    owner = settings.store.dir.stat().st_uid if os.geteuid() == 0 and settings.store.dir.exists() else 0
    yield from _examine_as(owner, config, settings.gate.name, tone) if owner else examine_all_but_lock(settings, tone)
    # These two stay in this process, because they need root's rights to inspect and signal other users' services.
    yield from examine_swap(settings)
    yield from examine_lock(settings.lock, pulse)
    for name in (name for name in settings.gates if name != settings.gate.name):
        yield Finding("note", "further gate", f"{name} was not checked; run `voicegate doctor --gate {name}`.")


def examine_all_but_lock(settings: Settings, tone: bool) -> Iterator[Finding]:
    """Runs the checks whose results depend on the user: all but those of the lock and of swap."""
    yield from examine_sound(settings, tone)
    yield from check("permissions", partial(check_permissions, settings))
    if (yield from check("store", partial(check_store, settings))):
        for title, test in voices.CHECKS.items():
            yield from check(title, partial(test, settings))
        yield from examine_building(settings)
    yield from check("socket", partial(check_gate_answers, settings))
    yield from check("clock", partial(check_clock, settings))


def _examine_as(uid: int, config: Path | None, gate: str, tone: bool) -> Iterator[Finding]:
    """Runs `examine_all_but_lock` in a child process as the given user, and passes its findings on.

    Root can open anything, so only a check that runs as the service's user shows what the service cannot open.
    """
    try:
        user = pwd.getpwuid(uid)
        options = [f"--gate={gate}", *["--tone"] * tone] + (["--config", str(config.absolute())] if config else [])
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "voicegate", "doctor", "--json", "--without-lock", *options],
            stdout=subprocess.PIPE,
            user=uid,
            group=user.pw_gid,
            extra_groups=os.getgrouplist(user.pw_name, user.pw_gid),
            cwd="/",
            env=os.environ | {"HOME": user.pw_dir},
        )
    except KeyError:
        problem = f"The store's owner, {uid}, is no user; run `sudo voicegate service install`."
    except PermissionError:
        problem = f"The store's owner cannot run {sys.executable}; install voicegate in /opt/voicegate."
    else:
        yield Finding("", "", f"Checking as {user.pw_name}, who owns the store.")
        failed = False
        with child:
            for line in child.stdout or ():
                finding = msgspec.json.decode(line, type=Finding)
                failed |= finding.mark == "FAIL"
                yield finding
        if child.returncode == int(failed):  # A complete run exits with 1 if a check failed, and with 0 otherwise.
            return
        problem = f"The checks stopped early as {user.pw_name}; let that user read the config and the install."
    yield Finding("FAIL", "permissions", problem)
