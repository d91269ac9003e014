"""Keeps other web sites out: they can neither read a page, frame it, nor post to it."""

import re
from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?")


class OwnPagesOnly:
    """The Host check stops DNS rebinding. A browser sets the other headers, and no script can forge them."""

    def __init__(self, app: ASGIApp, is_own_name: Callable[[str], bool]) -> None:
        self._app, self._is_own_name = app, is_own_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        objection = self._objection(scope)
        await (PlainTextResponse(objection, 403) if objection else self._app)(scope, receive, send_guarded)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("Host", "").lower()
        if not ((found := _HOST.fullmatch(host)) and self._is_own_name(found[1] or found[2])):
            return "This server does not go by that name; use the address that it printed when it started."
        only_reads, own = scope["method"] in ("GET", "HEAD"), f"{scope['scheme']}://{host}"
        follows_link = only_reads and headers.get("Sec-Fetch-Dest") == "document"
        if headers.get("Origin", own if only_reads else None) != own or not (
            follows_link or headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        ):
            return "That request did not come from this server's own page; open the page and try again."
        return None
