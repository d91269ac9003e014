"""These commands list the members and change them: their status, names, lockouts and speaker model."""

import sys
from datetime import date
from typing import Any

import click

from voicegate.building.building import Building, describe_unheard
from voicegate.cli.common import json_option, open_gate, open_register
from voicegate.cli.output import print_json, print_note, print_table
from voicegate.gate.register import Register
from voicegate.store.doors import describe
from voicegate.store.members import Member
from voicegate.store.permit import show_when

name_argument = click.argument("name", help="The member's name.")


def warn_of_unconfirmed_changes(gate: Register, wait: bool = True) -> None:
    """At a building's leader, names each door that has not confirmed a change, where someone may still get in.

    With `wait`, the doors that are in touch get a moment to confirm first.
    """
    if sentences := describe_unheard(Building(gate).unheard(wait)):
        print(*sentences, "`voicegate building status` shows why, and when that ends.", sep="\n", flush=True)


def _row(member: Member, doors: list[str] | None) -> dict[str, Any]:
    """Returns a member as `list --json` prints them. The keys are also the table's headings."""
    permit = member.permit
    return {
        "name": member.name,
        "status": member.barred or "active",
        "from": permit.starts and show_when(permit.starts),
        "expires": permit.expires and show_when(permit.expires),
        "hours": list(map(str, permit.hours)),
        "doors": doors,
        "badges": list(member.badges),
        "enrolled": date.fromtimestamp(member.enrolled),
        "voiceprints": member.voiceprints,
        "speech_seconds": round(member.speech_seconds, 1),
        "frontend": member.frontend,
    }


@click.command()
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print a sheet for `allow --csv`.")
@click.pass_context
def list_members(context: click.Context, as_json: bool, as_csv: bool) -> None:
    """Show who is enrolled, and when they may come in."""
    if as_csv:
        _print_sheet(context)
        return
    with open_register(context) as gate:
        building, members = Building(gate), gate.members()
        rows = [_row(member, building.doors_of(member)) for member in members]
        waiting, concerns = [each.name for each in gate.waiting()], building.concerns(members)
        follower = building.doors()[0] if building.role == "follower" else None
        unheard = building.unheard()
    for sentence in describe_unheard(unheard):
        print_note(sentence)
    for member in (member for member in members if member.uid in concerns):
        print_note(f"{member.name}: {concerns[member.uid].text}")
    if follower:
        print_note(
            f"The building's leader manages these members. This door is {follower.summary}. {follower.problem or ''}"
        )
    if as_json:
        print_json(rows)
    elif rows:
        _print_members(rows)
    elif not follower:
        print("Nobody is enrolled. Start with `voicegate enroll NAME`.")
    if waiting and not as_json:
        print(f"Waiting to enrol: {', '.join(waiting)}.")


def _print_sheet(context: click.Context) -> None:
    """The sheet is UTF-8 whatever the terminal is. Beyond ASCII, Excel needs the byte order mark."""
    with open_gate(context) as gate:
        sys.stdout.buffer.write((sheet := gate.sheet()).encode("utf-8" if sheet.isascii() else "utf-8-sig"))


def _print_members(rows: list[dict[str, Any]]) -> None:
    """Prints the rows as a table, without the columns that are empty for everyone."""
    if any(row["doors"] is not None for row in rows):
        rows = [row | {"doors": describe(row["doors"], "")} for row in rows]
    rows = [row | {"status": "other doors"} if row["status"] == "wrong_door" else row for row in rows]
    shown = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    cells = ([row[heading] for heading in shown] for row in rows)
    print_table(shown, (["; ".join(cell) if isinstance(cell, list) else cell for cell in row] for row in cells))


@click.command()
@name_argument
@click.argument("last_day", help="YYYY-MM-DD, or never.")
@click.pass_context
def expire(context: click.Context, name: str, last_day: str) -> None:
    """Set a member's last day of access."""
    with open_register(context) as gate:
        gate.expire(name, last_day)
        end = gate.store.person(name).permit.expires
        print(f"{name} is admitted up to and including {show_when(end)}." if end else f"{name} never expires.")
        warn_of_unconfirmed_changes(gate)


def _print_access_withdrawn(gate: Register, change: str) -> None:
    """Reports the change, and adds "at this door" unless every door of the building has confirmed it."""
    print(f"{change} at this door." if Building(gate).unheard(wait=True) else f"{change}.")
    warn_of_unconfirmed_changes(gate, wait=False)


@click.command()
@name_argument
@click.pass_context
def disable(context: click.Context, name: str) -> None:
    """Turn a member away, but keep their voiceprints."""
    with open_register(context) as gate:
        gate.disable(name)
        _print_access_withdrawn(gate, f"Disabled {name}")


@click.command()
@name_argument
@click.pass_context
def enable(context: click.Context, name: str) -> None:
    """Let a disabled member in again."""
    with open_register(context) as gate:
        gate.enable(name)
        print(f"Enabled {name}" + (", who has expired." if gate.store.person(name).barred == "expired" else "."))


@click.command()
@click.argument("old", help="The member's name.")
@click.argument("new", help="The new name.")
@click.pass_context
def rename(context: click.Context, old: str, new: str) -> None:
    """Give a member another name. Their voiceprints, rules and history stay."""
    with open_register(context) as gate:
        gate.rename(old, new)
    print(f"Renamed {old} to {new}.")


@click.command()
@name_argument
@click.pass_context
def remove(context: click.Context, name: str) -> None:
    """Remove a member and erase their voiceprints."""
    with open_register(context) as gate:
        gate.remove(name)
        _print_access_withdrawn(gate, f"Removed {name}")


@click.command()
@click.argument("name", required=False, help="A member. None: every lockout.")
@click.pass_context
def clear_lockout(context: click.Context, name: str | None) -> None:
    """End a lockout, also at a running gate. A building's leader ends it at every door."""
    with open_register(context) as gate:
        gate.clear_lockout(name)
    print(f"Cleared the lockout of {name}." if name else "Cleared every lockout.")


@click.command()
@click.option("--to", default="neural", metavar="neural|mfcc", help="The front end to keep.")
@click.pass_context
def migrate(context: click.Context, to: str) -> None:
    """Erase the old voiceprints, once every member has moved to the neural model."""
    with open_gate(context) as gate:
        (building := Building(gate)).require_model_at_followers(to)
        gate.migrate(to)
        print(f"The store now holds only voiceprints of the {to} front end.")
        if building.role == "leader" and to != "mfcc":
            print("A follower that is out of touch needs the model too; see `voicegate building status`.")
