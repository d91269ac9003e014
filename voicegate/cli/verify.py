"""verify."""

from pathlib import Path
from typing import Annotated

import typer

from voicegate.audio.files import low_rate_note, read_file
from voicegate.cli.common import Json, gate_of, print_json, tell
from voicegate.errors import AudioError, VoicegateError
from voicegate.protocol.events import Decision
from voicegate.system.extras import require_extra
from voicegate.system.files import require_folder_of

_JSON_FIELDS = ("decision", "speaker", "reason", "score", "threshold", "speech_seconds")


def verify(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Recordings, each judged on its own.")],
    claim: Annotated[str | None, typer.Option(metavar="NAME", help="Check against this member alone.")] = None,
    as_json: Json = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="Draw how the evidence grew: PNG, SVG or PDF.")
    ] = None,
) -> int:
    """Judge recordings as the gate would. Exits 0 if all are accepted, 1 if any is rejected, 2 on an error."""
    if plot:
        require_extra("report")
        require_folder_of(plot)
        if len(files) > 1 or plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise VoicegateError("--plot draws one recording into a .png, .svg or .pdf file; give one of each.")
    code = 0
    with gate_of(context) as gate:
        if (roster := gate.door.roster()) is None:
            raise VoicegateError("Nobody is enrolled; run `voicegate enroll NAME` first.")
        for path in files:
            try:
                outcome = gate.examine(path, claim=claim)
            except AudioError as error:
                tell(f"voicegate: {error}")
                code = 2
                continue
            decision = gate.decision_of(outcome)
            if not decision.accepted:
                code = max(code, 1)
                if note := low_rate_note(path):
                    tell(note)
            if as_json:
                print_json({"file": str(path)} | {name: decision.payload[name] for name in _JSON_FIELDS})
            else:
                print(f"{path}: {_line(decision)}")
            if plot:
                from voicegate.tools.evaluation.figures import save_evidence_plot  # late: it needs the report extra

                save_evidence_plot(plot, read_file(path), outcome, roster.names)
    return code


def _line(decision: Decision) -> str:
    scored = "" if decision.score is None else f", score {decision.score:.1f} against {decision.threshold:.1f}"
    result = f"{decision.decision} {decision.speaker or f'({decision.reason})'}"
    return f"{result}{scored}, {decision.speech_seconds:.1f} s of speech"
