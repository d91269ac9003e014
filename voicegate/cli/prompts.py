"""The `prompts` commands replace the gate's spoken prompts with recorded ones, and put the shipped ones back."""

from pathlib import Path

import click

from voicegate.cli.common import open_gate, settings_of
from voicegate.daemon import recorded_prompts
from voicegate.daemon.shared_microphone import chunks, open_microphone
from voicegate.system.language import translation
from voicegate.system.memory import keep_memory_off_disk


@click.group(no_args_is_help=False)
def app() -> None:
    """Record the gate's spoken prompts, in any language."""


_RESTART = "Restart the gate (for the service: `sudo systemctl restart 'voicegate*'`)."


@app.command()
@click.option("--folder", type=Path, metavar="DIR", help="Take a file for each prompt, and not the microphone.")
@click.pass_context
def record(context: click.Context, folder: Path | None) -> None:
    """Record ten short phrases and the ten digits. The speaker must not be a member."""
    keep_memory_off_disk()
    with open_gate(context) as gate:
        gate.door.members(create=True)
        roster, words = gate.door.roster(), translation(gate.settings.gate.language)

        def ask(text: str, problem: str | None) -> None:
            print(*filter(None, [problem, f"    {words.gettext(text)}"]), sep="\n", flush=True)

        if folder:
            prompts = recorded_prompts.from_files(folder)
        else:
            with open_microphone(gate.settings) as source:
                print("The speaker must not be a member. Say each line in your language, and pause after it.")
                prompts = recorded_prompts.from_microphone(chunks(source), roster, ask)
        recorded_prompts.save(gate.settings, prompts, gate.door.roster())
    print(f"The prompts are saved in {recorded_prompts.folder_of(gate.settings)}. {_RESTART}")


@app.command()
@click.pass_context
def reset(context: click.Context) -> None:
    """Erase the recorded prompts, so that the gate speaks with its own voice again."""
    was_recorded = recorded_prompts.remove(settings_of(context))
    print(f"The recorded prompts are erased. {_RESTART}" if was_recorded else "No prompts were recorded.")
