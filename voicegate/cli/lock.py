"""lock."""

from typing import Annotated

import typer

from voicegate.cli.common import settings_of, until_stopped
from voicegate.consumers.lock import open_actuator, run_lock
from voicegate.system.extras import require_extra


def lock(
    context: typer.Context,
    release: Annotated[bool, typer.Option("--release", help="Only release the relay, and exit.")] = False,
) -> None:
    """Pulse a relay or run a command on each fresh, live accept."""

    settings = settings_of(context)
    if settings.lock.pin is not None:
        require_extra("relay")
    with until_stopped(), open_actuator(settings.lock) as actuator:
        if not release:
            run_lock(actuator, settings.gate_endpoint, settings.subscribe.key, settings.lock.require_live)
