"""These commands read the audit log and copy the store: log, backup, backup-key, restore, export and import."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from voicegate.building.building import Building
from voicegate.cli.common import JsonOption, config_of, hinting, open_gate, settings_of
from voicegate.cli.members import warn_of_unconfirmed_changes
from voicegate.cli.output import count_members, print_json_list
from voicegate.errors import AlreadyEnrolled, KeyNeeded
from voicegate.gate import backup_files, backups
from voicegate.gate.gate import Gate
from voicegate.gate.log import OUTCOMES, as_csv, as_line, as_row, read_log, readable_time
from voicegate.store import audit, keys
from voicegate.store.transfer import Transfer
from voicegate.system.config_file import user_config

_HOW_TO_REPLACE = "The option is --replace."
FileArgument = Annotated[Path, typer.Argument()]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Overwrite members who are enrolled here.")]
ReadmitOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Take this person as the copy has them, whatever has changed since."),
]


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
    nearest: Annotated[str | None, typer.Option(help="Only rejects whose voice was nearest to this member's.")] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the audit log of decisions, alerts and changes."""
    with open_gate(context) as gate:
        database, this_door = gate.store.database, gate.settings.first_gate
        entries = read_log(database, this_door, name, since, until, outcome, reason, door, nearest=nearest)
        if as_json:
            print_json_list(map(as_row, entries))
        elif csv:
            sys.stdout.writelines(as_csv(entries))
        else:
            many_doors = bool(audit.other_doors(database))
            sys.stdout.writelines(f"{as_line(entry, many_doors)}\n" for entry in entries)


def backup(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="None: a dated file in the config's folder, with rotation.")
    ] = None,
) -> None:
    """Copy the whole store to FILE. The gate may be running."""
    with open_gate(context) as gate:
        if file:
            gate.backup(file)
        else:
            file = backups.backup_with_rotation(gate.door)
        care = (
            "It is encrypted." if gate.settings.store.backup_key else "It holds voiceprints and keys; keep it private."
        )
        print(f"Backed up {count_members(len(gate.members()))} to {file}. {care}")


def backup_key(context: typer.Context, file: FileArgument) -> None:
    """Encrypt every later backup, and write the key that opens them to FILE."""
    had_key, config = settings_of(context).store.backup_key, config_of(context) or user_config()
    backup_files.make_key(file, config)
    print(f"Set [store] backup_key in {config}, so later backups are encrypted.")
    print(f"Move {file} off this box, and keep it safe: without it, no such backup can be restored.")
    if had_key:
        print("Keep the earlier key too, for the backups that were made with it.")


def restore(
    context: typer.Context,
    file: FileArgument,
    replace: ReplaceOption = False,
    readmit: ReadmitOption = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The key of an encrypted backup.")] = None,
) -> None:
    """Bring back the members of a backup, but not those shut out since. The gate may be running."""
    with hinting(AlreadyEnrolled, _HOW_TO_REPLACE), hinting(KeyNeeded, "The option is --key."):
        transfer = backups.restore(settings_of(context), file, replace, readmit or (), key=key)
    if transfer.set_aside:
        print(f"Moved the corrupt store to {transfer.set_aside}. It may hold voiceprints; delete it when all is well.")
    with open_gate(context) as gate:
        print(f"Restored {count_members(len(gate.members()))}.")
        _print_exceptions(transfer)
        if not transfer.knew_removals:
            _print_what_to_check(gate, transfer)
        warn_of_unconfirmed_changes(gate)


def _print_what_to_check(gate: Gate, transfer: Transfer) -> None:
    """After a lost store is restored, lists who has access again, since later removals were lost with the store."""
    building = Building(gate)
    admitted = [member.name for member in gate.members() if member.barred not in ("disabled", "expired")]
    dated = f" dates from {readable_time(transfer.dated)} and" if transfer.dated else ""
    print(f"This store cannot know who was removed, limited or replaced after the backup, which{dated} admits:")
    print(*(f"    {name}" for name in admitted or ["nobody"]), sep="\n")
    if building.role == "follower":
        print("The building's leader puts that right as soon as `voicegate building sync` reaches it.")
    else:
        print("Check that list, and `voicegate remove` anyone who has left.")
    if clients := keys.allowed_clients(gate.store.database):
        print("These keys may subscribe:", *(f"    {name}" for name in clients), sep="\n")
        print("Check that list too, and `voicegate keys revoke` any that was revoked after the backup.")
    if transfer.took_password:
        print("The console has the backup's password. If you changed it since, run `voicegate console password`.")
    if building.role == "leader":
        print(
            f"Its followers are {', '.join(building.door_names()[1:]) or 'none'}; revoke any that is no longer yours."
        )
        print("Once `voicegate building sync` runs, they tell it who has been shut out since.")


def export(
    context: typer.Context,
    file: FileArgument,
    names: Annotated[list[str] | None, typer.Argument(help="None: all.")] = None,
) -> None:
    """Write members to FILE, for another gate to import."""
    with open_gate(context) as gate:
        print(f"Exported {', '.join(gate.export(file, names or ()))} to {file}. It holds voiceprints; keep it private.")


def import_members(
    context: typer.Context, file: FileArgument, replace: ReplaceOption = False, readmit: ReadmitOption = None
) -> None:
    """Add the members of an export, but not those shut out here."""
    with open_gate(context) as gate, hinting(AlreadyEnrolled, _HOW_TO_REPLACE):
        transfer = gate.import_members(file, replace=replace, readmit=readmit or ())
        print(f"Imported {', '.join(transfer.admitted) or 'nobody'}.")
        _print_exceptions(transfer)
        warn_of_unconfirmed_changes(gate)


def _print_exceptions(transfer: Transfer) -> None:
    """Prints each way in which the result of a restore or an import differs from the file that it came from."""
    if transfer.erased:
        print(f"Erased, as the backup lacks them: {', '.join(transfer.erased)}. They must enrol again.")
    if transfer.stay_erased:
        print(
            f"Left out {transfer.stay_erased} who had been erased. The file still holds them; delete it when you can."
        )
    if transfer.kept_limits:
        print(f"Kept the newer limits of: {', '.join(sorted(transfer.kept_limits))}. `voicegate allow` changes them.")
    if transfer.kept_voices:
        print(f"Kept the newer voiceprints of: {', '.join(sorted(transfer.kept_voices))}.")
    if transfer.conflicts:
        print("Check these, as neither this store nor the copy is known to be newer:")
        print(*(f"    {conflict}" for conflict in transfer.conflicts), sep="\n")
    for name, doors in transfer.unknown_doors.items():
        print(
            f"{name} is limited to doors that are not here: {', '.join(doors)}. `voicegate allow --door` changes that."
        )
    if transfer.held_back:
        who = ", ".join(f"{name} ({why})" for name, why in transfer.held_back.items())
        print(f"Held back: {who}. To let someone in again, repeat this with --replace --readmit NAME.")
