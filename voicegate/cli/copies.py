"""These commands copy the store: backup, backup-key, restore, export and import."""

from pathlib import Path

import click

from voicegate.building.building import Building
from voicegate.cli.common import config_of, hinting, open_gate, settings_of
from voicegate.cli.members import warn_of_unconfirmed_changes
from voicegate.cli.output import count_members
from voicegate.errors import AlreadyEnrolled, KeyNeeded
from voicegate.gate import backup_files, backups
from voicegate.gate.gate import Gate
from voicegate.gate.log import readable_time
from voicegate.store import keys
from voicegate.store.transfer import Transfer
from voicegate.system.config_file import user_config

_HOW_TO_REPLACE = "The option is --replace."
file_argument = click.argument("file", type=Path)
replace_option = click.option("--replace", is_flag=True, help="Overwrite members who are enrolled here.")
readmit_option = click.option(
    "--readmit",
    multiple=True,
    metavar="NAME",
    help="Take this person as the copy has them, whatever has changed since.",
)


@click.command()
@click.argument("file", required=False, type=Path, help="None: a dated file in the config's folder, with rotation.")
@click.pass_context
def backup(context: click.Context, file: Path | None) -> None:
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


@click.command()
@file_argument
@click.pass_context
def backup_key(context: click.Context, file: Path) -> None:
    """Encrypt every later backup, and write the key that opens them to FILE."""
    had_key, config = settings_of(context).store.backup_key, config_of(context) or user_config()
    backup_files.make_key(file, config)
    print(f"Set [store] backup_key in {config}, so later backups are encrypted.")
    print(f"Move {file} off this box, and keep it safe: without it, no such backup can be restored.")
    if had_key:
        print("Keep the earlier key too, for the backups that were made with it.")


@click.command()
@file_argument
@replace_option
@readmit_option
@click.option("--key", type=Path, metavar="FILE", help="The key of an encrypted backup.")
@click.pass_context
def restore(context: click.Context, file: Path, replace: bool, readmit: tuple[str, ...], key: Path | None) -> None:
    """Bring back the members of a backup, but not those shut out since. The gate may be running."""
    with hinting(AlreadyEnrolled, _HOW_TO_REPLACE), hinting(KeyNeeded, "The option is --key."):
        transfer = backups.restore(settings_of(context), file, replace, readmit, key=key)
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
    dated = f" has entries up to {readable_time(transfer.dated)} and" if transfer.dated else ""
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


@click.command()
@file_argument
@click.argument("names", nargs=-1, help="None: all.")
@click.pass_context
def export(context: click.Context, file: Path, names: tuple[str, ...]) -> None:
    """Write members to FILE, for another gate to import."""
    with open_gate(context) as gate:
        print(f"Exported {', '.join(gate.export(file, names))} to {file}. It holds voiceprints; keep it private.")


@click.command()
@file_argument
@replace_option
@readmit_option
@click.pass_context
def import_members(context: click.Context, file: Path, replace: bool, readmit: tuple[str, ...]) -> None:
    """Add the members of an export, but not those shut out here."""
    with open_gate(context) as gate, hinting(AlreadyEnrolled, _HOW_TO_REPLACE):
        transfer = gate.import_members(file, replace=replace, readmit=readmit)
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
