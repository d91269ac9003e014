"""The guard is a second process that opens the relay if the lock dies or is stopped in the middle of a pulse.

Signal handlers could not do this, because SIGKILL and SIGSTOP cannot be handled, and none runs after a crash.
"""

import os
import select
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_GRACE_SECONDS = 0.1
"""The guard steps in this long after a pulse should end. It was chosen so that a healthy lock gets there first."""


@contextmanager
def guarded(open_relay: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `open_relay` after the block. The guard calls it if this process dies, or the block outlasts `seconds`."""
    with ExitStack() as pipe:
        reading, writing = os.pipe()
        pipe.callback(os.close, reading)
        pipe.callback(os.close, writing)
        guard = _start_guard(open_relay, seconds, reading, writing)
        try:
            os.setpgid(guard, guard)  # Signals to this process's group, such as Ctrl-Z, must not reach the guard.
            yield
        finally:
            open_relay()
            os.kill(guard, signal.SIGKILL)
            with suppress(ChildProcessError):  # The kernel reaps the guard if this process ignores SIGCHLD.
                os.waitpid(guard, 0)


def _start_guard(open_relay: Callable[[], None], seconds: float, reading: int, writing: int) -> int:
    """Forks the guard and returns its process id.

    As a fork, it shares the open pin. Signals are blocked before the fork, so that there is no moment at which one
    could end it.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        # Python warns that other threads may hold locks during a fork. That is safe here, as the guard takes none.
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
    """Waits in the guard until the parent dies or the pulse is overdue, and then opens the relay.

    The pipe reports its end when the parent dies. A parent that is only stopped may resume and close the relay, so the
    guard goes on opening it for as long as the parent lives.
    """
    parent = select.poll()
    parent.register(reading, select.POLLIN)
    has_ended = parent.poll(1000 * (seconds + _GRACE_SECONDS))
    while not has_ended:
        open_relay()
        has_ended = parent.poll(1000 * _GRACE_SECONDS)
    open_relay()
