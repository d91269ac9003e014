"""This module binds the gate's ZeroMQ sockets safely, and answers requests on them.

By itself, ZeroMQ would take an ipc path from another gate, or replace a regular file at that path.
"""

import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from voicegate.errors import Fault, Refused, VoicegateError
from voicegate.protocol.requests import LARGEST_REQUEST, BadRequest, Message, refusal
from voicegate.system.endpoints import require_private_folder
from voicegate.system.files import umask

_DISCONNECT_ABOVE = 4 << 20
"""ZeroMQ disconnects a peer whose message has more bytes than this, without reading it.

It was chosen far above `LARGEST_REQUEST`, so that a request that is merely too large gets a reply that says so.
"""
_ANSWERED_AT_ONCE = 20
"""One call of `serve` answers this many requests at most. It was chosen well above the five a second allowed."""

Handler = Callable[[Message], Message]
"""A handler takes a request and returns the fields of the reply, or raises `Refused`."""


@contextmanager
def reserve_ipc_path(socket: Path) -> Iterator[None]:
    """Reserves an ipc path for this process, and refuses it if another gate has it or a regular file is there.

    The reservation is a lock on a file, which the kernel releases however the process ends.
    """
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
    """Binds a socket. An ipc socket has the permissions `mode` from the moment at which it exists."""
    socket.ipv6 = "[" in endpoint
    try:
        with umask(0o777 & ~mode):
            socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise VoicegateError(
            f"Cannot listen at {endpoint}: {zmq.strerror(error.errno or 0)}; "
            "stop any other gate there, or set another [publish] endpoint."
        ) from error


class RequestSocket:
    """This socket answers JSON requests from REQ sockets, by calling `handle`. Malformed ones also go to `report`."""

    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        endpoint: str,
        mode: int,
        handle: Handler,
        report: Callable[[Fault], None],
    ) -> None:
        self._handle, self._report = handle, report
        self._socket = context.socket(zmq.ROUTER)
        self._socket.maxmsgsize = _DISCONNECT_ABOVE
        # The queues are short, so that a peer that floods the socket or never reads cannot take much memory.
        self._socket.rcvhwm = 2
        self._socket.sndhwm = 10
        bind(self._socket, endpoint, mode)

    def serve(self) -> None:
        """Answers a limited number of waiting requests and never blocks, so that a flood cannot delay the audio."""
        for _ in range(_ANSWERED_AT_ONCE):
            if not is_readable(self._socket):
                return
            peer, *frames = self._socket.recv_multipart()
            try:
                reply = {"ok": True} | self._handle(_parse(frames))
            except Refused as error:
                if isinstance(error, BadRequest):
                    self._report(Fault(error.code, str(error)))
                reply = refusal(error)
            self._socket.send_multipart([peer, b"", json.dumps(reply).encode()])


def _parse(frames: list[bytes]) -> Message:
    if len(frames) != 2 or frames[0]:
        raise BadRequest("malformed: not one frame from a REQ socket")
    if len(frames[1]) > LARGEST_REQUEST:
        raise BadRequest(f"oversized: more than {LARGEST_REQUEST} bytes")
    try:
        request = json.loads(frames[1])
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise BadRequest("malformed: not a JSON object")
    return request


def is_readable(socket: zmq.Socket[bytes]) -> bool:
    """Whether a message is waiting on the socket."""
    events = socket.get(zmq.EVENTS)
    return isinstance(events, int) and bool(events & zmq.POLLIN)
