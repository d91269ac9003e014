"""evaluate and tune."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from voicegate.cli import common
from voicegate.cli.common import Json, config_of, gate_of, show_progress, tell
from voicegate.system.config_file import user_config
from voicegate.system.extras import has_extra, require_extra
from voicegate.system.files import require_folder_of
from voicegate.tools.evaluation.evaluate import evaluate as evaluate_folder
from voicegate.tools.evaluation.summary import SpeakerRow, Summary, summarise
from voicegate.tools.evaluation.tune import apply_tuning
from voicegate.tools.evaluation.tune import tune as tune_gate

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="SPEAKER/*.wav, or SPEAKER/enroll/* with SPEAKER/test/*.")]
Strangers = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FOLDER", help="A folder in DIR that is never enrolled, as one called strangers is. May repeat."
    ),
]
DEFAULT_REPORT = Path("voicegate-report.html")


def evaluate(
    context: typer.Context,
    folder: Folder,
    as_json: Json = False,
    frontend: Annotated[str | None, typer.Option(metavar="mfcc|neural", help="By default, the store's.")] = None,
    door_size: Annotated[int, typer.Option(min=1, help="Members at each door.")] = 4,
    strangers: Strangers = None,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help=f"By default {DEFAULT_REPORT}.")] = None,
) -> None:
    """Measure who gets in, on a folder of recordings. The store is not changed."""
    if report:
        require_extra("report")
        require_folder_of(report)
    with gate_of(context) as gate:
        evaluation = evaluate_folder(
            gate,
            folder,
            frontend=frontend,
            door_size=door_size,
            strangers=strangers or (),
            tell=tell,
            progress=show_progress,
        )
    summary = summarise(evaluation)
    if as_json:
        doors = [door.names for door in evaluation.doors]
        common.print_json({"frontend": evaluation.frontend, "doors": doors} | asdict(summary))
    else:
        _print_summary(str(evaluation), summary)
    if not has_extra("report"):
        tell("For an HTML report, run pip install '.[report]' in the voicegate checkout.")
        return
    from voicegate.tools.evaluation.report import render  # late: it needs the report extra

    (report or DEFAULT_REPORT).write_text(render(folder.resolve().name, evaluation, summary), "utf-8")
    tell(f"Wrote {report or DEFAULT_REPORT}.")


def _print_summary(description: str, summary: Summary) -> None:
    common.print_table(SpeakerRow.HEADINGS, [row.cells() for row in summary.speakers])
    print(f"\n{description} Ranges are 95% confidence intervals.")
    print(*(f"{label + ':':31}{value}" for label, value in summary.headlines().items()), sep="\n")
    troubles = [f"{row.speaker} got {row.trouble}." for row in summary.troubled]
    for title, lines in {"Trouble": summary.intrusions + troubles, "What to change": summary.advice}.items():
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")


def tune(
    context: typer.Context,
    folder: Folder,
    strangers: Strangers = None,
    write: Annotated[bool, typer.Option("--write", help="Put the setting in the config file.")] = False,
) -> None:
    """Recommend a setting for false_accept_rate's goal, from your members and recordings made at the door.

    A folder named after a member is tried against their enrolment. Other folders are strangers.
    """
    with gate_of(context) as gate:
        found = tune_gate(gate, folder, strangers=strangers or (), tell=tell, progress=show_progress)
    advice, rate, roster = found.advice, found.rate, common.count_members(found.members)
    print(
        f"{found.attempts} attempts by enrolled people and {found.comparisons} comparisons with others, for {roster}."
    )
    if advice.supported_rate > rate:
        basis = "the shipped calibration" if found.model.bundle else "extrapolation"
        print(
            f"That is too little data to support a false accept rate of {rate:g}: it can show no rate below "
            f"{advice.supported_rate:.2g}.\nThe advice rests on {basis}, raised if your recordings call for it. "
            "Record more people to do better."
        )
    setting = (
        f"false_accept_rate = {rate:g}, no threshold" if advice.threshold is None else f"threshold = {found.threshold}"
    )
    print(f"Recommended: [decision] {setting}")
    print(
        f"At {found.threshold:.2f}, {found.attempts_passing} of those attempts pass, "
        f"and {found.comparisons_passing} of the comparisons."
    )
    if advice.threshold is not None:
        print("A threshold does not follow the number of members, so tune again when that grows.")
    if write:
        path = config_of(context) or user_config()
        with gate_of(context) as gate:
            apply_tuning(gate, found, path)
        if found.model.bundle is None:
            print("Stored the calibration that was fitted for this model.")
        print(f"Wrote {path}. Send a running gate SIGHUP, or `sudo systemctl reload voicegate`.")
