"""lock."""

from typing import Annotated

import typer

from voicegate.cli.common import settings_of, until_stopped
from voicegate.consumers.lock import release_relay, run_lock


def lock(
    context: typer.Context,
    release: Annotated[bool, typer.Option("--release", help="Only release the relay, and exit.")] = False,
) -> None:
    """Pulse a relay or run a command on each fresh, live accept."""
    with until_stopped():
        if release:
            release_relay(lambda: settings_of(context))
        else:
            run_lock(settings_of(context))
