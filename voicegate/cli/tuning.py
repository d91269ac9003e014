"""These commands measure and adjust how well the gate recognises people: verify, evaluate, tune and unlearn.

The evaluation tools are imported where they are used, because they load slowly, and because the plots and the HTML
report need the optional report extra.
"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from voicegate.audio.files import low_rate_note, read_file
from voicegate.cli.common import claim_option, config_of, json_option, open_gate
from voicegate.cli.meters import show_progress
from voicegate.cli.output import count_members, print_json, print_note, print_table
from voicegate.errors import AudioError, VoicegateError
from voicegate.gate.gate import Verification
from voicegate.gate.log import explain
from voicegate.system.config_file import user_config
from voicegate.system.extras import has_extra, require_extra
from voicegate.system.files import require_folder_of

if TYPE_CHECKING:
    from voicegate.tools.evaluation.summary import Summary

folder_argument = click.argument(
    "folder", type=Path, metavar="DIR", help="SPEAKER/*.wav, or SPEAKER/enroll/* with SPEAKER/test/*."
)
strangers_option = click.option(
    "--strangers",
    multiple=True,
    metavar="FOLDER",
    help="A folder in DIR that is never enrolled, as one called strangers is. May repeat.",
)
DEFAULT_REPORT = Path("voicegate-report.html")
_JSON_FIELDS = (
    "decision",
    "speaker",
    "reason",
    "score",
    "threshold",
    "speech_seconds",
    "nearest",
    "snr",
    "playback_checked",
)


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path, help="Recordings, each judged on its own.")
@claim_option
@json_option
@click.option("--plot", type=Path, metavar="IMAGE", help="Draw how the evidence grew: PNG, SVG or PDF.")
@click.pass_context
def verify(context: click.Context, files: tuple[Path, ...], claim: str | None, as_json: bool, plot: Path | None) -> int:
    """Judge recordings as the gate would. Exits 0 if all are accepted, 1 if any is rejected, 2 on an error."""
    if plot:
        require_extra("report")
        require_folder_of(plot)
        if len(files) > 1 or plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise VoicegateError("--plot draws one recording into a .png, .svg or .pdf file; give one of each.")
    exit_code = 0
    with open_gate(context) as gate:
        if (roster := gate.door.roster()) is None:
            raise VoicegateError("Nobody is enrolled; run `voicegate enroll NAME` first.")
        for path in files:
            try:
                outcome = gate.examine(path, claim=claim)
            except AudioError as error:
                print_note(f"voicegate: {error}")
                exit_code = 2
                continue
            decision = gate.decision_of(outcome)
            if not decision.accepted:
                exit_code = max(exit_code, 1)
                if note := low_rate_note(path):
                    print_note(note)
            if as_json:
                print_json({"file": str(path)} | {name: getattr(decision, name) for name in _JSON_FIELDS})
            else:
                print(f"{path}: {_describe(decision)}")
            if plot:
                from voicegate.tools.evaluation.figures import save_evidence_plot

                save_evidence_plot(plot, read_file(path), outcome, roster.names)
    return exit_code


def _describe(decision: Verification) -> str:
    result = f"{decision.decision} {decision.speaker or f'({decision.reason})'}"
    figures = explain(decision.nearest, decision.score, decision.threshold, decision.speech_seconds, decision.snr)
    unchecked = ["not checked for playback"] * (decision.accepted and not decision.playback_checked)
    return ", ".join([result, *figures, *unchecked])


@click.command()
@folder_argument
@json_option
@click.option("--frontend", metavar="mfcc|neural", help="By default, the store's.")
@click.option("--door-size", type=click.IntRange(1), default=4, help="Members at each door.")
@strangers_option
@click.option("--report", type=Path, metavar="HTML", help=f"By default {DEFAULT_REPORT}.")
@click.pass_context
def evaluate(
    context: click.Context,
    folder: Path,
    as_json: bool,
    frontend: str | None,
    door_size: int,
    strangers: tuple[str, ...],
    report: Path | None,
) -> None:
    """Measure who gets in, on a folder of recordings. The store is not changed."""
    from voicegate.tools.evaluation.evaluate import evaluate as evaluate_folder
    from voicegate.tools.evaluation.summary import summarise

    if report:
        require_extra("report")
        require_folder_of(report)
    with open_gate(context) as gate:
        evaluation = evaluate_folder(
            gate,
            folder,
            frontend=frontend,
            door_size=door_size,
            strangers=strangers,
            tell=print_note,
            progress=show_progress,
        )
    summary = summarise(evaluation)
    if as_json:
        doors = [door.names for door in evaluation.doors]
        print_json({"frontend": evaluation.frontend, "mode": "listen", "doors": doors} | asdict(summary))
    else:
        _print_summary(str(evaluation), summary)
    if not has_extra("report"):
        print_note("For an HTML report, run pip install '.[report]' in the voicegate checkout.")
        return
    from voicegate.tools.evaluation.report import render

    (report or DEFAULT_REPORT).write_text(render(folder.resolve().name, evaluation, summary), "utf-8")
    print_note(f"Wrote {report or DEFAULT_REPORT}.")


def _print_summary(description: str, summary: "Summary") -> None:
    from voicegate.tools.evaluation.summary import SpeakerRow

    print_table(SpeakerRow.HEADINGS, [row.cells() for row in summary.speakers])
    print(f"\n{description} Ranges are 95% confidence intervals.")
    print(*(f"{label + ':':31}{value}" for label, value in summary.headlines().items()), sep="\n")
    print(summary.strictness, summary.strangers_method)
    troubles = [f"{name} {trouble}" for name, trouble in summary.troubles]
    for title, lines in {"Trouble": summary.intrusions + troubles, "What to change": summary.advice}.items():
        if lines:
            print(f"\n{title}:", *lines, sep="\n  ")


@click.command()
@folder_argument
@strangers_option
@click.option("--write", is_flag=True, help="Put the setting in the config file.")
@click.pass_context
def tune(context: click.Context, folder: Path, strangers: tuple[str, ...], write: bool) -> None:
    """Recommend a setting for false_accept_rate's goal, from your members and recordings made at the door.

    A folder named after a member is tried against their enrolment. Other folders are strangers.
    """
    from voicegate.tools.evaluation.tune import TradeOff, apply_tuning
    from voicegate.tools.evaluation.tune import tune as tune_gate

    with open_gate(context) as gate:
        tuning = tune_gate(gate, folder, strangers=strangers, tell=print_note, progress=show_progress)
    advice, rate, members = tuning.advice, tuning.rate, count_members(tuning.members)
    print(
        f"{tuning.attempts} attempts by enrolled people "
        f"and {tuning.comparisons} comparisons with others, for {members}."
    )
    if advice.supported_rate > rate:
        basis = "the shipped calibration" if tuning.model.bundle else "extrapolation"
        print(
            f"That is too little data to support a false accept rate of {rate:g}: it can show no rate below "
            f"{advice.supported_rate:.2g}.\nThe advice rests on {basis}, raised if your recordings call for it. "
            "Record more people to do better."
        )
    print_table(TradeOff.HEADINGS, [row.cells() for row in tuning.trade_offs])
    setting = (
        f"false_accept_rate = {rate:g}, no threshold" if advice.threshold is None else f"threshold = {tuning.threshold}"
    )
    print(f"Recommended: [decision] {setting}")
    print(
        f"At {tuning.threshold:.2f}, {tuning.attempts_passing} of those attempts pass, "
        f"and {tuning.comparisons_passing} of the comparisons."
    )
    if advice.threshold is not None:
        print("A threshold does not follow the number of members, so tune again when that grows.")
    if write:
        path = config_of(context) or user_config()
        with open_gate(context) as gate:
            apply_tuning(gate, tuning, path)
        if tuning.has_new_calibration:
            print("Stored the calibration that was fitted for this model.")
        print(f"Wrote {path}. Send a running gate SIGHUP, or `sudo systemctl reload voicegate`.")


@click.command()
@click.argument("name", required=False, help="One member. By default, everyone and the door itself.")
@click.pass_context
def unlearn(context: click.Context, name: str | None) -> None:
    """Forget what the door has learnt from attempts. Enrolments stay as they were made."""
    with open_gate(context) as gate:
        gate.unlearn(name)
    print(f"{name} is judged by their enrolment alone again." if name else "The door has forgotten all that it learnt.")
