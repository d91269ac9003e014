"""Puts the console together, and runs it."""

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
from voicegate.web.console.pages import doors, enrol, log, members, sign_in
from voicegate.web.console.password import stored_hash
from voicegate.web.console.rendering import render
from voicegate.web.console.state import Console
from voicegate.web.console.tls import EVERYWHERE, is_local, load_tls, url_of
from voicegate.web.guard import OwnPagesOnly
from voicegate.web.server import listen, serving

_NO_PAGE = "There is no such page."


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, _NO_PAGE if error.detail in ("Not Found", "Method Not Allowed") else None
        message = message or error.detail
    elif isinstance(error, VoicegateError):
        status, message = 503 if isinstance(error, Fault) else 400, str(error)
    else:
        status, message = 500, "The console ran into a fault; its journal has the cause."
    csrf, under_way = getattr(request.state, "csrf", None), request.app.state.console.sittings.under_way
    return render("problem", status, error=message, csrf=csrf, under_way=under_way)


@contextmanager
def opened(console: Console) -> Iterator[str]:
    """Serves while the block lasts, and gives the address."""
    address = console.settings.console
    with console.open_gate() as gate:
        console.monitor.password_hash = stored_hash(gate)
    tls = load_tls(address)
    routes = [route for module in (sign_in, doors, members, enrol, log) for route in module.ROUTES]
    app = Starlette(
        routes=[*routes, Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))],
        exception_handlers=dict.fromkeys([HTTPException, VoicegateError, Exception], _explain),
    )
    app.state.console = console
    guarded = OwnPagesOnly(app, tls.answers_to if tls else is_local)
    listener = listen(address.host, address.port, "console")
    with serving(guarded, listener, tls.context if tls else None), closing(console.streams):
        name = tls.names[0] if tls and tls.names and address.host in EVERYWHERE else address.host
        yield url_of(name, address.port, tls is not None)


def run_console(settings: Settings) -> None:
    console = Console(settings)
    with opened(console) as url, console.open_gate() as gate:
        logging.getLogger(__name__).info("Ready: the console is at %s", url)
        console.monitor.follow(gate, console.streams)
