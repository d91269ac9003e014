"""backup, restore, export and import."""

from pathlib import Path
from typing import Annotated

import typer

from voicegate.building.building import Building
from voicegate.cli.common import count_members, gate_of, settings_of, tell_unheard
from voicegate.gate import backups
from voicegate.gate.gate import Gate
from voicegate.gate.log import readable_time
from voicegate.store import keys
from voicegate.store.transfer import Transfer

File = Annotated[Path, typer.Argument()]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite members who are enrolled here.")]
Readmit = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Take this person as the copy has them, whatever has changed since."),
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
    done = backups.restore(settings_of(context), file, replace, readmit or ())
    if done.set_aside:
        print(f"Moved the corrupt store to {done.set_aside}. It may hold voiceprints; delete it when all is well.")
    with gate_of(context) as gate:
        print(f"Restored {count_members(len(gate.members()))}.")
        _tell_exceptions(done)
        if not done.knew_removals:
            _tell_what_to_check(gate, done)
        tell_unheard(gate)


def _tell_what_to_check(gate: Gate, done: Transfer) -> None:
    building = Building(gate)
    admitted = [member.name for member in gate.members() if member.barred not in ("disabled", "expired")]
    dated = f" dates from {readable_time(done.dated)} and" if done.dated else ""
    print(f"This store cannot know who was removed, limited or replaced after the backup, which{dated} admits:")
    print(*(f"    {name}" for name in admitted or ["nobody"]), sep="\n")
    if building.role == "follower":
        print("The building's leader puts that right as soon as `voicegate building sync` reaches it.")
    else:
        print("Check that list, and `voicegate remove` anyone who has left.")
    if clients := keys.allowed_clients(gate.store.database):
        print("These keys may subscribe:", *(f"    {name}" for name in clients), sep="\n")
        print("Check that list too, and `voicegate keys revoke` any that was revoked after the backup.")
    if done.took_password:
        print("The console has the backup's password. If you changed it since, run `voicegate console password`.")
    if building.role == "leader":
        print(
            f"Its followers are {', '.join(building.door_names()[1:]) or 'none'}; revoke any that is no longer yours."
        )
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
        tell_unheard(gate)


def _tell_exceptions(done: Transfer) -> None:
    if done.erased:
        print(f"Erased, as the backup lacks them: {', '.join(done.erased)}. They must enrol again.")
    if done.kept_limits:
        print(f"Kept the newer limits of: {', '.join(sorted(done.kept_limits))}. `voicegate allow` changes them.")
    if done.kept_voices:
        print(f"Kept the newer voiceprints of: {', '.join(sorted(done.kept_voices))}.")
    if done.conflicts:
        print("Check these, as neither this store nor the copy is known to be newer:")
        print(*(f"    {conflict}" for conflict in done.conflicts), sep="\n")
    for name, doors in done.unknown_doors.items():
        print(
            f"{name} is limited to doors that are not here: {', '.join(doors)}. `voicegate allow --door` changes that."
        )
    if done.held_back:
        who = ", ".join(f"{name} ({why})" for name, why in done.held_back.items())
        print(f"Held back: {who}. To let someone in again, repeat this with --replace --readmit NAME.")
