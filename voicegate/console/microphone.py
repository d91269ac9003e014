"""An enrolment at the door's microphone. It runs in a thread, and the page follows it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from voicegate.audio.units import Samples
from voicegate.bus.listening import chunks, open_microphone
from voicegate.console.plan import Plan
from voicegate.errors import EnrolmentError, VoicegateError
from voicegate.library.enrolling import Enrolled, Progress
from voicegate.library.gate import Gate

Stage = Literal["preparing", "reading", "saving", "testing", "done", "failed"]


class Sitting:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.stage: Stage = "preparing"
        self.progress: Progress | None = None
        self.enrolled: Enrolled | None = None
        self.heard_as: str | None = None
        """Whom the test sentence was accepted as."""
        self.problem = ""
        self._stopped = False

    @property
    def is_over(self) -> bool:
        return self.stage in ("done", "failed")

    def stop(self) -> None:
        self._stopped = True

    def run(self, open_gate: Callable[[], Gate]) -> None:
        try:
            with open_gate() as gate:
                enrolling = self.plan.begin(gate)
                _ = enrolling.frontend  # a missing model must show before anyone reads aloud
                with open_microphone(gate.settings) as source:
                    self.stage = "reading"
                    for progress in enrolling.listen(self._until_stopped(chunks(source))):
                        self.progress = progress
                    self.stage = "saving"
                    self.enrolled = self.plan.finish(enrolling)
                    self.stage = "testing"
                    self.heard_as = enrolling.try_out(self._until_stopped(chunks(source))).speaker
        except VoicegateError as error:
            self.problem = str(error)
        finally:
            self.stage = "done" if self.enrolled else "failed"

    def _until_stopped(self, samples: Iterable[Samples]) -> Iterator[Samples]:
        for chunk in samples:
            if self._stopped:
                raise EnrolmentError("It was stopped.")
            yield chunk


class Sittings:
    """There is one microphone, so one at a time."""

    def __init__(self) -> None:
        self.latest: Sitting | None = None
        self._lock = threading.Lock()

    def start(self, plan: Plan, open_gate: Callable[[], Gate]) -> None:
        with self._lock:
            if self.latest and not self.latest.is_over:
                raise EnrolmentError("Someone is enrolling at the microphone; wait until they finish.")
            self.latest = Sitting(plan)
            threading.Thread(target=self.latest.run, args=[open_gate], daemon=True).start()
