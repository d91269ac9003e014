"""One stream of audio at a door: samples in, events out."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from voicegate.audio.recordings import as_frames, checked_rate
from voicegate.audio.resample import Resampler
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.audio.voice_activity import BLOCK, VoiceActivityDetector
from voicegate.decision.attempt import ChallengeAttempt
from voicegate.decision.challenge_mode import ChallengeMode
from voicegate.decision.events import CodeDrawn, CoreEvent, Refusal, SpeechProgress, Verdict
from voicegate.decision.listen_mode import ListenMode
from voicegate.decision.lockout import Lockout
from voicegate.decision.stream import Core
from voicegate.errors import Fault, NotEnrolled, Refused
from voicegate.gate.badges import TOO_MANY_UNKNOWN, UnknownBadgeLimit
from voicegate.gate.door import Denial, Door
from voicegate.gate.policy import PASSING_FAULTS, Policy
from voicegate.gate.recorder import Recorder
from voicegate.protocol.events import BARRING_REASONS, Alert, Challenge, Decision, Event, Speech, Stamper, round_score
from voicegate.protocol.names import name_key
from voicegate.recognition.digits.codes import random_code
from voicegate.recognition.digits.english.reader import DigitRecogniser
from voicegate.recognition.digits.reading import Spans
from voicegate.system.clock import Moment, steady_time

_REFRESH_EVERY: Seconds = 0.02
"""How often the store is checked for changes during speech, when audio is fed faster than it is spoken."""
_recogniser = functools.cache(DigitRecogniser)


@dataclass(frozen=True)
class DaemonHooks:
    """What the daemon adds to a session: a record of its decisions, a loudspeaker, and audio that can be late."""

    recorder: Recorder = field(default_factory=Recorder)
    say_code: Callable[[str, bool], Seconds] = lambda code, is_second: 0.0
    """Starts to speak a code, and returns how long that takes."""
    is_late: Callable[[], bool] = lambda: False
    """Whether the audio being judged is too old to accept on."""
    is_prompt: Callable[[Spans], bool] = lambda _: False
    """Whether the digits at those places in an answer were the gate's own."""


