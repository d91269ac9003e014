"""The `enroll` command enrols one person at the microphone or from files, or a whole folder of people."""

from itertools import groupby
from pathlib import Path

import click
from rich.live import Live
from rich.table import Table
from rich.text import Text

from voicegate.cli.common import hinting, hours_option, open_gate, starts_option, until_option
from voicegate.cli.members import warn_of_unconfirmed_changes
from voicegate.cli.meters import bar, level_bar, rich_console, show_progress
from voicegate.cli.output import print_note
from voicegate.daemon.shared_microphone import chunks, open_microphone
from voicegate.errors import AlreadyEnrolled, VoicegateError
from voicegate.gate.enrolment import Enrolled, Enrolment
from voicegate.gate.folder_enrolment import FolderEnrolment
from voicegate.gate.gate import Gate
from voicegate.gate.guide import OPENING, TEST, Progress
from voicegate.gate.moving import not_yet_moved
from voicegate.store.access import AccessChange
from voicegate.system.language import translation
from voicegate.system.memory import keep_memory_off_disk


@click.command()
@click.argument("name", required=False, help="The member's name.")
@click.argument("files", nargs=-1, type=Path, help="Recordings. None: the microphone.")
@click.option(
    "--digits",
    multiple=True,
    metavar="ROW",
    help="The digits in a file, in any language. Repeat it, in the files' order.",
)
@click.option("--add", is_flag=True, help="Add a state of the voice: out of breath, a cold.")
@click.option("--replace", is_flag=True, help="Replace the member's voiceprints.")
@click.option("--neural", is_flag=True, help="Move a member to the neural model.")
@click.option("--folder", type=Path, metavar="DIR", help="Enrol everyone in it: a folder or a file for each name.")
@click.option("--door", "doors", multiple=True, metavar="DOOR", help="Let them use only this door. May repeat.")
@starts_option
@until_option
@hours_option
@click.option("--badge", multiple=True, metavar="NUMBER", help="Give them this badge. May repeat.")
@click.option("--consent", metavar="NOTE", help="Record how they gave their consent.")
@click.pass_context
def enroll(
    context: click.Context,
    name: str | None,
    files: tuple[Path, ...],
    digits: tuple[str, ...],
    add: bool,
    replace: bool,
    neural: bool,
    folder: Path | None,
    doors: tuple[str, ...],
    starts: str | None,
    until: str | None,
    hours: tuple[str, ...],
    badge: tuple[str, ...],
    consent: str | None,
) -> int:
    """Enrol a member, at the microphone or from files, or a folder of people."""
    keep_memory_off_disk()
    if (name is None) == (folder is None):
        raise VoicegateError("Give a name, or --folder DIR and no name. See --help.")
    if digits and not files:
        raise VoicegateError("--digits says what files hold; give the files too, or leave it out at the microphone.")
    if folder and badge:
        raise VoicegateError("A badge is one person's; give a folder's people theirs with `voicegate allow --csv`.")
    limits = AccessChange.of(starts, until, hours or None, doors or None, badge)
    with open_gate(context) as gate:
        if folder is not None:
            result = gate.enroll_folder(
                folder,
                add=add,
                replace=replace,
                for_migration=neural,
                consent=consent,
                starts=starts,
                until=until,
                hours=limits.hours,
                doors=limits.doors,
                progress=show_progress,
            )
            _print_folder_result(result)
            warn_of_unconfirmed_changes(gate)
            return 2 if result.failed else 0
        assert name is not None
        with hinting(AlreadyEnrolled, "The options are --add and --replace."):
            enrolment = gate.begin_enrolment(name, add=add, replace=replace, for_migration=neural)
        enrolment.check(consent, limits)
        if files:
            enrolment.add(files, digits=_digits_of_files(digits, len(files)))
            _finish(gate, enrolment, consent, limits)
        else:
            _enrol_at_microphone(gate, enrolment, consent, limits)
        warn_of_unconfirmed_changes(gate)
    return 0


def _digits_of_files(options: tuple[str, ...], files: int) -> list[str | None]:
    """An option may list several rows with commas. A dash marks other speech, as does having no row left."""
    rows = [None if row.strip() in ("", "-") else row for option in options for row in option.split(",")]
    return rows + [None] * (files - len(rows))


def _print_enrolled(enrolled: Enrolled) -> None:
    print(f"Enrolled {enrolled.name} from {enrolled.speech_seconds:.1f} s of speech ({enrolled.frontend}).", flush=True)
    if enrolled.has_digits:
        print("They can answer codes in the language in which they read the digits.", flush=True)


def _print_folder_result(result: FolderEnrolment) -> None:
    for enrolled in result.enrolled:
        _print_enrolled(enrolled)
        for note in enrolled.notes:
            print_note(f"{enrolled.name}: {note}")
    for path, reason in result.skipped.items():
        print(f"Skipped {path.name!r}: {reason}.", flush=True)
    for path, reason in result.failed.items():
        print_note(f"Failed {path.name!r}: {reason}")
    print(f"{len(result.enrolled)} enrolled, {len(result.skipped)} skipped, {len(result.failed)} failed.")


def _finish(gate: Gate, enrolment: Enrolment, consent: str | None, limits: AccessChange) -> None:
    """Saves the voiceprint and reports it. During a move to another model, it also says who is still to move."""
    enrolled = enrolment.finish(consent, limits)
    for note in enrolled.notes:
        print_note(note)
    _print_enrolled(enrolled)
    if (member := gate.member(enrolled.name)).permit.is_limited:
        print(f"They may come in: {member.permit}.")
    if not member.enabled:
        print("They are disabled; `voicegate enable` lets them in.")
    if len(member.models) > 1:
        waiting = not_yet_moved(gate.store, enrolment.model.id)
        print(f"Still to enrol with --neural: {', '.join(waiting)}." if waiting else "Now run `voicegate migrate`.")


def _enrol_at_microphone(gate: Gate, enrolment: Enrolment, consent: str | None, limits: AccessChange) -> None:
    """Records the person as they read the prompts, saves the voiceprint, and tests it on one more sentence."""
    _ = enrolment.model  # The model is loaded now, so that a missing one is reported before anyone reads aloud.
    words = translation(gate.settings.gate.language)
    with open_microphone(gate.settings) as source:
        print(words.gettext(OPENING), flush=True)
        terminal = rich_console()
        for step, progress in groupby(enrolment.listen(chunks(source)), lambda each: each.step):
            print(f"\n{step.problem}" if step.problem else "")
            print(step.heading, step.instruction)
            print(*(f"    {line}" for line in step.lines), sep="\n", flush=True)
            with Live(console=terminal, auto_refresh=False) as live:
                for each in progress:
                    live.update(_meters(each), refresh=terminal.is_terminal)
            if not terminal.is_terminal:
                print()
        _finish(gate, enrolment, consent, limits)
        print(words.gettext(TEST), flush=True)
        verdict = enrolment.try_out(chunks(source))
    if verdict.speaker == enrolment.name:
        print(f"Test passed: accepted as {verdict.speaker} after {verdict.speech_seconds:.1f} s of speech.")
    elif verdict.reason == "no_speech":
        print("No test sentence was heard, so the voiceprint is untested. The enrolment is saved.")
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
