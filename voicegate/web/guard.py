"""This middleware keeps other web sites out: they cannot read a page, frame it or post to it."""

import re
from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECURITY_HEADERS = {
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
"""A Host header is an IPv6 address in brackets, or a name or IPv4 address, with an optional port."""


class SameOriginGuard:
    """This ASGI middleware refuses requests from other sites, and adds security headers to every response.

    It checks Host against `is_own_name`, which stops DNS rebinding. It also checks Origin and Sec-Fetch-Site, which the
    browser sets and no script can forge.
    """

    def __init__(self, app: ASGIApp, is_own_name: Callable[[str], bool]) -> None:
        self._app, self._is_own_name = app, is_own_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        refusal = self._reason_to_deny(scope)
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_guarded)

    def _reason_to_deny(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("Host", "").lower()
        if not ((found := _HOST.fullmatch(host)) and self._is_own_name(found[1] or found[2])):
            return "This server does not go by that name; use the address that it printed when it started."
        only_reads = scope["method"] in ("GET", "HEAD")
        own_origin = f"{scope['scheme']}://{host}"
        # Browsers leave Origin out of ordinary reads, but send it with every post.
        origin_fits = headers.get("Origin", own_origin if only_reads else None) == own_origin
        # Another site may link to a page, because that does not let it see the page.
        follows_link = only_reads and headers.get("Sec-Fetch-Dest") == "document"
        site_fits = follows_link or headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if not (origin_fits and site_fits):
            return "That request did not come from this server's own page; open the page and try again."
        return None
