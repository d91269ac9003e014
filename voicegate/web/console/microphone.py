"""This module enrols someone at the door's microphone, on behalf of a page of the console."""

import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from voicegate.audio.units import Samples, Seconds
from voicegate.daemon.shared_microphone import chunks, open_microphone
from voicegate.decision.events import Verdict
from voicegate.errors import EnrolmentError, VoicegateError
from voicegate.gate.enrolment import Enrolled
from voicegate.gate.gate import Gate
from voicegate.gate.guide import Progress
from voicegate.system.clock import steady_time
from voicegate.web.console.forms import EnrolmentForm

Stage = Literal["preparing", "reading", "saving", "testing", "done", "failed"]

PAGE_TIMEOUT: Seconds = 5.0
"""An enrolment stops after this long without a heartbeat from its page.

A page sends one every second, or every two without scripts, so this was chosen to let a few go missing.
"""
_PAGE_GONE = "Its page was left or lost its connection, so the recording was stopped."


class MicrophoneEnrolment:
    """This is one enrolment at the microphone. It runs in its own thread, and pages read its stage and progress.

    It goes on only while the page that started it sends heartbeats. Otherwise an abandoned enrolment would enrol
    whoever spoke next. `session_token` identifies the session of that page.
    """

    def __init__(self, form: EnrolmentForm, session_token: str) -> None:
        self.form, self.session_token = form, session_token
        self.id = secrets.token_urlsafe(12)
        self.stage: Stage = "preparing"
        self.progress: Progress | None = None
        self.enrolled: Enrolled | None = None
        self.test: Verdict | None = None
        """This is the verdict on the test sentence."""
        self.problem = ""
        self._lock = threading.Lock()
        self._stopped = self._is_committed = False
        self._last_heartbeat = steady_time()
        self._page_shows_saving = threading.Event()

    @property
    def is_over(self) -> bool:
        return self.stage in ("done", "failed")

    def record_heartbeat(self, shown_stage: str) -> None:
        """Notes that the page which started the enrolment is still open, and which stage it shows."""
        self._last_heartbeat = steady_time()
        if shown_stage == self.stage == "saving":
            self._page_shows_saving.set()

    def stop(self) -> bool:
        """Asks the enrolment to stop. Returns True if that was in time for no voiceprint to be kept."""
        with self._lock:
            self._stopped = True
            return not self._is_committed or self.stage == "failed"

    def run(self, open_gate: Callable[[], Gate]) -> None:
        """Records the person, saves the voiceprint and tests it. An error is left in `problem` for the page."""
        try:
            with open_gate() as gate:
                enrolment = self.form.begin(gate)
                # The model is loaded now, so that a missing one is reported before anyone reads aloud.
                _ = enrolment.model
                with open_microphone(gate.settings) as source:
                    self.stage = "reading"
                    for progress in enrolment.listen(self._until_stopped(chunks(source))):
                        self.progress = progress
                    self.stage = "saving"
                    self._commit()
                    self.enrolled = self.form.finish(enrolment)
                    self.stage = "testing"
                    self.test = enrolment.try_out(self._until_stopped(chunks(source)))
        except VoicegateError as error:
            self.problem = str(error)
        finally:
            self.stage = "done" if self.enrolled else "failed"

    def _commit(self) -> None:
        """Passes the point after which the voiceprint is saved even if `stop` is called.

        It first waits until the page shows "saving". A page that lags behind still offers "Stop, and keep nothing", and
        that offer must hold for as long as it is shown.
        """
        give_up = steady_time() + 2 * PAGE_TIMEOUT
        while not self._page_shows_saving.wait(0.1):
            self._raise_if_stopped()
            if steady_time() > give_up:
                raise EnrolmentError("stopped", _PAGE_GONE)
        with self._lock:
            self._raise_if_stopped()
            self._is_committed = True

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise EnrolmentError("stopped", "It was stopped.")
        if steady_time() - self._last_heartbeat > PAGE_TIMEOUT:
            raise EnrolmentError("stopped", _PAGE_GONE)

    def _until_stopped(self, samples: Iterable[Samples]) -> Iterator[Samples]:
        for chunk in samples:
            self._raise_if_stopped()
            yield chunk


class MicrophoneEnrolments:
    """This object starts enrolments one at a time, since there is one microphone, and remembers the latest."""

    def __init__(self) -> None:
        self.latest: MicrophoneEnrolment | None = None
        self._lock = threading.Lock()

    @property
    def under_way(self) -> MicrophoneEnrolment | None:
        latest = self.latest
        return latest if latest and not latest.is_over else None

    def start(self, form: EnrolmentForm, session_token: str, open_gate: Callable[[], Gate]) -> None:
        """Starts an enrolment in a new thread, or raises `EnrolmentError` if one is under way."""
        with self._lock:
            if self.under_way:
                raise EnrolmentError("busy", "Someone is enrolling at the microphone; wait until they finish.")
            self.latest = MicrophoneEnrolment(form, session_token)
            threading.Thread(target=self.latest.run, args=[open_gate], daemon=True).start()
