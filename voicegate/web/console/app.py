"""This module puts the console's pages together into a web application, and runs it."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from voicegate.errors import Fault, VoicegateError
from voicegate.system.settings import Settings
from voicegate.web.console.pages import badges, doors, enrol, log, members, privacy, sheet, sign_in
from voicegate.web.console.password import stored_hash
from voicegate.web.console.rendering import render
from voicegate.web.console.state import Console
from voicegate.web.console.tls import ALL_INTERFACES, is_local, load_tls, url_of
from voicegate.web.guard import SameOriginGuard
from voicegate.web.server import listen, serving

_NO_PAGE = "There is no such page."


async def _error_page(request: Request, error: Exception) -> Response:
    """Shows an error as a page. The text of an unexpected exception is not shown, since it is not meant for users."""
    if isinstance(error, HTTPException):
        status = error.status_code
        message = _NO_PAGE if error.detail in ("Not Found", "Method Not Allowed") else error.detail
    elif isinstance(error, VoicegateError):
        status, message = 503 if isinstance(error, Fault) else 400, str(error)
    else:
        status, message = 500, "The console ran into a fault; its journal has the cause."
    csrf, under_way = getattr(request.state, "csrf", None), request.app.state.console.enrolments.under_way
    return render("problem", status, error=message, csrf=csrf, under_way=under_way)


@contextmanager
def serve_console(console: Console) -> Iterator[str]:
    """Serves the console for as long as the block lasts, and yields its URL."""
    address = console.settings.console
    with console.open_gate() as gate:
        console.monitor.password_hash = stored_hash(gate)
    tls = load_tls(address)
    sections = sign_in, doors, members, badges, sheet, privacy, enrol, log
    routes = [route for module in sections for route in module.ROUTES]
    app = Starlette(
        routes=[*routes, Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))],
        exception_handlers=dict.fromkeys([HTTPException, VoicegateError, Exception], _error_page),
    )
    app.state.console = console
    guarded = SameOriginGuard(app, tls.answers_to if tls else is_local)
    listener = listen(address.host, address.port, "console")
    with serving(guarded, listener, tls.context if tls else None), closing(console.streams):
        # A browser cannot open 0.0.0.0, so the URL then uses the first name in the certificate.
        name = tls.names[0] if tls and tls.names and address.host in ALL_INTERFACES else address.host
        yield url_of(name, address.port, tls is not None)


def run_console(settings: Settings) -> None:
    """Serves the console, and follows the doors in this thread, until it is interrupted."""
    console = Console(settings)
    with serve_console(console) as url, console.open_gate() as gate:
        logging.getLogger(__name__).info("Ready: the console is at %s", url)
        console.monitor.follow(gate, console.streams)
