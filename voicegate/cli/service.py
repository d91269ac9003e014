"""service."""

from pathlib import Path
from typing import Annotated

import typer

from voicegate.service.install import Installer

app = typer.Typer(help="Install or remove the systemd services.")
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the steps and change nothing.")]
Root = Annotated[Path, typer.Option(metavar="DIR", help="Work on the system mounted there, and start nothing.")]


@app.command()
def install(
    hands_free: Annotated[
        bool | None, typer.Option("--hands-free/--challenge", help="Hands-free opens to a recording of a member.")
    ] = None,
    lock: Annotated[bool, typer.Option("--lock", help="Add the lock service.")] = False,
    relay_pin: Annotated[int | None, typer.Option(min=0, max=53, help="The relay's BCM pin. Implies --lock.")] = None,
    active_high: Annotated[
        bool | None, typer.Option("--active-high/--active-low", help="The pin's level that closes the relay.")
    ] = None,
    kiosk: Annotated[bool, typer.Option("--kiosk", help="Add the kiosk service.")] = False,
    mqtt: Annotated[bool, typer.Option("--mqtt", help="Add the MQTT bridge.")] = False,
    dry_run: DryRun = False,
    root: Root = Path("/"),
) -> None:
    """Set up the users, folders, config, models and units, and start the gate. Safe to run again."""

    wanted = {"lock": lock or relay_pin is not None, "kiosk": kiosk, "mqtt": mqtt}
    Installer(root, dry_run).install([name for name in wanted if wanted[name]], hands_free, relay_pin, active_high)


@app.command()
def uninstall(dry_run: DryRun = False, root: Root = Path("/")) -> None:
    """Stop and remove the services. The voiceprints, config and models stay."""

    Installer(root, dry_run).uninstall()
