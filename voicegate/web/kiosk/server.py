"""This module serves the kiosk page on loopback, and passes a touch on to the gate as a request."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import jinja2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from voicegate.client import Client, request_attempt
from voicegate.errors import VoicegateError
from voicegate.system.settings import Settings
from voicegate.web.guard import SameOriginGuard
from voicegate.web.kiosk.screen import Screen
from voicegate.web.server import listen, serving
from voicegate.web.streams import EventStreams

log = logging.getLogger(__name__)


@contextmanager
def serve_kiosk(screen: Screen, port: int, local_endpoint: str) -> Iterator[None]:
    """Serves the page for as long as the block lasts. Requests for attempts go to the gate at `local_endpoint`."""
    streams = EventStreams()

    async def events(_: Request) -> Response:
        return streams.respond(lambda: asdict(screen.content()))

    def start(_: Request) -> Response:
        try:
            started = request_attempt(local_endpoint)["ok"]
        except VoicegateError:
            started = False
        return Response(status_code=204 if started else 409)

    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(), autoescape=True)
    page = template.render(language=screen.language, offline=screen.offline())
    routes = [
        Route("/", lambda _: HTMLResponse(page)),
        Route("/events", events),
        Route("/start", start, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    app = Starlette(routes=routes)
    guarded = SameOriginGuard(app, lambda name: name in ("127.0.0.1", "localhost"))
    with serving(guarded, listen("127.0.0.1", port, "kiosk")), closing(streams):
        yield


def run_kiosk(settings: Settings) -> None:
    """Serves the page, and keeps it up to date with the gate's events, until it is interrupted."""
    screen, port = Screen(language=settings.gate.language), settings.kiosk.port
    with (
        Client(settings.gate_endpoint, key=settings.subscribe.key) as client,
        serve_kiosk(screen, port, settings.local_endpoint),
    ):
        log.info("Ready: the kiosk page is at http://127.0.0.1:%d/", port)
        for event in client:
            screen.update(event)
