"""These pages enrol someone, from uploaded recordings or at the door's microphone."""

import io
import threading

from starlette.datastructures import UploadFile
from starlette.responses import Response

from voicegate.errors import EnrolmentError, VoicegateError
from voicegate.gate.guide import OPENING, TEST
from voicegate.recognition.digits.own.rows import ROWS
from voicegate.store.members import EnrolmentMode
from voicegate.system.language import translation
from voicegate.web.console.forms import EnrolmentForm, RulesForm
from voicegate.web.console.microphone import MicrophoneEnrolment
from voicegate.web.console.overview import level_share
from voicegate.web.console.pages.members import member_of
from voicegate.web.console.routing import PageContext, page_route, redirect

CONSENT = "Agreed to a voiceprint being kept for opening doors"
MAX_NOTE_LENGTH = 300
"""This was chosen to leave room for a few sentences about how consent was given."""
_MODES: dict[str, EnrolmentMode] = {"new": "new", "replace": "replace"}
_one_upload_at_a_time = threading.Lock()
"""Decoded audio takes much memory, so uploads are enrolled one after another."""


def _read_enrolment_form(context: PageContext) -> EnrolmentForm:
    if not context.form_value("consent"):
        raise EnrolmentError(
            "no_consent", "A voiceprint is biometric data; ask for the person's consent, and tick the box."
        )
    if len(note := context.form_value("note")) > MAX_NOTE_LENGTH:
        raise EnrolmentError("no_consent", f"A note has at most {MAX_NOTE_LENGTH} characters; shorten it.")
    consent = f"{CONSENT}: {note}" if note else CONSENT
    if context.query_value("id"):
        member = member_of(context)
        return EnrolmentForm(member.name, consent, member.uid, _MODES.get(context.form_value("how"), "add"))
    # What is left empty changes nothing, so someone who was given rules beforehand keeps them.
    limits = RulesForm.read(context.form).change_from(RulesForm())
    return EnrolmentForm(context.form_value("name"), consent, limits=limits)


def _uploads(context: PageContext) -> dict[io.BytesIO, str | None]:
    """Returns copies of the uploads, with the digits that each holds.

    They are copied because asking a Starlette file for its descriptor would write it to the disk.
    """
    fields = {f"row{row}": context.form_value(f"digits{row}") for row in range(len(ROWS))}
    recordings = {}
    for field, digits in {**fields, "recording": None}.items():
        for upload in context.form.getlist(field):
            if isinstance(upload, UploadFile) and upload.filename:
                recording = io.BytesIO(upload.file.read())
                recording.name, recordings[recording] = upload.filename[-100:], digits
    if not recordings:
        raise EnrolmentError(
            "no_recordings", "No recording was chosen; choose a voice memo, or use the door's microphone."
        )
    return recordings


def show_form(context: PageContext, error: VoicegateError | None = None) -> Response:
    """Shows the form for a new member, or for the one in the URL. After an error, it keeps what was entered."""
    member = member_of(context) if context.query_value("id") else None
    return context.show(
        "enrol",
        error,
        member=member,
        doors=member and context.building.doors_of(member),
        form_value=context.form_value,
        rules=RulesForm.read(context.form),
        door_names=context.building.door_names(),
        max_note_length=MAX_NOTE_LENGTH,
        rows=ROWS,
    )


def enrol(context: PageContext) -> Response:
    """Enrols from the upload at once, or starts an enrolment at the microphone."""
    try:
        form = _read_enrolment_form(context)
        enrolment = form.begin(context.gate)
        if context.form_value("source") == "microphone":
            context.console.enrolments.start(form, context.session.token, context.console.open_gate)
            return redirect("/microphone")
        with _one_upload_at_a_time:
            uploads = _uploads(context)
            enrolment.add(list(uploads), digits=list(uploads.values()))
            enrolled = form.finish(enrolment)
    except VoicegateError as error:
        return show_form(context, error)
    context.notify(f"Enrolled {enrolled.name} from {enrolled.speech_seconds:.0f} s of speech. The upload was not kept.")
    if enrolled.has_digits:
        context.notify("They can answer codes in the language in which they read the digits.")
    for note in enrolled.notes:
        context.notify(note, "warn")
    return redirect("/member", id=context.gate.member(enrolled.name).uid)


