"""The `service` commands install and remove the systemd services."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from voicegate.consumers.relay.wiring import HOW_TO_FIND_OUT, PolarityUnknown
from voicegate.tools.installer.install import InstallPlan, plan_install, plan_uninstall
from voicegate.tools.installer.options import InstallOptions
from voicegate.tools.installer.target import Target

app = typer.Typer(help="Install or remove the systemd services.")
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the steps and change nothing.")]
RootOption = Annotated[Path, typer.Option(metavar="DIR", help="Work on the system mounted there, and start nothing.")]


@app.command()
def install(
    hands_free: Annotated[
        bool | None, typer.Option("--hands-free/--challenge", help="Hands-free opens to a recording of a member.")
    ] = None,
    lock: Annotated[bool, typer.Option("--lock", help="Add the lock service.")] = False,
    relay_pin: Annotated[int | None, typer.Option(min=0, help="The relay's GPIO number. Implies --lock.")] = None,
    relay_chip: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The pin's GPIO chip, if this is no Raspberry Pi.")
    ] = None,
    active_high: Annotated[
        bool | None, typer.Option("--active-high/--active-low", help="The pin's level that closes the relay.")
    ] = None,
    kiosk: Annotated[bool, typer.Option("--kiosk", help="Add the kiosk service.")] = False,
    mqtt: Annotated[bool, typer.Option("--mqtt", help="Add the MQTT bridge.")] = False,
    console: Annotated[bool, typer.Option("--console", help="Add the owner's console.")] = False,
    building: Annotated[bool, typer.Option("--building", help="Add the sync between a building's doors.")] = False,
    reader: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="Add the badge reader, from `voicegate reader --list`.")
    ] = None,
    backups: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Back the store up there each day.")] = None,
    dry_run: DryRunOption = False,
    root: RootOption = Path("/"),
) -> None:
    """Set up the users, folders, config, models and units, and start the gate. Safe to run again."""
    services = {
        "lock": lock or relay_pin is not None,
        "kiosk": kiosk,
        "mqtt": mqtt,
        "console": console,
        "sync": building,
    }
    chosen = frozenset(name for name in services if services[name])
    options = InstallOptions(chosen, hands_free, relay_pin, relay_chip, active_high, reader, backups)
    target = _target(root, dry_run)
    try:
        plan = plan_install(target, options, dry_run)
    except PolarityUnknown as unknown:
        if not sys.stdin.isatty():
            raise
        plan = plan_install(target, replace(options, active_high=_ask_polarity(unknown.pin)), dry_run)
    _carry_out(plan, dry_run)


@app.command()
def uninstall(dry_run: DryRunOption = False, root: RootOption = Path("/")) -> None:
    """Stop and remove the services. The voiceprints, config and models stay."""
    _carry_out(plan_uninstall(_target(root, dry_run)), dry_run)


def _target(root: Path, dry_run: bool) -> Target:
    target = Target(root)
    if not dry_run:
        target.require_rights()
    return target


def _ask_polarity(pin: int) -> bool:
    """Asks which level closes the relay, until the answer is clear. Returns True for high."""
    print(f"Which level closes the relay on pin {pin}? The wrong one holds the door open.\n{HOW_TO_FIND_OUT}")
    while (answer := typer.prompt("Type high or low").strip().lower()) not in ("high", "low"):
        pass
    return bool(answer == "high")


def _carry_out(plan: InstallPlan, dry_run: bool) -> None:
    """Prints each step of the plan and, unless this is a dry run, takes it."""
    for step in plan.steps:
        print(f"{'Would: ' * dry_run}{step.title}", flush=True)
        if not dry_run and (warning := step.take()):
            print(f"Warning: {warning}")
    for line in () if dry_run else plan.outcome:
        print(line)
    for warning in plan.warnings:
        print(f"Warning: {warning}")
