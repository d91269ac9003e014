"""doctor."""

from typing import Annotated

import msgspec
import typer

from voicegate.cli.common import Json, config_of, print_json, settings_of, until_stopped
from voicegate.system.memory import keep_memory_off_disk
from voicegate.tools.doctor.examine import examine, examine_all_but_lock


def doctor(
    context: typer.Context,
    tone: Annotated[bool, typer.Option("--tone", help="Play a tone, and check that the microphone hears it.")] = False,
    pulse: Annotated[bool, typer.Option("--pulse", help="Pulse the relay, which opens the door.")] = False,
    as_json: Json = False,
    without_lock: Annotated[bool, typer.Option("--without-lock", hidden=True)] = False,
) -> int:
    """Check the sound devices, models, store, socket, clock, swap and relay. Exits 1 if any check fails."""
    settings, failed = settings_of(context), False
    keep_memory_off_disk()  # it listens to the microphone
    if without_lock:
        findings = examine_all_but_lock(settings, tone)
    else:
        findings = examine(settings, config_of(context), tone=tone, pulse=pulse)
    with until_stopped():
        for finding in findings:
            failed |= finding.mark == "FAIL"
            if as_json:
                print_json(msgspec.to_builtins(finding))
            else:
                print(f"{finding.mark:4}  {finding.title:11}  {finding.text}", flush=True)
        return int(failed)
    return 130