class Session:
    """One stream of audio at a door. `Gate.session` makes it. Use it from one thread at a time.

    Its time is the audio that it has been fed, so the same audio always gives the same decisions.
    """

    def __init__(
        self, door: Door, rate: float, draw_code: Callable[[], str] | None = None, hooks: DaemonHooks | None = None
    ) -> None:
        self._door, self._hooks, self._runs_in_real_time = door, hooks or DaemonHooks(), hooks is not None
        self._resampler = Resampler(checked_rate(rate))
        self._stamper = Stamper(door.settings.gate.name)
        self._began = steady_time()
        self._next_refresh: Seconds = 0.0
        self._last_code: Challenge | None = None
        self.policy = Policy(self._denial, Lockout(self._lockout_time), self._hooks.recorder)
        self._core = self._make_core(draw_code)
        self._unknown_badges = UnknownBadgeLimit(self._lockout_time)
        self.refresh()
        if isinstance(self._core, ChallengeMode):
            self._core.recall_codes(age for age, _ in self.policy.lockout.spent().codes)

    def _make_core(self, draw_code: Callable[[], str] | None) -> Core:
        settings, rules, roster = self._door.settings, self._door.rules, self._door.roster()
        if settings.gate.mode == "listen":
            return ListenMode(roster, rules)
        draw_code = draw_code or functools.partial(random_code, settings.challenge.digits)
        return ChallengeMode(roster, rules, _recogniser(), draw_code, self.policy, self._hooks.is_prompt)

    def feed(self, samples: NDArray[Any]) -> list[Event]:
        """Takes any length, of float32, float64 or int16, mono or a column for each channel."""
        return self.hear(self._resampler.convert(as_frames(samples)))

    def hear(self, samples: Samples, hears_itself: bool = False) -> list[Event]:
        """As `feed`, for 16 kHz mono float32. Set `hears_itself` while a prompt may be audible."""
        if self._core.is_quiet and len(samples) <= BLOCK:
            self._next_refresh = 0.0  # quiet costs no look at the store
        elif len(samples) > BLOCK or steady_time() >= self._next_refresh:
            self.refresh()
        return self._publish(self._core.feed(samples, hears_itself))

    def request(self, claim: str | None = None, *, badge: str | None = None) -> list[Event]:
        """Starts an attempt, as a touch does. A `claim` or a `badge` limits it to one member.

        It raises `NotEnrolled` for a name that is not. An unknown badge and a barred member each get a reject at once.
        """
        return self.request_with_refusal(claim, badge)[0]

    def request_with_refusal(self, claim: str | None, badge: str | None = None) -> tuple[list[Event], Refusal | None]:
        """As `request`, and also says why no attempt was started."""
        if claim is not None and badge is not None:
            raise Refused("bad_request", "A request has a claim or a badge; give only one of them.")
        if claim is None and badge is None and self._door.rules.require_claim:
            raise Refused("claim_required", "This gate needs a claimed name with each request; show a badge first.")
        is_readable = self.refresh() is None  # If it is not, the member's rules are still checked before any accept.
        if badge is not None and (claim := self._door.owner_of_badge(badge)) is None:
            return self._refuse_unknown_badge()
        name = None if claim is None else self._enrolled_name(claim)
        if claim is not None and name is None and badge is None:
            raise NotEnrolled(claim)
        denial = (self._door.denial(name) if is_readable else None) if name else Denial("not_enrolled")
        if claim is not None and denial:
            refusal = Refusal(denial.reason, name or claim)
            return [*self._alerts(filter(None, [denial.fault])), *self._publish([refusal])], refusal
        happened = self._core.request(name)
        return self._publish(happened), next((event for event in happened if isinstance(event, Refusal)), None)

    def _refuse_unknown_badge(self) -> tuple[list[Event], Refusal]:
        """Past the limit it gives no event, and so no entry in the log."""
        if wait := self._unknown_badges.wait:
            return [], Refusal("locked_out", None, wait)
        self._unknown_badges.spend()
        events = self._publish([refusal := Refusal("unknown_badge", None)])
        return events + self._alerts([TOO_MANY_UNKNOWN] if self._unknown_badges.wait else []), refusal

    def _enrolled_name(self, claim: str) -> str | None:
        key, names = name_key(claim), self._core.roster.names if self._core.roster else ()
        return next((name for name in names if name_key(name) == key), None)

    def finish(self) -> list[Event]:
        """The audio has ended: what is under way is decided."""
        self.refresh()
        return self._publish(self._core.feed(self._resampler.finish()) + self._core.finish())

    def interrupt(self) -> list[Event]:
        """Audio was lost: what is under way is rejected."""
        return self._publish(self._core.interrupt())

    def expire(self) -> list[Event]:
        """Ends the open request or code as a timeout, for when the clock has run on and the audio has not."""
        return self._publish(self._core.expire())

    def wait(self, seconds: Seconds) -> list[Event]:
        """Reports that this much time has passed by your clock, so that an attempt ends in time even if audio stops."""
        return self._publish(self._core.wait(seconds))

    @property
    def open_code(self) -> Challenge | None:
        """The event of the code that is waiting for its answer, if there is one."""
        return self._last_code if isinstance(self._core.attempt, ChallengeAttempt) else None

    @property
    def open_claim(self) -> str | None:
        """The member whom the open attempt is for, if it is for one."""
        return self._core.attempt.claim if self._core.attempt else None

    @property
    def is_stricter(self) -> bool:
        """Whether, in listen mode, so many voices have failed that only a very clear one gets in."""
        return isinstance(self._core, ListenMode) and self._core.is_stricter

    @property
    def is_idle(self) -> bool:
        """Whether nobody is speaking, and no attempt is open."""
        return not (self._core.attempt or self._core.is_talking)

    @property
    def is_talking(self) -> bool:
        return self._core.is_talking

    @property
    def powers(self) -> tuple[float, float]:
        """The power of the last block and of the background noise, in the speech band."""
        return self._core.detector.power, self._core.detector.floor

    def refresh(self) -> Fault | None:
        """Takes up changes to the store. If it cannot be read for now, returns why; no accept stands meanwhile."""
        self._next_refresh = steady_time() + _REFRESH_EVERY
        self._core.rules = self._door.rules
        try:
            self._core.roster = self._door.roster()
            self._hooks.recorder.load(self.policy.lockout)
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            return fault
        return None

    def _lockout_time(self) -> Seconds:
        """A program may feed faster than the clock runs, or not at all. Neither shortens the daemon's waits."""
        elapsed = steady_time() - self._began
        return elapsed if self._runs_in_real_time else max(elapsed, self._core.now)

    def _denial(self, name: str) -> Denial | None:
        if self._hooks.is_late() or self._door.roster() is not self._core.roster:
            return Denial("interrupted")
        return self._door.denial(name)

    def _publish(self, happened: list[CoreEvent]) -> list[Event]:
        """Puts each verdict through the policy, and turns the core's events into those that programs see."""
        events: list[Event] = []
        for event in happened:
            match event:
                case SpeechProgress(state, seconds, score, threshold):
                    speech = Speech(
                        state=state, speech_seconds=seconds, score=round_score(score), threshold=round_score(threshold)
                    )
                    events.append(self._stamper.stamp(speech))
                case CodeDrawn():
                    events += self._ask_for(event)
                case Refusal(reason, claim, retry_after):
                    events += self._decide(Verdict(reason, claim, claim=claim, retry_after=retry_after, refused=True))
                case Verdict():
                    events += self._decide(event)
        return events

    def _ask_for(self, drawn: CodeDrawn) -> list[Event]:
        prompt = round(self._hooks.say_code(drawn.code, drawn.is_second), 2)
        if self._core.attempt:  # the prompt takes no time from the answer
            self._core.attempt.seconds_allowed += prompt
        code = Challenge(code=drawn.code, claim=drawn.claim, prompt_seconds=prompt, second=drawn.is_second)
        self._last_code = self._stamper.stamp(code, prompt + self._door.settings.challenge.seconds)
        return [self._last_code, *self._alerts(self.policy.take_code_alerts())]

    def _decide(self, verdict: Verdict) -> list[Event]:
        when = Moment.now()  # a slow record uses up the decision's life, and does not extend it
        verdict, faults = self.policy.decide(verdict)
        causes = self._alerts(fault for fault in faults if fault.name != "lockout")
        decision = self._stamper.stamp(as_decision(verdict), self._door.settings.publish.valid_seconds, when)
        return [*causes, decision, *self._alerts(fault for fault in faults if fault.name == "lockout")]

    def _alerts(self, faults: Iterable[Fault]) -> list[Event]:
        return [self._stamper.stamp(Alert(alert=fault.name, detail=str(fault))) for fault in faults]


