"""A second process that opens the relay if the first one ends or stops in the middle of a pulse.

Signal handlers could not do this: SIGKILL and SIGSTOP take none, and Python runs none after a crash.
"""

import os
import select
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_GRACE_SECONDS = 0.1


@contextmanager
def guarded(open_relay: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `open_relay` after the block. The guard calls it if this process dies, or the block outlasts `seconds`."""
    with ExitStack() as pipe:
        reading, writing = os.pipe()
        pipe.callback(os.close, reading)
        pipe.callback(os.close, writing)
        guard = _start_guard(open_relay, seconds, reading, writing)
        try:
            os.setpgid(guard, guard)  # so that it is spared what is sent to this process's group
            yield
        finally:
            open_relay()
            os.kill(guard, signal.SIGKILL)
            with suppress(ChildProcessError):  # the kernel reaps it, if whoever started us ignores SIGCHLD
                os.waitpid(guard, 0)


def _start_guard(open_relay: Callable[[], None], seconds: float, reading: int, writing: int) -> int:
    """The guard is a fork, and so shares the open pin. It keeps every signal blocked from its first instant."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        # Python warns of a fork beside threads, whose locks might be held. The guard uses nothing of theirs.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            guard = os.fork()
        if guard == 0:
            try:
                os.close(writing)
                _watch(open_relay, seconds, reading)
            finally:
                os._exit(0)
        return guard
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _watch(open_relay: Callable[[], None], seconds: float, reading: int) -> None:
    """The pipe ends when the parent does. A parent that was stopped may yet close the relay, so the guard stays on."""
    parent = select.poll()
    parent.register(reading, select.POLLIN)
    has_ended = parent.poll(1000 * (seconds + _GRACE_SECONDS))
    while not has_ended:
        open_relay()
        has_ended = parent.poll(1000 * _GRACE_SECONDS)
    open_relay()
