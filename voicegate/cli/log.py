"""The `log` command reads the audit log."""

import sys

import click

from voicegate.cli.common import json_option, open_register
from voicegate.cli.output import print_json_list
from voicegate.gate.log import OUTCOMES, as_csv, as_line, as_row, read_log
from voicegate.store import audit


@click.command()
@click.option("--name", help="Only this person.")
@click.option("--since", help="A local date or time, or an age: 30m, 12h, 7d.")
@click.option("--until", help="Likewise. A date includes that day.")
@click.option("--outcome", help=f"One of {', '.join(OUTCOMES)}.")
@click.option("--reason", help="A decision's reason or an alert's name, such as no_match.")
@click.option("--door", help="Only this door.")
@click.option("--nearest", help="Only rejects whose voice was nearest to this member's.")
@click.option("--csv", is_flag=True, help="Print CSV.")
@json_option
@click.pass_context
def log(
    context: click.Context,
    name: str | None,
    since: str | None,
    until: str | None,
    outcome: str | None,
    reason: str | None,
    door: str | None,
    nearest: str | None,
    csv: bool,
    as_json: bool,
) -> None:
    """Show the audit log of decisions, alerts and changes."""
    with open_register(context) as gate:
        database, this_door = gate.store.database, gate.settings.first_gate
        entries = read_log(database, this_door, name, since, until, outcome, reason, door, nearest=nearest)
        if as_json:
            print_json_list(map(as_row, entries))
        elif csv:
            sys.stdout.writelines(as_csv(entries))
        else:
            many_doors = bool(audit.other_doors(database))
            sys.stdout.writelines(f"{as_line(entry, many_doors)}\n" for entry in entries)
