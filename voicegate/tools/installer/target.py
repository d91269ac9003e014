"""This module describes the system that the installer works on, and makes the steps that change it."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from voicegate.errors import VoicegateError
from voicegate.system.files import umask, write_atomically


@dataclass(frozen=True)
class Step:
    """A step is one change to the system. It can safely be taken again, so a failed install can be repeated."""

    title: str
    take: Callable[[], str | None]
    """This makes the change, and returns a warning for the owner if there is one."""


class Target:
    """A target is the system to install on: this machine, or another whose files are mounted at `root`.

    Services are started only on this machine. `write`, `run` and `run_on_root` change nothing, and only return a step.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.is_live = self.root == Path("/")
        self.systemd_runs = self.is_live and Path("/run/systemd/system").is_dir()
        if not shutil.which("systemctl") or not shutil.which("systemd-sysusers"):
            raise VoicegateError("This machine has no systemd; start `voicegate run` with its own service manager.")

    def require_rights(self) -> None:
        """Raises `VoicegateError` if changing this target needs root and this process is not root."""
        if self.is_live and os.geteuid() != 0:
            raise VoicegateError("Changing services needs root; run this again with sudo.")

    def path(self, path: str | Path) -> Path:
        """Returns where one of the target's absolute paths is on this machine."""
        return self.root / Path(path).relative_to("/")

    def unit(self, name: str) -> Path:
        """Returns the path of a unit's file. A service is named without its suffix."""
        return self.path(f"/etc/systemd/system/{name}{'' if name.endswith('.timer') else '.service'}")

    def enabled_instances(self) -> list[str]:
        """Returns the services of further gates that start at boot."""
        links = self.path("/etc/systemd/system/multi-user.target.wants").glob("voicegate*@*.service")
        return sorted(link.name.removesuffix(".service") for link in links)

    def ids(self, name: str) -> tuple[int, int]:
        """Returns a user's uid and gid. It reads the target's own /etc/passwd, which may differ from this machine's."""
        users = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        return next((int(user[2]), int(user[3])) for user in users if user[0] == name)

    def write(self, path: Path, content: bytes) -> Step:
        """Returns a step that writes a file. A new file and its new folders can be read by everyone."""

        def write() -> None:
            with umask(0o022):
                path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content, 0o644)

        return Step(f"Write {path}", write)

    def run(self, *command: str) -> Step:
        """Returns a step that runs a command on this machine."""

        def run() -> None:
            done = subprocess.run(command, capture_output=True, text=True, umask=0o022)
            if done.returncode:
                raise VoicegateError(f"{command[0]} failed ({done.stderr.strip()}); mend that and run this again.")

        return Step(f"Run {' '.join(command)}", run)

    def run_on_root(self, program: str, *arguments: str) -> Step:
        """Returns a step that runs one of systemd's tools on the target, by means of the tool's `--root` option."""
        return self.run(program, *([] if self.is_live else [f"--root={self.root}"]), *arguments)
