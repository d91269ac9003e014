"""The `allow` command sets one person's dates, hours, doors and badges, or everyone's from a sheet."""

from pathlib import Path

import click

from voicegate.cli.common import hinting, hours_option, open_gate, starts_option, until_option
from voicegate.cli.members import warn_of_unconfirmed_changes
from voicegate.errors import NotEnrolled, VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.sheet.plan import SheetReport
from voicegate.store.doors import describe
from voicegate.store.members import Member


@click.command()
@click.argument("name", required=False, help="The member's name.")
@starts_option
@until_option
@hours_option
@click.option("--door", multiple=True, help="A door of the building, or all. Repeat it; they replace the old doors.")
@click.option("--badge", multiple=True, metavar="NUMBER", help="Give them this badge too.")
@click.option("--drop-badge", multiple=True, metavar="NUMBER", help="Withdraw this badge, or all.")
@click.option("--new", is_flag=True, help="The name is of someone who will enrol later.")
@click.option(
    "--csv", "sheet", type=Path, metavar="FILE", help="A sheet with name, and any of from, until, hours, doors, badge."
)
@click.option("--dry-run", is_flag=True, help="Only show what the sheet would change.")
@click.option("--disable-missing", is_flag=True, help="Disable those who are in no row of the sheet.")
@click.pass_context
def allow(
    context: click.Context,
    name: str | None,
    starts: str | None,
    until: str | None,
    hours: tuple[str, ...],
    door: tuple[str, ...],
    badge: tuple[str, ...],
    drop_badge: tuple[str, ...],
    new: bool,
    sheet: Path | None,
    dry_run: bool,
    disable_missing: bool,
) -> None:
    """Set dates, weekly hours in local time, doors and badges. What is not given stays as it is."""
    has_change = (starts, until) != (None, None) or any([hours, door, badge, drop_badge, new])
    if (name is None) == (sheet is None) or (has_change if sheet else dry_run or disable_missing):
        raise VoicegateError("Give a name and its limits, or else --csv FILE and the options for a sheet. See --help.")
    with open_gate(context) as gate:
        if sheet:
            _print_report(gate.apply_sheet(sheet, disable_missing=disable_missing, dry_run=dry_run), dry_run)
        elif name is not None:
            with hinting(NotEnrolled, "For someone who will enrol later, add --new."):
                if has_change:
                    gate.allow(
                        name,
                        starts=starts,
                        until=until,
                        hours=hours or None,
                        doors=door or None,
                        badges=badge,
                        drop_badges=drop_badge,
                        new=new,
                    )
                _print_access(gate, gate.store.person(name), bool(door), bool(drop_badge))
        if not dry_run:
            warn_of_unconfirmed_changes(gate)


def _print_access(gate: Gate, member: Member, show_doors: bool, show_badges: bool) -> None:
    where = f", at {describe(member.doors, gate.settings.gate.name)}" if show_doors or member.doors is not None else ""
    sentences = [
        f"{member.name} may come in: {member.permit}{where}.",
        f"Badges: {', '.join(member.badges) or 'none'}." if show_badges or member.badges else "",
        "But they are disabled." * (not member.enabled),
        "They have yet to enrol." * (not member.voiceprints),
    ]
    print(*filter(None, sentences))


def _print_report(report: SheetReport, dry_run: bool) -> None:
    for change in report.changes:
        print(f"{change.name}: {', '.join(change.differences)}")
    for remark in report.remarks():
        print(remark)
    counts = f"{len(report.changes)} changed, {report.unchanged} unchanged"
    print(f"Nothing was stored. It would leave {counts}." if dry_run else f"{counts}.")
