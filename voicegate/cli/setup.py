"""These commands try out, set up and check an installation: demo, config, model, trust-clock, status and doctor.

`demo`, `status` and `doctor` import their tools only when they run, so that the others start quickly.
"""

import json
import tomllib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click
import msgspec

from voicegate.cli.app import EXIT_INTERRUPTED
from voicegate.cli.common import config_of, json_option, open_gate, settings_of, until_stopped
from voicegate.cli.output import print_json, print_table
from voicegate.gate.models import load_model, with_tuning
from voicegate.gate.moving import built_in_model_advice
from voicegate.recognition import download
from voicegate.store import models
from voicegate.system.config_file import as_table, read_text, user_config
from voicegate.system.files import shipped_file
from voicegate.system.memory import keep_memory_off_disk

if TYPE_CHECKING:
    from voicegate.tools.doctor.findings import Finding


@click.command()
def demo() -> None:
    """Stream synthetic voices through a real gate. Needs no microphone or download."""
    from voicegate.tools.demo.show import run_demo

    run_demo()


@click.command()
@json_option
@click.option("--template", is_flag=True, help="Print a commented config.toml to start from.")
@click.pass_context
def config(context: click.Context, as_json: bool, template: bool) -> None:
    """Show the settings in force, and where each came from."""
    if template:
        print(shipped_file("config.toml").read_text(), end="")
        return
    settings, path = settings_of(context), config_of(context)
    values = as_table(settings)
    given = tomllib.loads(read_text(path)) if path else {}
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


@click.command()
@click.pass_context
def model(context: click.Context) -> None:
    """Fetch the speaker model (28 MB) and check its hash."""
    with open_gate(context) as gate:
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


@click.command()
@click.pass_context
def trust_clock(context: click.Context) -> None:
    """Declare the clock right, although the store has records from its future."""
    with open_gate(context) as gate:
        gate.trust_clock()
    print("Dates and hours follow the clock again.")


@click.command()
@json_option
@click.pass_context
def status(context: click.Context, as_json: bool) -> int:
    """Show whether the gate, the lock, the reader, every door and the backups work. Exits 1 if any does not."""
    from voicegate.tools.status import box_status

    return _print_findings(box_status(settings_of(context)), as_json)


@click.command()
@click.option("--tone", is_flag=True, help="Play a tone, and check that the microphone hears it.")
@click.option("--pulse", is_flag=True, help="Pulse the relay, which opens the door.")
@json_option
# The doctor passes this when it repeats itself as the service's user, in a child process.
@click.option("--without-lock", is_flag=True, hidden=True)
@click.pass_context
def doctor(context: click.Context, tone: bool, pulse: bool, as_json: bool, without_lock: bool) -> int:
    """Check the sound devices, models, store, socket, clock, swap and relay. Exits 1 if any check fails."""
    from voicegate.tools.doctor.examine import examine, examine_all_but_lock

    settings = settings_of(context)
    keep_memory_off_disk()  # The checks listen to the microphone, and audio must not reach the disk.
    if without_lock:
        findings = examine_all_but_lock(settings, tone)
    else:
        findings = examine(settings, config_of(context), tone=tone, pulse=pulse)
    with until_stopped():
        return _print_findings(findings, as_json)
    return EXIT_INTERRUPTED


def _print_findings(findings: "Iterable[Finding]", as_json: bool) -> int:
    """Prints each finding as it comes. Returns 1 if any is a failure, and otherwise 0."""
    failed = False
    for finding in findings:
        failed |= finding.mark == "FAIL"
        if as_json:
            print_json(msgspec.to_builtins(finding))
        else:
            print(f"{finding.mark:4}  {finding.title:11}  {finding.text}", flush=True)
    return int(failed)
