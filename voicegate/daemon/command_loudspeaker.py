"""This module plays sounds by giving them to the owner's command as WAV files, as for a doorbell's loudspeaker."""

import contextlib
import glob
import itertools
import logging
import os
import shutil
import signal
import subprocess
import threading
from collections import deque
from pathlib import Path
from queue import SimpleQueue

from voicegate.audio.files import wav_bytes
from voicegate.audio.units import Samples, Seconds
from voicegate.errors import Fault
from voicegate.system.clock import steady_time
from voicegate.system.files import write_atomically

FILE = "{file}"
_LONGEST_RUN: Seconds = 15.0
"""A command that runs for longer is ended. It was chosen as several times the longest prompt."""
_FILES_KEPT = 4
"""A player may read a file after the command has returned, as go2rtc does. So the last few stay."""

log = logging.getLogger(__name__)


def require_player(command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise Fault("loudspeaker_absent", f"{command[0]!r} is not a program; correct the loudspeaker's command.")


class CommandLoudspeaker:
    """This runs the command on its own thread, so that one which hangs cannot hold up the gate."""

    is_remote = True

    def __init__(self, command: list[str], beside: Path) -> None:
        """The files go beside that path, which is one of the gate's sockets. So the gate's group can read them."""
        self._command, self._beside = command, beside
        self._queue: SimpleQueue[Samples | None] = SimpleQueue()
        self._files: deque[Path] = deque()
        self.problem: str | None = None
        """Why the last sound could not be played."""
        try:
            require_player(command)
        except Fault as fault:
            self._fail(str(fault))
        for left_by_a_crash in beside.parent.glob(f"{glob.escape(beside.name)}.[0-9]*.wav"):
            left_by_a_crash.unlink()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def is_present(self) -> bool:
        return self.problem is None

    def play(self, samples: Samples) -> None:
        """Starts a sound and returns at once. It ends the command of any sound before it."""
        self._queue.put(samples)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(1)
        for path in self._files:
            path.unlink(missing_ok=True)

    def _work(self) -> None:
        for number in itertools.count():
            if (samples := self._queue.get()) is None:
                return
            if not self._queue.empty():
                continue
            try:
                self._run(self._write(number, samples))
            except OSError as error:
                self._fail(f"{error.filename}: {error.strerror}; correct the loudspeaker's command.")

    def _write(self, number: int, samples: Samples) -> Path:
        while len(self._files) >= _FILES_KEPT:
            self._files.popleft().unlink(missing_ok=True)
        self._files.append(path := Path(f"{self._beside}.{number}.wav"))
        write_atomically(path, wav_bytes(samples), 0o640)
        return path

    def _run(self, path: Path) -> None:
        command = self._command if any(FILE in each for each in self._command) else [*self._command, FILE]
        arguments, give_up = [each.replace(FILE, str(path)) for each in command], steady_time() + _LONGEST_RUN
        # The command's output is dropped, because players print the URLs that they open, with their passwords.
        quiet = subprocess.DEVNULL
        with subprocess.Popen(arguments, stdin=quiet, stdout=quiet, stderr=quiet, process_group=0) as process:
            while process.returncode is None and self._queue.empty() and steady_time() < give_up:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
            if (code := process.returncode) is None:
                os.killpg(process.pid, signal.SIGKILL)
        if code or (code is None and self._queue.empty()):
            how = f"failed with exit code {code}" if code else f"ran for over {_LONGEST_RUN:.0f} s"
            self._fail(f"{self._command[0]!r} {how}; run it by hand on a WAV file to see why.")
        elif code == 0:
            self.problem = None

    def _fail(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("Codes are not spoken. %s", problem)
        self.problem = problem
