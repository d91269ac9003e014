"""This module runs `python -m MODULE` quickly, by forking a process that has already done the slow imports."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys

_FORKS = multiprocessing.get_context("forkserver")
_PRELOADED = ["pytest", "voicegate.cli.main", "voicegate.cli.enrol", "voicegate.cli.watch", "voicegate.daemon.main"]
_PRELOADED += ["voicegate.audio.decoding", "voicegate.gate.gate"]
_FORKS.set_forkserver_preload([__name__, *_PRELOADED])


def _run(module, arguments, env, cwd, streams):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
    for stream in streams:
        stream.close()
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", buffering=1, closefd=False) for number in (1, 2))
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


class Forked:
    """This is a forked child process, with as much of the interface of `subprocess.Popen` as the tests use.

    With `merged`, its standard error goes to its standard output.
    """

    def __init__(self, command, env, cwd=".", merged=True):
        _, _, module, *arguments = command
        child_stdin, stdin = _FORKS.Pipe(duplex=False)
        stdout, child_stdout = _FORKS.Pipe(duplex=False)
        stderr, child_stderr = _FORKS.Pipe(duplex=False)
        child_streams = [child_stdin, child_stdout, child_stdout if merged else child_stderr]
        self._process = _FORKS.Process(target=_run, args=(module, arguments, dict(env), cwd, child_streams))
        self._process.start()
        self.pid = self._process.pid
        self.stdin = os.fdopen(os.dup(stdin.fileno()), "wb")
        self.stdout, self.stderr = (os.fdopen(os.dup(pipe.fileno()), "rb") for pipe in (stdout, stderr))
        for pipe in (child_stdin, stdin, stdout, child_stdout, stderr, child_stderr):
            pipe.close()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
