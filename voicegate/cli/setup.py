"""config, model, doctor and service."""

from pathlib import Path
from typing import Annotated

import typer

from voicegate.cli.common import Json, print_json, print_table, settings_of, tell
from voicegate.errors import VoicegateError

service = typer.Typer(help="Install or remove the systemd services.")
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the steps and change nothing.")]
Root = Annotated[Path, typer.Option(metavar="DIR", help="Work on the system mounted there, and start nothing.")]


def config(
    context: typer.Context,
    as_json: Json = False,
    template: Annotated[bool, typer.Option("--template", help="Print a commented config.toml to start from.")] = False,
) -> None:
    """Show the settings in force, and where each came from."""
    import json
    import tomllib

    from voicegate.config.file import as_table, find_config, read_text, user_config
    from voicegate.files import shipped

    if template:
        print(shipped("config.toml").read_text(), end="")
        return
    settings, path = settings_of(context), find_config(context.obj)
    values, given = as_table(settings), tomllib.loads(read_text(path)) if path else {}
    if as_json:
        print_json({"file": path, "settings": values, "from_file": {name: list(keys) for name, keys in given.items()}})
        return
    print(f"Config file: {path or f'none (create {user_config()} to change a setting)'}")
    rows = [
        (
            f"[{section}] {key}",
            "unset" if value is None else json.dumps(value, ensure_ascii=False),
            "file" if key in given.get(section, ()) else "default",
        )
        for section, keys in values.items()
        for key, value in keys.items()
    ]
    print_table(["key", "value", "from"], rows)


def model(
    context: typer.Context,
    only: Annotated[str | None, typer.Argument(metavar="[speaker|words]", help="Just one of the two.")] = None,
) -> int:
    """Fetch the speaker model (28 MB) and the digit recogniser (113 MB), and check their hashes."""
    from voicegate import engine, hub

    models = {"speaker": hub.SPEAKER, "words": hub.WORDS}
    if only not in (None, *models):
        raise VoicegateError(f"There is no model {only!r}; say speaker or words.")
    settings, code = settings_of(context), 0
    for pinned in [models[only]] if only else models.values():
        try:
            if pinned is hub.SPEAKER and settings.voice.model:
                known = engine.load_frontend(settings, "neural").calibration
                print(f"The speaker model is {settings.voice.model}: {'calibrated' if known else 'to be tuned'}.")
            else:
                pinned.fetch(settings.store.models)
                print(f"The {pinned.title} is in {pinned.folder(settings.store.models)}, and its hash is right.")
        except VoicegateError as error:
            tell(f"voicegate: {error}")
            code = 2
    return code


def doctor(context: typer.Context) -> int:
    """Check the microphone, models, store, socket and clock, and list sound devices. Exits 1 if any check fails."""
    from voicegate.cli.doctor import examine
    from voicegate.config.file import find_config

    return examine(settings_of(context), find_config(context.obj))


@service.command()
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
    from voicegate.service.install import Installer

    wanted = {"lock": lock or relay_pin is not None, "kiosk": kiosk, "mqtt": mqtt}
    Installer(root, dry_run).install([name for name in wanted if wanted[name]], hands_free, relay_pin, active_high)


@service.command()
def uninstall(dry_run: DryRun = False, root: Root = Path("/")) -> None:
    """Stop and remove the services. The voiceprints, config and models stay."""
    from voicegate.service.install import Installer

    Installer(root, dry_run).uninstall()
