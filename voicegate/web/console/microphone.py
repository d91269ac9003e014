"""An enrolment at the door's microphone. It runs in a thread, and only for as long as its page reports back."""

import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from voicegate.audio.units import Samples, Seconds
from voicegate.daemon.shared_microphone import chunks, open_microphone
from voicegate.errors import EnrolmentError, VoicegateError
from voicegate.gate.enrolment import Enrolled, Progress
from voicegate.gate.gate import Gate
from voicegate.system.clock import steady_time
from voicegate.web.console.enrolment_form import EnrolmentForm

Stage = Literal["preparing", "reading", "saving", "testing", "done", "failed"]

PAGE_PATIENCE: Seconds = 5.0
"""How long an enrolment goes on without word from its page, which reports every second."""
_PAGE_GONE = "Its page was left or lost its connection, so the recording was stopped."


class MicrophoneEnrolment:
    def __init__(self, plan: EnrolmentForm, owner: str) -> None:
        """`owner` is the token of the console session that started it."""
        self.plan, self.owner = plan, owner
        self.id = secrets.token_urlsafe(12)
        self.stage: Stage = "preparing"
        self.progress: Progress | None = None
        self.enrolled: Enrolled | None = None
        self.heard_as: str | None = None
        """Whom the test sentence was accepted as."""
        self.problem = ""
        self._lock = threading.Lock()
        self._stopped = self._is_committed = False
        self._page_seen = steady_time()
        self._page_shows_saving = threading.Event()

    @property
    def is_over(self) -> bool:
        return self.stage in ("done", "failed")

    def note_page(self, shown_stage: str) -> None:
        """The owner's page is still open, and shows that stage."""
        self._page_seen = steady_time()
        if shown_stage == self.stage == "saving":
            self._page_shows_saving.set()

    def stop(self) -> bool:
        """Returns whether this came in time for nothing to be kept."""
        with self._lock:
            self._stopped = True
            return not self._is_committed or self.stage == "failed"

    def run(self, open_gate: Callable[[], Gate]) -> None:
        try:
            with open_gate() as gate:
                enrolling = self.plan.begin(gate)
                _ = enrolling.model  # a missing model must show before anyone reads aloud
                with open_microphone(gate.settings) as source:
                    self.stage = "reading"
                    for progress in enrolling.listen(self._until_stopped(chunks(source))):
                        self.progress = progress
                    self.stage = "saving"
                    self._commit()
                    self.enrolled = self.plan.finish(enrolling)
                    self.stage = "testing"
                    self.heard_as = enrolling.try_out(self._until_stopped(chunks(source))).speaker
        except VoicegateError as error:
            self.problem = str(error)
        finally:
            self.stage = "done" if self.enrolled else "failed"

    def _commit(self) -> None:
        """Waits until the page no longer offers to keep nothing, so that a page which is out of date tells no lie."""
        give_up = steady_time() + 2 * PAGE_PATIENCE
        while not self._page_shows_saving.wait(0.1):
            self._require_wanted()
            if steady_time() > give_up:
                raise EnrolmentError(_PAGE_GONE)
        with self._lock:
            self._require_wanted()
            self._is_committed = True

    def _require_wanted(self) -> None:
        if self._stopped:
            raise EnrolmentError("It was stopped.")
        if steady_time() - self._page_seen > PAGE_PATIENCE:
            raise EnrolmentError(_PAGE_GONE)

    def _until_stopped(self, samples: Iterable[Samples]) -> Iterator[Samples]:
        for chunk in samples:
            self._require_wanted()
            yield chunk


class MicrophoneEnrolments:
    """There is one microphone, so one at a time."""

    def __init__(self) -> None:
        self.latest: MicrophoneEnrolment | None = None
        self._lock = threading.Lock()

    @property
    def under_way(self) -> MicrophoneEnrolment | None:
        latest = self.latest
        return latest if latest and not latest.is_over else None

    def start(self, plan: EnrolmentForm, owner: str, open_gate: Callable[[], Gate]) -> None:
        with self._lock:
            if self.under_way:
                raise EnrolmentError("Someone is enrolling at the microphone; wait until they finish.")
            self.latest = MicrophoneEnrolment(plan, owner)
            threading.Thread(target=self.latest.run, args=[open_gate], daemon=True).start()
