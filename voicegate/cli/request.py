"""request."""

from typing import Annotated

import typer

from voicegate.cli.common import settings_of
from voicegate.client import request_attempt
from voicegate.protocol.requests import require_ok


def request(
    context: typer.Context,
    claim: Annotated[str | None, typer.Option(metavar="NAME", help="Check against this member alone.")] = None,
) -> None:
    """Ask the running gate to start an attempt, as a button or badge reader would."""

    require_ok(request_attempt(settings_of(context).local_endpoint, claim))
    print("The attempt has started.")
