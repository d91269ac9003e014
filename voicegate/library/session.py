"""One stream of audio at a gate: samples in, events out."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from voicegate.access.lockout import Lockout
from voicegate.access.names import name_key
from voicegate.audio.recordings import as_frames, checked_rate
from voicegate.audio.resample import Resampler
from voicegate.audio.units import Samples, Seconds
from voicegate.audio.vad import BLOCK
from voicegate.core import events as core
from voicegate.core.challenger import Challenger
from voicegate.core.listener import Listener
from voicegate.core.stream import Core
from voicegate.errors import Fault, NotEnrolled, Refused
from voicegate.library.membership import Membership
from voicegate.library.policy import PASSING_FAULTS, Policy, Record, Unrecorded
from voicegate.library.translation import as_alert, as_challenge, as_decision, as_speech
from voicegate.store import lockouts
from voicegate.store.dating import clock_fault
from voicegate.system.clock import Moment, steady_time
from voicegate.wire.events import Event, Reason, Stamper
from voicegate.words.codes import random_code
from voicegate.words.reader import DigitRecogniser
from voicegate.words.reading import Spans

_REFRESH_EVERY: Seconds = 0.02
_recogniser = functools.cache(DigitRecogniser)


@dataclass(frozen=True)
class Fittings:
    """What the daemon adds to a session."""

    record: Record = field(default_factory=Unrecorded)
    say_code: Callable[[str, bool], Seconds] = lambda code, second: 0.0
    """Returns how long the prompt takes."""
    is_late: Callable[[], bool] = lambda: False
    """Whether the audio being judged is too old to accept on."""
    is_prompt: Callable[[Spans], bool] = lambda _: False
    """Whether the digits at those places in an answer were the gate's own."""


class Session:
    """Made by `Gate.session`. Use it from one thread at a time. Its time is the audio that it has been fed."""

    def __init__(
        self,
        membership: Membership,
        rate: float,
        draw_code: Callable[[], str] | None = None,
        fittings: Fittings | None = None,
    ) -> None:
        self._membership, self._fittings = membership, fittings or Fittings()
        self._resampler = Resampler(checked_rate(rate))
        self._stamper = Stamper(membership.settings.gate.name)
        self._is_door = fittings is not None
        self._began = steady_time()
        self._revision: object = object()
        self._next_refresh: Seconds = 0.0
        self.lockout = Lockout(self._lockout_time)
        self.policy = Policy(self._objection, self.lockout, self._fittings.record)
        self.core = self._make_core(draw_code)
        self.refresh()
        if isinstance(self.core, Challenger):
            self.core.recall_codes(age for age, _ in self.lockout.spent().codes)

    def _make_core(self, draw_code: Callable[[], str] | None) -> Core:
        settings, rules, roster = self._membership.settings, self._membership.rules, self._membership.refresh()
        if settings.gate.mode == "listen":
            return Listener(roster, rules)
        draw_code = draw_code or functools.partial(random_code, settings.challenge.digits)
        charge_code, share_for = self.policy.charge_code, self.lockout.share_for
        return Challenger(roster, rules, _recogniser(), draw_code, charge_code, share_for, self._fittings.is_prompt)

    def feed(self, samples: NDArray[Any]) -> list[Event]:
        """Takes any length, of float32, float64 or int16, mono or a column for each channel."""
        return self.hear(self._resampler.convert(as_frames(samples)))

    def hear(self, samples: Samples) -> list[Event]:
        """`feed`, for samples that are 16 kHz mono float32 already."""
        if not self.core.segmenter.utterance and len(samples) <= BLOCK:
            self._next_refresh = 0.0  # quiet costs no look at the store
        elif len(samples) > BLOCK or steady_time() >= self._next_refresh:
            self.refresh()
        return self._publishable(self.core.feed(samples))

    def request(self, claim: str | None = None) -> list[Event]:
        """Starts an attempt, as a touch or a badge does. Raises `NotEnrolled` for a name that is not."""
        if claim is None and self._membership.rules.require_claim:
            raise Refused("claim_required", "This gate needs a claimed name with each request; show a badge first.")
        self.refresh()
        if claim is None:
            return self._publishable(self.core.request(None))
        names = {name_key(name): name for name in (self.core.roster.names if self.core.roster else ())}
        if name_key(claim) not in names:
            raise NotEnrolled(claim)
        return self._publishable(self.core.request(names[name_key(claim)]))

    def finish(self) -> list[Event]:
        """The audio has ended: what is under way is decided."""
        self.refresh()
        return self._publishable(self.core.feed(self._resampler.finish()) + self.core.finish())

    def interrupt(self) -> list[Event]:
        """Audio was lost: what is under way is rejected."""
        return self._publishable(self.core.interrupt())

    def expire(self) -> list[Event]:
        """Ends the open request or code as a timeout, for when the clock has run on and the audio has not."""
        return self._publishable(self.core.expire())

    def refresh(self) -> Fault | None:
        """Takes up changes to the store. If it cannot be read for now, returns why; no accept stands meanwhile."""
        self._next_refresh = steady_time() + _REFRESH_EVERY
        self.core.rules = self._membership.rules
        try:
            self.core.roster = self._membership.refresh()
            if self._is_door and self._revision != self._membership.revision:
                database = self._membership.members().database
                self.lockout.follow(lockouts.stored(database))
                self.lockout.follow_spent(lockouts.spent(database))
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            return fault
        self._revision = self._membership.revision
        return None

    def _lockout_time(self) -> Seconds:
        """A program may feed faster than the clock runs, or not at all. Neither shortens a door's wait."""
        elapsed = steady_time() - self._began
        return elapsed if self._is_door else max(elapsed, self.core.now)

    def _objection(self, name: str) -> tuple[Reason, Fault | None] | None:
        if self._fittings.is_late() or not self._membership.is_current() or self._revision != self._membership.revision:
            return "interrupted", None
        if fault := self._membership.trust_fault():
            return "fault", fault
        members = self._membership.members()
        barred = members.get(name).barred
        return (barred, None if barred == "disabled" else clock_fault(members.database)) if barred else None

    def _publishable(self, happened: list[core.Event]) -> list[Event]:
        events: list[Event] = []
        settings, stamp = self._membership.settings, self._stamper.stamp
        for event in happened:
            match event:
                case core.Talk():
                    events.append(stamp(as_speech(event)))
                case core.Code():
                    prompt = round(self._fittings.say_code(event.code, event.second), 2)
                    if isinstance(self.core, Challenger):
                        self.core.prolong(prompt)
                    events.append(stamp(as_challenge(event, prompt), prompt + settings.challenge.seconds))
                    events += [stamp(as_alert(fault)) for fault in self.policy.take_code_alerts()]
                case core.Verdict():
                    when = Moment.now()  # a slow record uses up the decision's life, and does not extend it
                    verdict, faults = self.policy.decide(event)
                    events += [stamp(as_alert(fault)) for fault in faults if fault.name != "lockout"]
                    events.append(stamp(as_decision(verdict), settings.publish.valid_seconds, when))
                    events += [stamp(as_alert(fault)) for fault in faults if fault.name == "lockout"]
        return events
