"""Takes audio to the session, or to whoever has borrowed the microphone, and the session's events to the announcer."""

import logging
import math
from collections.abc import Callable

from voicegate.audio.units import SAMPLE_RATE, Decibels, Seconds
from voicegate.bus.lending import Lender
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.speaking import Speaking
from voicegate.errors import Fault
from voicegate.library.gate import Gate
from voicegate.library.policy import Record
from voicegate.library.session import Fittings, Session
from voicegate.sound.sources import Chunk, Gap
from voicegate.system.clock import steady_time
from voicegate.wire.events import Challenge, Decision, Event, Level

LATEST_ACCEPT: Seconds = 3.0
"""After the audio that it rests on."""
_DEAD_SILENCE = 1e-11

log = logging.getLogger(__name__)


def _decibels(power: float) -> Decibels:
    return round(10 * math.log10(max(power, 1e-10)), 1)


class Hearing:
    def __init__(
        self,
        gate: Gate,
        record: Record,
        announcer: Announcer,
        speaking: Speaking,
        is_microphone: bool,
        draw_code: Callable[[], str] | None,
    ) -> None:
        self._gate, self._announcer, self.speaking, self._is_microphone = gate, announcer, speaking, is_microphone
        fittings = Fittings(
            record, speaking.say_code, lambda: steady_time() - self._captured > LATEST_ACCEPT, speaking.echo.is_prompt
        )
        self.session = Session(gate.membership, SAMPLE_RATE, draw_code, fittings)
        self.lender = Lender()
        self.is_lent = self._progressed = False
        self._captured = self._last_sound = steady_time()
        self._deadline = math.inf

    @property
    def is_idle(self) -> bool:
        return not (self.is_lent or self._announcer.open_code or self.session.core.is_talking)

    def take(self, item: Chunk | Gap | None, now: Seconds) -> None:
        if now > self._deadline:  # the core counts samples, and none may have come
            self._deadline = math.inf
            self._pass_on(self.session.expire())
        if isinstance(item, Chunk):
            self._hear(item)
        elif isinstance(item, Gap):
            self._last_sound = now
            self._announcer.alert(Fault("audio_backlog", f"No decision is made on old audio: {item.cause}."))
            self._pass_on(self.session.interrupt())

    def _hear(self, chunk: Chunk) -> None:
        self._progressed, self._captured = True, chunk.captured
        if self.is_lent:
            self.lender.give(chunk)
        else:
            self.session.core.hears_itself = self.speaking.echo.is_audible
            if events := self.session.hear(self.speaking.echo.clean(chunk.samples)):
                self._pass_on(events)
            if self.session.core.segmenter.detector.power <= _DEAD_SILENCE:
                return
        self._last_sound = chunk.captured

    def request(self, claim: str | None) -> list[Event]:
        events = self.session.request(claim)
        self._pass_on(events)
        if self._gate.settings.gate.mode == "listen":
            self._deadline = steady_time() + self._gate.settings.challenge.seconds + 15
        return events

    def finish(self) -> None:
        self._captured = steady_time()
        self._pass_on(self.session.finish())

    def follow_loan(self) -> bool:
        """Returns whether the microphone has just been lent or returned."""
        if self.is_lent == self.lender.is_lent:
            return False
        self.is_lent = not self.is_lent
        log.info("Microphone %s.", "lent for enrolment" if self.is_lent else "returned")
        self._pass_on(self.session.interrupt())
        return True

    def _pass_on(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Challenge):
                self._deadline = event.deadline + 0.3
            elif isinstance(event, Decision) and event.reason != "locked_out":
                self._deadline = math.inf
        self._announcer.announce(events)
        if not self._announcer.open_code:
            self.speaking.remark(events)

    def level(self) -> Level:
        detector = self.session.core.segmenter.detector
        return Level(level=_decibels(detector.power), floor=_decibels(detector.floor))

    def silent_for(self, now: Seconds) -> Seconds:
        """How long the microphone has given only zeros."""
        return now - self._last_sound if self._is_microphone else 0.0

    def take_progress(self) -> bool:
        """Whether any audio was processed since the last call."""
        progressed, self._progressed = self._progressed, False
        return progressed
