"""kiosk."""

import typer

from voicegate.cli.common import settings_of, until_stopped
from voicegate.web.kiosk.server import run_kiosk


def kiosk(context: typer.Context) -> None:
    """Serve a full-screen page for the door, on loopback."""

    settings = settings_of(context)
    with until_stopped():
        run_kiosk(settings.kiosk.port, settings.gate_endpoint, settings.subscribe.key, settings.local_endpoint)