def as_decision(verdict: Verdict) -> Decision:
    """The event for a final verdict, not yet stamped with its times."""
    return Decision(
        decision="accept" if verdict.accepted else "reject",
        speaker=verdict.speaker,
        reason=verdict.reason,
        score=round_score(verdict.score),
        threshold=round_score(verdict.threshold),
        speech_seconds=verdict.speech_seconds,
        live=verdict.live,
        claim=verdict.claim,
        retry_after=None if verdict.retry_after is None else math.ceil(verdict.retry_after),
        go_on=verdict.go_on,
        playback_checked=verdict.playback_checked,
        barred=verdict.best if verdict.reason in BARRING_REASONS else None,
        refused=verdict.refused,
    )


@dataclass(frozen=True)
class Outcome:
    """The verdict on a recording, and the looks that led to it."""

    verdict: Verdict
    looks: list[SpeechProgress]


class RecordingSession(Session):
    """A session in listen mode that judges one whole recording. `verify`, `evaluate` and the benchmarks use it."""

    def __init__(self, door: Door, claim: str | None = None, detector: VoiceActivityDetector | None = None) -> None:
        """A claim holds for the whole recording, and none is needed even if the door asks for one."""
        self._claim, self._detector = claim, detector
        self._rules = replace(door.rules, require_claim=False)
        self._looks: list[SpeechProgress] = []
        self._outcomes: list[Outcome] = []
        self.first_match: Outcome | None = None
        """The first attempt in which a voice matched, whether or not the member was then let in."""
        super().__init__(door, SAMPLE_RATE)

    def _make_core(self, draw_code: Callable[[], str] | None) -> Core:
        return ListenMode(self._door.roster(), self._rules, self._claim, self._detector)

    def refresh(self) -> Fault | None:
        """The whole recording is judged against the members as they were at its start."""
        return None

    def judge(self, chunks: Iterable[Samples]) -> Outcome:
        """Long pauses part a recording into attempts. The first match stands, or a playback, or else the longest."""
        for chunk in chunks:
            self.hear(chunk)
        self.finish()
        return self.outcome

    @property
    def outcome(self) -> Outcome:
        silence = Outcome(Verdict("no_speech"), [])
        return self.first_match or max(
            self._outcomes,
            key=lambda each: (each.verdict.reason == "playback", each.verdict.speech_seconds),
            default=silence,
        )

    def _publish(self, happened: list[CoreEvent]) -> list[Event]:
        for event in happened:
            if isinstance(event, SpeechProgress) and event.state == "progress":
                self._looks.append(event)
            elif isinstance(event, Verdict):
                self._outcomes.append(Outcome(self.policy.decide(replace(event, go_on=False))[0], self._looks))
                self._looks = []
                if event.accepted and not self.first_match:
                    self.first_match = self._outcomes[-1]
        return []
