"""Runs a command in a process of its own, forked from one that has done the imports. That saves most of its time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from voicegate.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["pytest", __name__, "voicegate.cli.enrol", "voicegate.cli.verify"])


def _command(arguments, env, cwd, outputs):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for number, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.argv = ["voicegate", *arguments]
    main()


def run_forked(arguments, env, cwd, timeout):
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        process = _FORKS.Process(target=_command, args=(arguments, dict(env), cwd, [stdout.name, stderr.name]))
        process.start()
        process.join(timeout)
        process.kill()
        process.join()
        said = (Path(file.name).read_text() for file in (stdout, stderr))
        return subprocess.CompletedProcess(arguments, process.exitcode, *said)
