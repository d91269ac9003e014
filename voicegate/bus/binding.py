"""Binds sockets safely. By itself, ZeroMQ would take an ipc path from another gate, or replace a file there."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from voicegate.errors import VoicegateError
from voicegate.system.files import umask
from voicegate.wire.endpoints import require_private_folder


@contextmanager
def sole_owner(socket: Path) -> Iterator[None]:
    """Holds the path against other gates. The kernel lets go when the process ends, however it ends."""
    try:
        with umask(0o027):
            socket.parent.mkdir(parents=True, exist_ok=True)
        require_private_folder(socket)
        lock = os.open(f"{socket}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise VoicegateError(
            f"Cannot use {socket.parent}: {error.strerror}; set [publish] endpoint to a folder of your own."
        ) from error
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise VoicegateError(
                f"Another gate is already running at {socket}; stop it, or set another [publish] endpoint."
            ) from None
        if os.path.lexists(socket) and not socket.is_socket():
            raise VoicegateError(f"{socket} exists and is not a socket; move it, or set another [publish] endpoint.")
        yield
    finally:
        os.close(lock)


def bind(socket: zmq.Socket[bytes], endpoint: str, mode: int) -> None:
    """`mode` applies to an ipc socket, from the moment it exists."""
    socket.ipv6 = "[" in endpoint
    try:
        with umask(0o777 & ~mode):
            socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise VoicegateError(
            f"Cannot listen at {endpoint}: {zmq.strerror(error.errno or 0)}; "
            "stop any other gate there, or set another [publish] endpoint."
        ) from error
