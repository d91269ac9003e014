"""A local socket that answers JSON requests from REQ clients."""

import json
from collections.abc import Callable

import zmq

from voicegate.bus.binding import bind
from voicegate.bus.publisher import is_readable
from voicegate.errors import Fault, Refused
from voicegate.wire.requests import LARGEST_REQUEST, BadRequest, Message, refusal

_DISCONNECT_ABOVE = 4 << 20  # ZeroMQ drops such a peer without reading the message
_ANSWERED_AT_ONCE = 20

Handler = Callable[[Message], Message]


class RequestSocket:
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
        self._socket.rcvhwm = 2
        self._socket.sndhwm = 10
        bind(self._socket, endpoint, mode)

    def serve(self) -> None:
        """Never waits, and answers only so many at a time, so that a flood cannot starve the audio."""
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
