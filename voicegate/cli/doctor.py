"""doctor."""

import typer

from voicegate.checkup.examine import examine
from voicegate.cli.common import config_of, settings_of


def doctor(context: typer.Context) -> int:
    """Check the microphone, models, store, socket and clock, and list sound devices. Exits 1 if any check fails."""

    return examine(settings_of(context), config_of(context))
