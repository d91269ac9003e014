"""Runs every check, as the user whom it concerns."""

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
from voicegate.tools.doctor.building import examine_building
from voicegate.tools.doctor.findings import Finding, check
from voicegate.tools.doctor.gate import answers
from voicegate.tools.doctor.lock import examine_lock
from voicegate.tools.doctor.sound import examine_sound
from voicegate.tools.doctor.store import clock, contents, permissions
from voicegate.tools.doctor.swap import examine_swap


def examine(settings: Settings, config: Path | None, *, tone: bool = False, pulse: bool = False) -> Iterator[Finding]:
    """Each finding comes as it is made, and some ask the owner to speak or watch, so show each at once."""
    owner = settings.store.dir.stat().st_uid if os.geteuid() == 0 and settings.store.dir.exists() else 0
    yield from _examine_as(owner, config, tone) if owner else examine_all_but_lock(settings, tone)
    yield from examine_swap(settings)
    yield from examine_lock(settings.lock, pulse)


def examine_all_but_lock(settings: Settings, tone: bool) -> Iterator[Finding]:
    yield from examine_sound(settings, tone)
    yield from check("permissions", partial(permissions, settings))
    if (yield from check("store", partial(contents, settings))):
        for title, test in voices.CHECKS.items():
            yield from check(title, partial(test, settings))
        yield from examine_building(settings)
    yield from check("socket", partial(answers, settings))
    yield from check("clock", partial(clock, settings))


def _examine_as(uid: int, config: Path | None, tone: bool) -> Iterator[Finding]:
    """Root can open anything, so only the service's own user can show what the service cannot."""
    try:
        user = pwd.getpwuid(uid)
        options = ["--tone"] * tone + (["--config", str(config.absolute())] if config else [])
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
        if child.returncode == failed:
            return
        problem = f"The checks stopped early as {user.pw_name}; let that user read the config and the install."
    yield Finding("FAIL", "permissions", problem)
