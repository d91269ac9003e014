"""Enrolling, from an upload or at the door's microphone."""

import io
import threading
from dataclasses import dataclass

from starlette.datastructures import UploadFile
from starlette.responses import Response

from voicegate.access.permit import Permit
from voicegate.console.microphone import Sitting
from voicegate.console.overview import level_share
from voicegate.console.pages.members import member_of
from voicegate.console.rules_form import RulesForm
from voicegate.console.visits import Visit, go_to, page
from voicegate.errors import AlreadyEnrolled, EnrolmentError, VoicegateError
from voicegate.library.enrolling import PROMPTS, Enrolled, Enrolling, check_doors
from voicegate.library.gate import Gate

CONSENT = "Agreed to a voiceprint being kept for opening doors"
LONGEST_NOTE = 300
_one_upload_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Plan:
    name: str
    consent: str
    how: str = "new"
    permit: Permit | None = None
    doors: list[str] | None = None

    def begin(self, gate: Gate) -> Enrolling:
        try:
            return gate.begin_enrolment(self.name, add=self.how == "add", replace=self.how == "replace")
        except AlreadyEnrolled:
            raise AlreadyEnrolled(
                f"{self.name} is already enrolled; choose another name, or record them again from their page."
            ) from None

    def finish(self, enrolling: Enrolling) -> Enrolled:
        return enrolling.finish(self.consent, permit=self.permit, doors=self.doors)


def _plan(visit: Visit) -> _Plan:
    if not visit.given("consent"):
        raise EnrolmentError("A voiceprint is biometric data; ask for the person's consent, and tick the box.")
    if len(note := visit.given("note")) > LONGEST_NOTE:
        raise EnrolmentError(f"A note has at most {LONGEST_NOTE} characters; shorten it.")
    consent = f"{CONSENT}: {note}" if note else CONSENT
    if visit.asked("id"):
        return _Plan(member_of(visit).name, consent, "replace" if visit.given("how") == "replace" else "add")
    rules = RulesForm.read(visit.form)
    check_doors(visit.gate.membership, doors := rules.chosen_doors())
    permit = rules.permit()
    return _Plan(visit.given("name"), consent, "new", permit if permit.is_limited else None, doors)


def _uploads(visit: Visit) -> list[io.BytesIO]:
    """Copies, because asking one of Starlette's files for its descriptor would put it on the disk."""
    recordings = []
    for upload in visit.form.getlist("recording"):
        if isinstance(upload, UploadFile) and upload.filename:
            recordings.append(io.BytesIO(upload.file.read()))
            recordings[-1].name = upload.filename[-100:]
    if not recordings:
        raise EnrolmentError("No recording was chosen; choose a voice memo, or use the door's microphone.")
    return recordings


def ask(visit: Visit, error: VoicegateError | None = None) -> Response:
    return visit.show(
        "enrol",
        error,
        member=member_of(visit) if visit.asked("id") else None,
        given=visit.given,
        rules=RulesForm.read(visit.form),
        door_names=visit.building.door_names(),
        longest_note=LONGEST_NOTE,
    )


def enrol(visit: Visit) -> Response:
    try:
        plan = _plan(visit)
        enrolling = plan.begin(visit.gate)
        if visit.given("source") == "microphone":
            visit.console.sittings.start(enrolling.name, visit.console.open_gate, plan.begin, plan.finish)
            return go_to("/microphone")
        with _one_upload_at_a_time:
            enrolling.add(_uploads(visit))
            enrolled = plan.finish(enrolling)
    except VoicegateError as error:
        return ask(visit, error)
    visit.notify(f"Enrolled {enrolled.name} from {enrolled.speech_seconds:.0f} s of speech. The upload was not kept.")
    for note in enrolled.notes:
        visit.notify(note, "warn")
    return go_to("/member", id=visit.gate.member(enrolled.name).uid)


def microphone(visit: Visit) -> Response:
    if (sitting := visit.console.sittings.latest) is None:
        return go_to("/enrol")
    stage = sitting.stage
    member = visit.gate.store.find(sitting.name)
    return visit.show("microphone", sitting=sitting, stage=stage, member=member, prompts=PROMPTS)


def _progress(sitting: Sitting | None) -> dict[str, object] | None:
    if sitting is None or sitting.progress is None:
        return sitting and {"stage": sitting.stage}
    progress = sitting.progress
    return {
        "stage": sitting.stage,
        "level": level_share(progress.level),
        "level_text": "too loud" if progress.too_loud else f"{progress.level:.0f} dB",
        "speech": progress.speech_seconds / progress.wanted_seconds,
        "speech_text": f"{progress.speech_seconds:.0f} of {progress.wanted_seconds:.0f} s",
    }


def live(visit: Visit) -> Response:
    sittings = visit.console.sittings
    return visit.stream(lambda: _progress(sittings.latest))


def stop(visit: Visit) -> Response:
    if sitting := visit.console.sittings.latest:
        sitting.stop()
    return go_to("/microphone")


ROUTES = [
    page("/enrol", ask),
    page("/enrol", enrol, "POST", files=True),
    page("/microphone", microphone),
    page("/microphone/live", live, passive=True),
    page("/microphone/stop", stop, "POST"),
]
