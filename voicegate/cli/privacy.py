"""These commands serve people's rights over their data: `data` shows it, and `erase` forgets them."""

import sys

import click

from voicegate.cli.common import json_option, open_gate
from voicegate.cli.members import warn_of_unconfirmed_changes
from voicegate.cli.output import print_json
from voicegate.errors import VoicegateError
from voicegate.gate.log import as_row
from voicegate.store import doors, records

person_argument = click.argument("name", help="Someone who is enrolled, waiting to be, or removed.")
former_option = click.option("--former", is_flag=True, help="Who was removed, and not who has the name now.")


@click.command()
@person_argument
@former_option
@json_option
@click.pass_context
def data(context: click.Context, name: str, former: bool, as_json: bool) -> None:
    """Print all that is held on a person, to give to them."""
    with open_gate(context) as gate:
        held = gate.personal_data(name, former=former)
    if as_json:
        print_json({"facts": held.facts, "log": [*map(as_row, held.log)], "nearest": [*map(as_row, held.nearest_to)]})
    else:
        print(held.as_text(), end="")


@click.command()
@person_argument
@former_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.pass_context
def erase(context: click.Context, name: str, former: bool, yes: bool) -> int:
    """Remove a person and every trace of their names, at every door. It cannot be undone."""
    with open_gate(context) as gate:
        doors.require_own_members(gate.store.database)
        # This is the name that they had last. Someone else may have it now, so it is only shown.
        shown = gate.personal_data(name, former=former).name
        if not (yes or sys.stdin.isatty()):
            raise VoicegateError(f"An erasure cannot be undone, so {shown!r} was not erased; add --yes if you mean it.")
        if not (yes or former) and len(gate.store.known_as(name)) > 1 and records.person(gate.store.database, name):
            print(f"This erases the present {shown}, and a removed one too. With --former it erases only the latter.")
        if not (yes or click.confirm(f"Erase {shown} for good, with their name in the log?")):
            print("Nothing was erased.")
            return 1
        gate.erase(name, former=former)
        print(
            f"Erased {shown} from this store.",
            "Earlier backups and exports still hold them, but cannot bring them back.",
        )
        for path in sorted(gate.settings.store.dir.glob("corrupt-*.db")):
            print(f"{path} may hold them too; delete it.")
        warn_of_unconfirmed_changes(gate)
    return 0
