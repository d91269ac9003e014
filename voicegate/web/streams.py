"""This module sends open pages their live state, as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable

from starlette.responses import PlainTextResponse, Response, StreamingResponse

from voicegate.system.clock import steady_time

MAX_OPEN_STREAMS = 16
"""Each stream polls its state, so their number is limited. This was chosen as more than one door will need."""
_POLL_SECONDS = 0.05
"""The state is checked this often, which was chosen so that meters move smoothly and a code shows at once."""
_REPEAT_SECONDS = 1
"""An unchanged state is sent again this often. The pages' scripts take a longer silence as a lost connection."""


class EventStreams:
    """This object opens one server's event streams, limits their number, and ends them all when it is closed."""

    def __init__(self) -> None:
        self.open_count = 0
        self.is_closed = False

    def respond(self, state: Callable[[], object]) -> Response:
        """Returns a response that sends `state()` as JSON whenever it changes, and ends when that is None.

        `state` must not block, because it is called in the server's event loop.
        """
        if self.open_count >= MAX_OPEN_STREAMS:
            return PlainTextResponse(f"{MAX_OPEN_STREAMS} pages are open already; close one.", 503)
        return StreamingResponse(self._follow(state), media_type="text/event-stream")

    async def _follow(self, state: Callable[[], object]) -> AsyncIterator[str]:
        self.open_count += 1
        try:
            sent, due = None, 0.0
            # Requests that arrive together can all pass the check in `respond`, so the limit is checked here too.
            while self.open_count <= MAX_OPEN_STREAMS and not self.is_closed and (current := state()) is not None:
                if current != sent or steady_time() >= due:
                    sent, due = current, steady_time() + _REPEAT_SECONDS
                    yield f"data: {json.dumps(current)}\n\n"
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self.open_count -= 1

    def close(self) -> None:
        self.is_closed = True
