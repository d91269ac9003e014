"""The `service` commands install and remove the systemd services."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from voicegate.consumers.relay.wiring import HOW_TO_FIND_OUT, PolarityUnknown
from voicegate.tools.installer.install import InstallPlan, plan_install, plan_uninstall
from voicegate.tools.installer.options import InstallOptions
from voicegate.tools.installer.target import Target


@click.group(no_args_is_help=False)
def app() -> None:
    """Install or remove the systemd services."""


dry_run_option = click.option("--dry-run", is_flag=True, help="Show the steps and change nothing.")
root_option = click.option(
    "--root", type=Path, default="/", metavar="DIR", help="Work on the system mounted there, and start nothing."
)


@app.command()
@click.option("--hands-free/--challenge", default=None, help="Hands-free opens to a recording of a member.")
@click.option("--lock", is_flag=True, help="Add the lock service.")
@click.option("--relay-pin", type=click.IntRange(0), help="The relay's GPIO number. Implies --lock.")
@click.option("--relay-chip", metavar="LABEL", help="The pin's GPIO chip, if this is no Raspberry Pi.")
@click.option("--active-high/--active-low", default=None, help="The pin's level that closes the relay.")
@click.option("--kiosk", is_flag=True, help="Add the kiosk service.")
@click.option("--mqtt", is_flag=True, help="Add the MQTT bridge.")
@click.option("--console", is_flag=True, help="Add the owner's console.")
@click.option("--building", is_flag=True, help="Add the sync between a building's doors.")
@click.option("--reader", metavar="DEVICE", help="Add the badge reader, from `voicegate reader --list`.")
@click.option("--backups", type=Path, metavar="FOLDER", help="Back the store up there each day.")
@dry_run_option
@root_option
def install(
    hands_free: bool | None,
    lock: bool,
    relay_pin: int | None,
    relay_chip: str | None,
    active_high: bool | None,
    kiosk: bool,
    mqtt: bool,
    console: bool,
    building: bool,
    reader: str | None,
    backups: Path | None,
    dry_run: bool,
    root: Path,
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
@dry_run_option
@root_option
def uninstall(dry_run: bool, root: Path) -> None:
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
    while (answer := click.prompt("Type high or low").strip().lower()) not in ("high", "low"):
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
