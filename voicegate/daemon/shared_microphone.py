"""This module lets an enrolment or `doctor` record from the microphone that a running gate holds.

The gate serves the audio on its admin socket, and decides nothing meanwhile.
"""

import base64
import json
import os
import queue
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from socket import AF_UNIX
from socket import socket as plain_socket
from typing import Self

import numpy as np
import zmq

from voicegate.audio.units import Samples, Seconds
from voicegate.client import shared_context
from voicegate.daemon.microphone import Microphone
from voicegate.daemon.sources import Capture, Chunk, Source
from voicegate.errors import Fault, Refused, VoicegateError
from voicegate.protocol.requests import BadRequest, Message, require_ok
from voicegate.system.clock import steady_time
from voicegate.system.endpoints import admin_endpoint, ipc_path
from voicegate.system.settings import Settings

_LEASE: Seconds = 3.0
"""A client keeps the microphone for this long after each request. It was chosen to outlast a client's brief stall."""
_LONGEST_SILENCE: Seconds = 10.0
"""A recording gives up after this long without audio. It was chosen so that a stream can reconnect once."""


class MicrophoneServer:
    """The server is the gate's side. It passes the audio to one client at a time.

    A client that stops asking loses its lease, so one that is killed cannot leave the gate deaf.
    """

    def __init__(self) -> None:
        self._client: object = None
        self._lease_ends: Seconds = 0.0
        self._waiting: deque[Chunk] = deque(maxlen=60)
        self.fault: Fault | None = None
        """Why the gate has no audio to lend. The loop sets it."""

    @property
    def has_client(self) -> bool:
        return steady_time() < self._lease_ends

    def push(self, chunk: Chunk) -> None:
        """Keeps a chunk until the client's next request."""
        self._waiting.append(chunk)

    def handle(self, request: Message) -> Message:
        """Takes, renews or ends a lease, and returns the audio that has come since the last request."""
        if self.fault and request.get("op") == "borrow" and not self.has_client:
            raise Refused("no_audio", str(self.fault))
        if request.get("op") not in ("borrow", "return"):
            raise BadRequest("malformed: its op is unknown")
        if not self.has_client:
            self._client = request.get("borrower")
            self._waiting.clear()
        elif request.get("borrower") != self._client:
            raise Refused("enrolling", "Someone else is enrolling at this gate; wait until they finish.")
        self._lease_ends = steady_time() + _LEASE if request["op"] == "borrow" else 0.0
        audio = b"".join(chunk.samples.tobytes() for chunk in self._waiting)
        powers = [chunk.powers for chunk in self._waiting if isinstance(chunk, Capture)]
        self._waiting.clear()
        return {"audio": base64.b64encode(audio).decode(), "powers": list(map(max, zip(*powers, strict=False)))}


def gate_is_running(endpoint: str) -> bool:
    """Says whether a gate listens at this admin endpoint."""
    path = ipc_path(endpoint) or Path()
    with plain_socket(AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except PermissionError:
            raise VoicegateError(f"A gate of another user holds the microphone ({path}); use sudo.") from None
        except OSError:
            return False
    return True


class MicrophoneClient(Source):
    """The client is a `Source` that reads from a running gate. Its thread renews the lease while the caller is busy."""

    name = "the running gate's microphone"

    def __init__(self, endpoint: str) -> None:
        self._queue: queue.SimpleQueue[Chunk | VoicegateError] = queue.SimpleQueue()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll, args=[endpoint], daemon=True)
        self._thread.start()

    def _poll(self, endpoint: str) -> None:
        token = os.urandom(8).hex()
        with shared_context().socket(zmq.REQ) as socket:
            socket.linger = 0
            socket.connect(endpoint)
            while True:
                op = "return" if self._done.wait(0.03) else "borrow"
                socket.send_json({"op": op, "borrower": token})
                try:
                    if not socket.poll(5000):
                        raise VoicegateError("The running gate stopped answering; see its log, then try again.")
                    reply = require_ok(json.loads(socket.recv()))
                except VoicegateError as error:
                    self._queue.put(error)
                    return
                if op == "return":
                    return
                if audio := base64.b64decode(reply["audio"]):
                    self._queue.put(Capture(np.frombuffer(audio, np.float32), steady_time(), reply.get("powers", [])))

    def read(self) -> Chunk | None:
        try:
            item = self._queue.get(timeout=0.25)
        except queue.Empty:
            return None
        if isinstance(item, VoicegateError):
            raise item
        return item

    def stall(self) -> Fault:
        return Fault("input_stalled", "The running gate gets no audio; its log says why.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join(2)


def open_microphone(settings: Settings) -> AbstractContextManager[Source]:
    """Opens the microphone, through the running gate if there is one.

    That gate holds the device, and it would otherwise open the door for a member who is only enrolling.
    """
    admin = admin_endpoint(settings.local_endpoint)
    return MicrophoneClient(admin) if gate_is_running(admin) else own_microphone(settings)


def own_microphone(settings: Settings) -> AbstractContextManager[Source]:
    """Opens the microphone that the settings name, whether or not a gate is running."""
    if settings.audio.source is None:
        return Microphone(settings.audio)
    from voicegate.daemon.network_microphone import NetworkMicrophone  # Only this one needs FFmpeg.

    return NetworkMicrophone(settings.audio)


def chunks(source: Source) -> Iterator[Samples]:
    """Yields only the samples of `readings`."""
    return (chunk.samples for chunk in readings(source))


def readings(source: Source) -> Iterator[Chunk]:
    """Yields a source's chunks and skips its gaps. Raises `VoicegateError` if no audio comes for a while."""
    last, has_begun = steady_time(), False
    while True:
        if isinstance(item := source.read(), Chunk):
            yield item
            last, has_begun = steady_time(), True
        elif steady_time() - last > _LONGEST_SILENCE or (source.outage and not has_begun):
            raise source.stall()
