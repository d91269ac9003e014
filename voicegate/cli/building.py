"""The `building` commands let several doors share their members.

Those that need the optional mqtt extra import their code only after they have checked that it is installed.
"""

import dataclasses
from pathlib import Path

import click
import msgspec

from voicegate.building.building import Building, DoorStatus
from voicegate.building.health import current_health
from voicegate.building.logs import without_control_characters
from voicegate.cli.common import file_named_after, json_option, open_gate, settings_of, until_stopped
from voicegate.cli.output import print_json, print_note, print_table
from voicegate.errors import VoicegateError
from voicegate.system.extras import require_extra


@click.group(no_args_is_help=False)
def app() -> None:
    """Share members between doors: one leads, and the others follow through an MQTT broker."""


door_argument = click.argument("door", help="The follower's name.")
broker_option = click.option(
    "--broker", metavar="HOST[:PORT]", help="A broker with no password or TLS, in place of the config's."
)
_KEEP_RUNNING = "Keep `voicegate building sync` running here; `voicegate service install --building` does that."


@app.command()
@click.argument("door", help="A name for the new door.")
@click.argument("file", required=False, type=Path, help="The file to write. By default DOOR.invite, here.")
@broker_option
@click.pass_context
def invite(context: click.Context, door: str, file: Path | None, broker: str | None) -> None:
    """At the leader: write the invitation that another door joins with."""
    require_extra("mqtt")
    from voicegate.building import joining

    file = file or file_named_after(door, ".invite")
    with open_gate(context) as gate:
        joining.invite(gate, door, file, broker)
    print(f"Wrote {file}; it is secret until used. Move it to that door, and run `voicegate building join FILE` there.")
    print("Members may use that door unless `voicegate allow NAME --door DOOR` names others.")
    print(_KEEP_RUNNING)


@app.command()
@click.argument("file", type=Path, help="The invitation.")
@broker_option
@click.option("--replace", is_flag=True, help="Give up the members enrolled here.")
@click.pass_context
def join(context: click.Context, file: Path, broker: str | None, replace: bool) -> None:
    """At a new door: follow the leader that wrote FILE."""
    require_extra("mqtt")
    from voicegate.building import joining

    with open_gate(context) as gate:
        invitation = joining.join(gate, file, broker, replace, print_note)
        print(f"This door now follows {invitation.leader}, as {invitation.door}. You can delete {file}.")
        if gate.settings.gate.name != invitation.door:
            print(f"Its own events still call it {gate.settings.gate.name}; [gate] name sets that.")
    print(_KEEP_RUNNING)


@app.command()
@click.pass_context
def sync(context: click.Context) -> None:
    """Keep this door in step. Run it beside the gate, at the leader and at each follower."""
    require_extra("mqtt")
    from voicegate.building.sync import run_sync

    with until_stopped():
        run_sync(settings_of(context))


@app.command()
@json_option
@click.pass_context
def status(context: click.Context, as_json: bool) -> None:
    """Show the doors, how stale each is, and what is wrong. For monitoring, use `voicegate status`."""
    with open_gate(context) as gate:
        doors = Building(gate).doors()
        if doors[0].state != "single":
            doors[0] = dataclasses.replace(doors[0], health=current_health(gate.settings))
    if as_json:
        print_json(msgspec.to_builtins(doors))
    elif doors[0].state == "single":
        print("This door is in no building. `voicegate building invite DOOR` makes it a leader.")
    else:
        rows = ([door.name + " (here)" * door.here, door.summary, _describe_gate(door)] for door in doors)
        print_table(["door", "sync", "gate"], rows)
        for door in doors:
            if door.problem:
                print(f"{door.name}: {door.problem}")
            if door.still_admits:
                print(door.still_admits)


def _describe_gate(door: DoorStatus) -> str | None:
    """Returns the state that a door last reported for its gate, or None if it has reported none."""
    if (health := door.health) is None:
        return None
    return without_control_characters(
        ", ".join(filter(None, [health.state, health.fault, "lockout" * bool(health.lockouts)]))
    )


@app.command()
@door_argument
@click.pass_context
def revoke(context: click.Context, door: str) -> None:
    """At the leader: cut a door off. It erases its members as soon as it hears."""
    with open_gate(context) as gate:
        Building(gate).revoke(door)
    print(f"Revoked {door}. It erases its members once it hears of this; until then it goes on admitting them.")


@app.command()
@door_argument
@click.pass_context
def confirm(context: click.Context, door: str) -> None:
    """At a restored leader: admit a door that was invited after the backup."""
    with open_gate(context) as gate:
        Building(gate).confirm(door)
    print(f"{door} follows this door again.")


@app.command()
@click.option("--keep-members", is_flag=True, help="Go on admitting them, managed here.")
@click.option("--erase-members", is_flag=True, help="Start with nobody.")
@click.pass_context
def leave(context: click.Context, keep_members: bool, erase_members: bool) -> None:
    """At a follower: become a single door again."""
    if keep_members == erase_members:
        raise VoicegateError("Say what becomes of this door's members: give --keep-members or --erase-members.")
    with open_gate(context) as gate:
        Building(gate).leave(keep_members)
    print("This door is on its own. Run `voicegate building revoke` at the leader too.")


@app.command()
@click.argument("address", help="HOST, HOST:PORT, or config.")
@click.pass_context
def broker(context: click.Context, address: str) -> None:
    """Change the broker that this door uses."""
    with open_gate(context) as gate:
        Building(gate).set_broker(address)
    print("Changed. Every door of the building must use the same broker.")
