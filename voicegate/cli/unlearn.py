"""unlearn."""

from typing import Annotated

import typer

from voicegate.cli.common import gate_of


def unlearn(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="One member. By default, everyone and the door itself.")] = None,
) -> None:
    """Forget what the door has learnt from attempts. Enrolments stay as they were made."""
    with gate_of(context) as gate:
        gate.unlearn(name)
    print(f"{name} is judged by their enrolment alone again." if name else "The door has forgotten all that it learnt.")
