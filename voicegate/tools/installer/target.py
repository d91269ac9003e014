"""The system that is being installed on, and the steps that change it."""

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
    title: str
    take: Callable[[], str | None]
    """Returns a warning, if it has one. It can be taken again."""


class Target:
    def __init__(self, root: Path) -> None:
        """Under any root but /, nothing is started."""
        self.root = root.absolute()
        self.is_live = self.root == Path("/")
        self.systemd_runs = self.is_live and Path("/run/systemd/system").is_dir()
        if not shutil.which("systemctl") or not shutil.which("systemd-sysusers"):
            raise VoicegateError("This machine has no systemd; start `voicegate run` with its own service manager.")

    def require_rights(self) -> None:
        if self.is_live and os.geteuid() != 0:
            raise VoicegateError("Changing services needs root; run this again with sudo.")

    def path(self, path: str | Path) -> Path:
        return self.root / Path(path).relative_to("/")

    def unit(self, name: str) -> Path:
        return self.path(f"/etc/systemd/system/{name}.service")

    def ids(self, name: str) -> tuple[int, int]:
        """From the target's own list of users, which under another root is not this machine's."""
        users = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        return next((int(user[2]), int(user[3])) for user in users if user[0] == name)

    def write(self, path: Path, content: bytes) -> Step:
        def write() -> None:
            with umask(0o022):
                path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content, 0o644)

        return Step(f"Write {path}", write)

    def run(self, *command: str) -> Step:
        def run() -> None:
            done = subprocess.run(command, capture_output=True, text=True, umask=0o022)
            if done.returncode:
                raise VoicegateError(f"{command[0]} failed ({done.stderr.strip()}); mend that and run this again.")

        return Step(f"Run {' '.join(command)}", run)

    def run_on_root(self, program: str, *arguments: str) -> Step:
        return self.run(program, *([] if self.is_live else [f"--root={self.root}"]), *arguments)
