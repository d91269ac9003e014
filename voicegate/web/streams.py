"""Sends pages their live state as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable

from starlette.responses import PlainTextResponse, Response, StreamingResponse

from voicegate.system.clock import steady_time

MOST_PAGES = 16
_LOOK_EVERY = 0.05


class Streams:
    def __init__(self) -> None:
        self.pages = 0
        self.is_closed = False

    def of(self, state: Callable[[], object]) -> Response:
        """`state` must not block. It is sent when it changes and once a second, until it is None."""
        if self.pages >= MOST_PAGES:
            return PlainTextResponse(f"{MOST_PAGES} pages are open already; close one.", 503)
        return StreamingResponse(self._follow(state), media_type="text/event-stream")

    async def _follow(self, state: Callable[[], object]) -> AsyncIterator[str]:
        self.pages += 1
        try:
            sent, due = None, 0.0
            while self.pages <= MOST_PAGES and not self.is_closed and (present := state()) is not None:
                if present != sent or steady_time() >= due:
                    sent, due = present, steady_time() + 1
                    yield f"data: {json.dumps(present)}\n\n"
                await asyncio.sleep(_LOOK_EVERY)
        finally:
            self.pages -= 1

    def close(self) -> None:
        self.is_closed = True
