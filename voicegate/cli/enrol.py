"""enroll."""

from pathlib import Path
from typing import Annotated

import typer
from rich.live import Live
from rich.table import Table
from rich.text import Text

from voicegate.bus.listening import chunks, open_microphone
from voicegate.cli.common import Name, console, gate_of, tell
from voicegate.cli.meters import bar, level_bar
from voicegate.library.enrolling import PROMPTS, Enrolling, Progress
from voicegate.library.gate import Gate


def enroll(
    context: typer.Context,
    name: Name,
    files: Annotated[list[Path] | None, typer.Argument(help="Recordings. None: the microphone.")] = None,
    add: Annotated[bool, typer.Option("--add", help="Add a state of the voice: out of breath, a cold.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the member's voiceprints.")] = False,
    neural: Annotated[bool, typer.Option("--neural", help="Enrol again, for `voicegate migrate`.")] = False,
) -> None:
    """Enrol a member, at the microphone or from files."""
    with gate_of(context) as gate:
        enrolling = gate.begin_enrolment(name, add=add, replace=replace, for_migration=neural)
        if files:
            enrolling.add(files)
            _finish(gate, enrolling)
        else:
            _at_the_microphone(gate, enrolling)


def _finish(gate: Gate, enrolling: Enrolling) -> None:
    enrolled = enrolling.finish()
    for note in enrolled.notes:
        tell(note)
    print(f"Enrolled {enrolled.name} from {enrolled.speech_seconds:.1f} s of speech ({enrolled.frontend}).", flush=True)
    if enrolling.staged:
        waiting = [member.name for member in gate.members() if not member.staged]
        print(f"Still to enrol with --neural: {', '.join(waiting)}." if waiting else "Now run `voicegate migrate`.")


def _at_the_microphone(gate: Gate, enrolling: Enrolling) -> None:
    _ = enrolling.frontend  # a missing model must show before anyone reads aloud
    with open_microphone(gate.settings) as source:
        print("Stand where you will stand at the door, and read aloud until the bar is full:\n")
        print(*(f"    {prompt}" for prompt in PROMPTS), "", sep="\n", flush=True)
        screen = console()
        with Live(console=screen, auto_refresh=False) as live:
            for progress in enrolling.listen(chunks(source)):
                live.update(_meters(progress), refresh=screen.is_terminal)
        if not screen.is_terminal:
            print()
        _finish(gate, enrolling)
        print("Now a test: say any sentence, as you would at the door.", flush=True)
        verdict = enrolling.try_out(chunks(source))
    if verdict.speaker == enrolling.name:
        print(f"Test passed: accepted as {verdict.speaker} after {verdict.speech_seconds:.1f} s of speech.")
    else:
        cause = "another member" if verdict.accepted else verdict.reason
        print(f"Test not passed ({cause}). The enrolment is saved; extend it with --add or redo it with --replace.")


def _meters(progress: Progress) -> Table:
    heard, wanted = progress.speech_seconds, progress.wanted_seconds
    grid = Table.grid(padding=(0, 2))
    clipping = Text("too loud: step back", "red") if progress.too_loud else ""
    grid.add_row("level", level_bar(progress.level), f"{progress.level:4.0f} dBFS", clipping)
    grid.add_row("speech", bar(heard / wanted, "green"), f"{heard:4.1f} of {wanted:.0f} s")
    return grid