def _record_heartbeat(context: PageContext, enrolment_id: str, shown_stage: str) -> None:
    """Keeps the enrolment going, if this session started it. Other sessions may only watch it and stop it."""
    enrolment = context.console.enrolments.latest
    if enrolment and enrolment.id == enrolment_id and enrolment.session_token == context.session.token:
        enrolment.record_heartbeat(shown_stage)


def heartbeat(context: PageContext) -> Response:
    _record_heartbeat(context, context.form_value("enrolment"), context.form_value("shown"))
    return Response(status_code=204)


def banner(context: PageContext) -> Response:
    """Returns the notice that other pages show while the microphone is in use."""
    return context.fragment("under_way")


def microphone(context: PageContext) -> Response:
    """Shows the latest enrolment at the microphone, at whatever stage it has reached."""
    if (enrolment := context.console.enrolments.latest) is None:
        return redirect("/enrol")
    # A page without scripts sends its heartbeat by reloading itself.
    _record_heartbeat(context, context.query_value("enrolment"), context.query_value("shown"))
    stage = enrolment.stage  # It is read once, because the enrolment's thread may change it while the page renders.
    member, step = context.gate.store.find(enrolment.form.name), enrolment.progress and enrolment.progress.step
    language = context.gate.settings.gate.language
    asked = {"reading": OPENING, "testing": TEST}.get(stage)
    spoken_to = {"language": language, "request": asked and translation(language).gettext(asked)}
    return context.show("microphone", enrolment=enrolment, stage=stage, member=member, step=step, visitor=spoken_to)


def _progress(enrolment: MicrophoneEnrolment | None) -> dict[str, object] | None:
    if enrolment is None:
        return None
    if (progress := enrolment.progress) is None:
        return {"enrolment": enrolment.id, "stage": enrolment.stage}
    return {
        "enrolment": enrolment.id,
        "stage": enrolment.stage,
        "step_text": f"{progress.step.heading} {progress.step.instruction}",
        "problem_text": progress.step.problem or "",
        "lines_text": "\n".join(progress.step.lines),
        "level": level_share(progress.level),
        "level_text": "too loud" if progress.too_loud else f"{progress.level:.0f} dB",
        "speech": progress.speech_seconds / progress.wanted_seconds,
        "speech_text": f"{progress.speech_seconds:.0f} of {progress.wanted_seconds:.0f} s",
    }


def live(context: PageContext) -> Response:
    """Streams the enrolment's stage and meters."""
    enrolments = context.console.enrolments
    return context.stream(lambda: _progress(enrolments.latest))


def stop(context: PageContext) -> Response:
    """Stops the enrolment that the page showed, and says so if it had ended or its voiceprint was already kept."""
    enrolment = context.console.enrolments.latest
    if enrolment is None or context.form_value("enrolment") not in ("", enrolment.id):
        context.notify(
            "That enrolment had already ended, so nothing was stopped. The log says if it was saved.", "warn"
        )
        return redirect("/members")
    if not enrolment.stop() and context.form_value("shown") != "testing":
        context.notify("It was too late to keep nothing. To erase the voiceprint, remove or record them again.", "bad")
    return redirect("/microphone")


def try_again(context: PageContext) -> Response:
    """Starts a failed enrolment again, with the same form."""
    if (enrolment := context.console.enrolments.latest) and enrolment.stage == "failed":
        context.console.enrolments.start(enrolment.form, context.session.token, context.console.open_gate)
    return redirect("/microphone")


ROUTES = [
    page_route("/enrol", show_form),
    page_route("/enrol", enrol, "POST", files=True),
    page_route("/microphone", microphone),
    page_route("/microphone/live", live, passive=True),
    page_route("/microphone/here", heartbeat, "POST", passive=True),
    page_route("/microphone/banner", banner, passive=True),
    page_route("/microphone/stop", stop, "POST"),
    page_route("/microphone/again", try_again, "POST"),
]
