"""evaluate and tune."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from voicegate.cli import common
from voicegate.cli.common import Json, config_of, settings_of, show_progress, tell
from voicegate.config.edit import write_changes
from voicegate.config.file import user_config
from voicegate.config.settings import Settings
from voicegate.evaluation.advice import advise
from voicegate.evaluation.corpus import find_speakers
from voicegate.evaluation.doors import Evaluation, SpeakerRow, cut_doors
from voicegate.evaluation.trials import enrol_speakers, take_in
from voicegate.library.frontends import frontend_at_hand, frontend_for, load_frontend
from voicegate.library.gate import Gate
from voicegate.library.membership import rules_from
from voicegate.system.extras import has_extra, require_extra
from voicegate.system.files import require_folder_of
from voicegate.voice.frontend import Frontend, Roster

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="SPEAKER/*.wav, or SPEAKER/enroll/* with SPEAKER/test/*.")]
DEFAULT_REPORT = Path("voicegate-report.html")


def _frontend(settings: Settings, wanted: str | None = None) -> Frontend:
    """The store's, or else the one that a new store would take without a download."""

    with Gate(settings) as gate:
        if not wanted and (identity := gate.store.identity()):
            return frontend_for(settings, identity)
    return load_frontend(settings, wanted) if wanted else frontend_at_hand(settings)


def evaluate(
    context: typer.Context,
    folder: Folder,
    as_json: Json = False,
    frontend: Annotated[Literal["mfcc", "neural"] | None, typer.Option(help="By default, the store's.")] = None,
    door_size: Annotated[int, typer.Option(min=1, help="Members at each door.")] = 4,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help=f"By default {DEFAULT_REPORT}.")] = None,
) -> None:
    """Measure who gets in, on a folder of recordings. The store is not changed."""

    if report:
        require_extra("report")
        require_folder_of(report)
    settings, speakers = settings_of(context), find_speakers(folder)
    chosen, rules = _frontend(settings, frontend), replace(rules_from(settings), require_claim=False)
    prints, speakers = enrol_speakers(chosen, speakers, tell, show_progress)
    everyone, doors = Roster(chosen, prints), cut_doors(list(prints), door_size)
    evaluation = Evaluation(chosen.identity.frontend, everyone.names, doors, rules.threshold_for(chosen, len(doors[0])))
    for take in take_in(speakers, everyone, show_progress):
        evaluation.add(take, rules)
    summary = evaluation.summary()
    description = (
        f"{len(evaluation.speakers)} attempts by {len(speakers)} speakers at {len(doors)} doors of {len(doors[0])}, "
        f"with the {evaluation.frontend} front end and a threshold of {evaluation.threshold:.2f}."
    )
    if as_json:
        common.print_json({"frontend": evaluation.frontend, "doors": doors} | asdict(summary))
    else:
        common.print_table(SpeakerRow.HEADINGS, [row.cells() for row in summary.speakers])
        print(f"\n{description} Ranges are 95% confidence intervals.")
        print(*(f"{label + ':':31}{value}" for label, value in summary.headlines().items()), sep="\n")
    if not has_extra("report"):
        tell("For an HTML report, run pip install '.[report]' in the voicegate checkout.")
        return
    from voicegate.evaluation.report import render

    (report or DEFAULT_REPORT).write_text(render(folder.resolve().name, description, evaluation, summary), "utf-8")
    tell(f"Wrote {report or DEFAULT_REPORT}.")


def tune(
    context: typer.Context,
    folder: Folder,
    write: Annotated[bool, typer.Option("--write", help="Put the setting in the config file.")] = False,
) -> None:
    """Recommend a setting for false_accept_rate's goal, from your members and recordings made at the door.

    A folder named after a member is tried against their enrolment. Other folders are strangers.
    """

    settings, speakers = settings_of(context), find_speakers(folder)
    frontend, rate = _frontend(settings), settings.decision.false_accept_rate
    with Gate(settings) as gate:
        members = gate.store
        prints = {member.name: members.voiceprints(member.name) for member in members.all()}
        speakers = [replace(each, name=found.name) if (found := members.find(each.name)) else each for each in speakers]
    enrolled = len(prints)
    # Strangers who can be enrolled for the measurement give many more pairs of people to compare.
    extra, visitors = enrol_speakers(
        frontend, [each for each in speakers if each.name not in prints], lambda _: None, show_progress, bool(prints)
    )
    speakers = [each for each in speakers if each.name in prints] + visitors
    everyone = Roster(frontend, prints | extra)
    tried = [(take.speaker, take.peak_scores()) for take in take_in(speakers, everyone, show_progress)]
    own = np.array([speaker for speaker, _ in tried])[:, None] == np.array(everyone.names)
    scores, size = np.array([peaks for _, peaks in tried]), enrolled or len(extra)
    pairs = sum(speaker != name for speaker in {speaker for speaker, _ in tried} for name in everyone.names)
    shipped = replace(rules_from(settings), threshold=None).threshold_for(frontend, size)
    advice = advise(scores[~own], pairs, size, rate, shipped if frontend.calibration else None)

    roster = common.count_members(size)
    print(f"{own.sum()} attempts by enrolled people and {(~own).sum()} comparisons with others, for {roster}.")
    if advice.supported_rate > rate:
        basis = "the shipped calibration" if frontend.calibration else "extrapolation"
        print(
            f"That is too little data to support a false accept rate of {rate:g}: it can show no rate below "
            f"{advice.supported_rate:.2g}.\nThe advice rests on {basis}, raised if your recordings call for it. "
            "Record more people to do better."
        )
    threshold = shipped if advice.threshold is None else advice.threshold
    setting = f"false_accept_rate = {rate:g}, no threshold" if advice.threshold is None else f"threshold = {threshold}"
    print(f"Recommended: [decision] {setting}")
    passes = scores >= threshold
    print(
        f"At {threshold:.2f}, {passes[own].sum()} of those attempts pass, and {passes[~own].sum()} of the comparisons."
    )
    if advice.threshold is not None:
        print("A threshold does not follow the number of members, so tune again when that grows.")
    if write:
        path = config_of(context) or user_config()
        write_changes(path, {("decision", "false_accept_rate"): rate, ("decision", "threshold"): advice.threshold})
        print(f"Wrote {path}. Send a running gate SIGHUP, or `sudo systemctl reload voicegate`.")
