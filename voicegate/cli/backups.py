"""backup, restore, export and import."""

from pathlib import Path
from typing import Annotated

import typer

from voicegate.building.building import Building
from voicegate.cli.common import count_members, gate_of, settings_of
from voicegate.library.backups import set_aside_if_corrupt
from voicegate.library.log import readable_time
from voicegate.store.transfer import Transfer

File = Annotated[Path, typer.Argument()]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite members who are enrolled here.")]
Readmit = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Let this removed, disabled or expired person back in.")
]


def backup(context: typer.Context, file: File) -> None:
    """Copy the whole store to FILE. The gate may be running."""
    with gate_of(context) as gate:
        gate.backup(file)
        print(
            f"Backed up {count_members(len(gate.members()))} to {file}. It holds voiceprints and keys; keep it private."
        )


def restore(context: typer.Context, file: File, replace: Replace = False, readmit: Readmit = None) -> None:
    """Bring back the members of a backup, but not those shut out since. The gate may be running."""
    if aside := set_aside_if_corrupt(settings_of(context), file):
        print(f"Moved the corrupt store to {aside}. It may hold voiceprints; delete it when all is well.")
    with gate_of(context) as gate:
        done = gate.restore(file, replace=replace, readmit=readmit or ())
        members, building = gate.members(), Building(gate)
        role, doors = building.role, building.door_names()[1:]
    print(f"Restored {count_members(len(members))}.")
    _tell_exceptions(done)
    if not done.knew_removals:
        admitted = [member.name for member in members if member.barred not in ("disabled", "expired")]
        dated = f" dates from {readable_time(done.dated)} and" if done.dated else ""
        print(f"This store cannot know who was removed after the backup, which{dated} admits:")
        print(*(f"    {name}" for name in admitted or ["nobody"]), sep="\n")
        if role == "follower":
            print("The building's leader puts that right as soon as `voicegate building sync` reaches it.")
        else:
            print("Check that list, and `voicegate remove` anyone who has left.")
        if role == "leader":
            print(f"Its followers are {', '.join(doors) or 'none'}; revoke any that is no longer yours.")
            print("Once `voicegate building sync` runs, they tell it who has been shut out since.")


def export(
    context: typer.Context, file: File, names: Annotated[list[str] | None, typer.Argument(help="None: all.")] = None
) -> None:
    """Write members to FILE, for another gate to import."""
    with gate_of(context) as gate:
        print(f"Exported {', '.join(gate.export(file, names or ()))} to {file}. It holds voiceprints; keep it private.")


def import_members(context: typer.Context, file: File, replace: Replace = False, readmit: Readmit = None) -> None:
    """Add the members of an export, but not those shut out here."""
    with gate_of(context) as gate:
        done = gate.import_members(file, replace=replace, readmit=readmit or ())
    print(f"Imported {', '.join(done.admitted) or 'nobody'}.")
    _tell_exceptions(done)


def _tell_exceptions(done: Transfer) -> None:
    if done.erased:
        print(f"Erased, as the backup lacks them: {', '.join(done.erased)}. They must enrol again.")
    if done.kept_limits:
        print(f"Kept the newer limits of: {', '.join(sorted(done.kept_limits))}. `voicegate allow` changes them.")
    if done.held_back:
        who = ", ".join(f"{name} ({why})" for name, why in done.held_back.items())
        print(f"Held back: {who}. To let someone in again, repeat this with --replace --readmit NAME.")
