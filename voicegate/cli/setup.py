"""config, model and trust-clock."""

import json
import tomllib
from typing import Annotated

import typer

from voicegate.cli.common import Json, config_of, gate_of, print_json, print_table, settings_of
from voicegate.gate.models import load_model, with_tuning
from voicegate.gate.moving import built_in_model_advice
from voicegate.recognition import download
from voicegate.store import models
from voicegate.system.config_file import as_table, read_text, user_config
from voicegate.system.files import shipped


def config(
    context: typer.Context,
    as_json: Json = False,
    template: Annotated[bool, typer.Option("--template", help="Print a commented config.toml to start from.")] = False,
) -> None:
    """Show the settings in force, and where each came from."""

    if template:
        print(shipped("config.toml").read_text(), end="")
        return
    settings, path = settings_of(context), config_of(context)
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


def model(context: typer.Context) -> None:
    """Fetch the speaker model (28 MB) and check its hash."""
    with gate_of(context) as gate:
        settings = gate.settings
        if settings.voice.model:
            found = with_tuning(load_model(settings, "neural"), models.stored(gate.store.database))
            state = "calibrated" if found.calibration.is_fitted else "to be tuned"
            print(f"The speaker model is {settings.voice.model}: {state}.")
        else:
            download.fetch_network(settings.store.models)
            print(f"The speaker model is {download.network_path(settings.store.models)}, and its hash is right.")
        if advice := built_in_model_advice(gate.door):
            print(advice)


def trust_clock(context: typer.Context) -> None:
    """Declare the clock right, although the store has records from its future."""
    with gate_of(context) as gate:
        gate.trust_clock()
    print("Dates and hours follow the clock again.")
