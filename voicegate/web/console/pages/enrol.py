"""Enrolling, from an upload or at the door's microphone."""

import io
import threading

from starlette.datastructures import UploadFile
from starlette.responses import Response

from voicegate.errors import EnrolmentError, VoicegateError
from voicegate.gate.enrolment import PROMPTS
from voicegate.web.console.enrolment_form import EnrolmentForm
from voicegate.web.console.microphone import MicrophoneEnrolment
from voicegate.web.console.overview import level_share
from voicegate.web.console.pages.members import member_of
from voicegate.web.console.rules_form import RulesForm
from voicegate.web.console.visits import Visit, go_to, page

CONSENT = "Agreed to a voiceprint being kept for opening doors"
LONGEST_NOTE = 300
_one_upload_at_a_time = threading.Lock()


def _plan(visit: Visit) -> EnrolmentForm:
    if not visit.given("consent"):
        raise EnrolmentError("A voiceprint is biometric data; ask for the person's consent, and tick the box.")
    if len(note := visit.given("note")) > LONGEST_NOTE:
        raise EnrolmentError(f"A note has at most {LONGEST_NOTE} characters; shorten it.")
    consent = f"{CONSENT}: {note}" if note else CONSENT
    if visit.asked("id"):
        member = member_of(visit)
        return EnrolmentForm(member.name, consent, member.uid, visit.given("how") == "replace")
    rules = RulesForm.read(visit.form)
    permit = rules.permit()
    return EnrolmentForm(
        visit.given("name"), consent, permit=permit if permit.is_limited else None, doors=rules.chosen_doors()
    )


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
            visit.console.sittings.start(plan, visit.session.token, visit.console.open_gate)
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


def _note_page(visit: Visit, sitting_id: str, shown_stage: str) -> None:
    """Others may watch an enrolment and stop it, but only the page of whoever started it keeps it going."""
    sitting = visit.console.sittings.latest
    if sitting and sitting.id == sitting_id and sitting.owner == visit.session.token:
        sitting.note_page(shown_stage)


def still_here(visit: Visit) -> Response:
    _note_page(visit, visit.given("sitting"), visit.given("shown"))
    return Response(status_code=204)


def banner(visit: Visit) -> Response:
    return visit.part("under_way")


def microphone(visit: Visit) -> Response:
    if (sitting := visit.console.sittings.latest) is None:
        return go_to("/enrol")
    _note_page(visit, visit.asked("sitting"), visit.asked("shown"))  # a page without scripts reports by reloading
    stage = sitting.stage
    member = visit.gate.store.find(sitting.plan.name)
    return visit.show("microphone", sitting=sitting, stage=stage, member=member, prompts=PROMPTS)


def _progress(sitting: MicrophoneEnrolment | None) -> dict[str, object] | None:
    if sitting is None or sitting.progress is None:
        return {"sitting": sitting.id, "stage": sitting.stage} if sitting else None
    progress = sitting.progress
    return {
        "sitting": sitting.id,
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
    sitting = visit.console.sittings.latest
    if sitting is None or visit.given("sitting") not in ("", sitting.id):
        visit.notify("That enrolment had already ended, so nothing was stopped. The log says if it was saved.", "warn")
        return go_to("/members")
    if not sitting.stop() and visit.given("shown") != "testing":
        visit.notify("It was too late to keep nothing. To erase the voiceprint, remove or record them again.", "bad")
    return go_to("/microphone")


def again(visit: Visit) -> Response:
    if (sitting := visit.console.sittings.latest) and sitting.stage == "failed":
        visit.console.sittings.start(sitting.plan, visit.session.token, visit.console.open_gate)
    return go_to("/microphone")


ROUTES = [
    page("/enrol", ask),
    page("/enrol", enrol, "POST", files=True),
    page("/microphone", microphone),
    page("/microphone/live", live, passive=True),
    page("/microphone/here", still_here, "POST", passive=True),
    page("/microphone/banner", banner, passive=True),
    page("/microphone/stop", stop, "POST"),
    page("/microphone/again", again, "POST"),
]
