"""config, model and trust-clock."""

import json
import tomllib
from typing import Annotated

import typer

from voicegate.cli.common import Json, config_of, gate_of, print_json, print_table, settings_of
from voicegate.config.file import as_table, read_text, user_config
from voicegate.errors import VoicegateError
from voicegate.library.frontends import load_frontend
from voicegate.models import hub
from voicegate.system.files import shipped
from voicegate.voice.frontends import BEST
from voicegate.words.network import Network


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


def model(
    context: typer.Context,
    only: Annotated[str | None, typer.Argument(metavar="[speaker|words]", help="Just one of the two.")] = None,
) -> None:
    """Fetch the speaker model (28 MB) and check its hash. The digit recogniser is built in, and is only checked."""

    if only not in (None, "speaker", "words"):
        raise VoicegateError(f"There is no model {only!r}; say speaker or words.")
    settings = settings_of(context)
    if only != "speaker":
        Network()
        print("The digit recogniser is built in, and loads.")
    if only == "words":
        return
    if settings.voice.model:
        known = load_frontend(settings, BEST.name).calibration
        print(f"The speaker model is {settings.voice.model}: {'calibrated' if known else 'to be tuned'}.")
    else:
        hub.SPEAKER.fetch(settings.store.models)
        print(f"The speaker model is in {hub.SPEAKER.folder(settings.store.models)}, and its hash is right.")


def trust_clock(context: typer.Context) -> None:
    """Declare the clock right, although the store has records from its future."""
    with gate_of(context) as gate:
        gate.trust_clock()
    print("Dates and hours follow the clock again.")
