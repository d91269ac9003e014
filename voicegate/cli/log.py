"""log."""

from typing import Annotated

import typer

from voicegate.cli.common import Json, gate_of, print_json
from voicegate.gate.log import OUTCOMES, as_csv, as_row, readable_time


def log(
    context: typer.Context,
    name: Annotated[str | None, typer.Option(help="Only this person.")] = None,
    since: Annotated[str | None, typer.Option(help="A local date or time, or an age: 30m, 12h, 7d.")] = None,
    until: Annotated[str | None, typer.Option(help="Likewise. A date includes that day.")] = None,
    outcome: Annotated[str | None, typer.Option(help=f"One of {', '.join(OUTCOMES)}.")] = None,
    reason: Annotated[
        str | None, typer.Option(help="A decision's reason or an alert's name, such as no_match.")
    ] = None,
    door: Annotated[str | None, typer.Option(help="Only this door.")] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Show the audit log of decisions, alerts and changes."""
    with gate_of(context) as gate:
        entries = gate.log(name=name, since=since, until=until, outcome=outcome, reason=reason, door=door)
    if as_json:
        print_json(list(map(as_row, entries)))
    elif csv:
        print(as_csv(entries), end="")
    else:
        many_doors = any(entry.door != gate.settings.gate.name for entry in entries)
        for entry in entries:
            score = "" if entry.score is None else f"score {entry.score}"
            details = filter(None, [entry.what, score, entry.live and "live", entry.actor and f"by {entry.actor}"])
            where = f"{entry.door:12}  " if many_doors else ""
            head = f"{readable_time(entry.time)}  {where}{entry.kind:6}  {entry.name or '-':16}"
            print(head, ", ".join(map(str, details)), sep="  ")
