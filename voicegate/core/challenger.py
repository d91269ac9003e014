"""Challenge mode: a fresh code must be said in time, once, and the speech that carries it must be a member's."""

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from voicegate.audio.units import Seconds
from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.vad import BLOCK
from voicegate.core.attempt import LONGEST, Attempt
from voicegate.core.events import Code, Event, Verdict
from voicegate.core.rules import Rules
from voicegate.core.stream import Core
from voicegate.voice.frontend import Roster
from voicegate.words.reader import CodeReader

CODES_PER_MINUTE = 12
"""Or someone with a recorded answer could keep asking until its code came up."""
_GREETING_PAUSE: Seconds = 0.5
_LONGEST_GREETING: Seconds = 6.0


def random_code(digits: int) -> str:
    return f"{secrets.randbelow(10**digits):0{digits}d}"


@dataclass
class _Open:
    code: str
    claim: str | None
    deadline: Seconds
    begun: list[Block] = field(default_factory=list)
    """The start of the code, if the speaker paused after it."""


class Challenger(Core):
    def __init__(
        self,
        roster: Roster | None,
        rules: Rules,
        reader: CodeReader,
        draw_code: Callable[[], str],
        wait_for: Callable[[str | None], Seconds] = lambda _: 0.0,
    ) -> None:
        """`wait_for` gives the time for which a claim, or None, is still locked out."""
        super().__init__(roster, rules)
        self._reader, self._draw_code, self._wait_for = reader, draw_code, wait_for
        self._open: _Open | None = None
        self._issued: deque[Seconds] = deque(maxlen=CODES_PER_MINUTE)

    def request(self, claim: str | None) -> list[Event]:
        if self._open and self._open.claim == claim:
            return []
        wait = self._wait_for(claim)
        if len(self._issued) == CODES_PER_MINUTE:
            wait = max(wait, self._issued[0] + 60 - self.now)
        if wait > 0:
            return [Verdict("locked_out", claim=claim, retry_after=wait)]
        if refusal := self._nobody_to_match(claim):
            return [refusal]
        self._issued.append(self.now)
        self._open = _Open(self._draw_code(), claim, self.now + self.rules.answer_seconds)
        return [*self._restart_listening(), Code(self._open.code, claim)]  # nothing said before the code can answer it

    def expire(self) -> list[Event]:
        return self._close(Verdict("timeout"))

    def _abandon(self) -> list[Event]:
        return self._close(Verdict("interrupted"))

    def _tick(self) -> list[Event]:
        return self.expire() if self._open and self.now >= self._open.deadline else []

    def _hear(self, utterance: Utterance, ended: bool) -> list[Event]:
        if self._open is None:
            return self._greet(utterance, ended)
        answer = Utterance([*self._open.begun, *utterance.blocks]) if self._open.begun else utterance
        if not (ended or answer.seconds >= LONGEST or self.now >= self._open.deadline):
            return []
        self._spent = True
        reading = self._reader.read(answer.samples(), self._open.code)
        if reading.spans:
            return self._check_voice(_within(answer, reading.spans), self._open.claim)
        if reading.digits and self._open.code.startswith(reading.digits) and reading.digits != self._open.code:
            self._open.begun = list(answer.blocks)
            return []
        self._open.begun = []
        if reading.has_digits:
            return self._close(Verdict("wrong_code", speech_seconds=answer.speech_seconds, answered=True))
        return []  # passing talk

    def _greet(self, utterance: Utterance, ended: bool) -> list[Event]:
        if self.rules.require_claim or not self.rules.challenge_on_speech:
            self._spent = True
        elif ended or self.segmenter.pause >= _GREETING_PAUSE or utterance.seconds >= _LONGEST_GREETING:
            self._spent = True
            return self.request(None)
        return []

    def _check_voice(self, carrier: Utterance, claim: str | None) -> list[Event]:
        if refusal := self._nobody_to_match(claim):
            return self._close(refusal)
        if not carrier.speech_seconds:
            return self._close(Verdict("too_short", answered=True))
        assert self.roster
        *looks, verdict = Attempt(self.roster, self.rules, claim).advance(carrier, final=True)
        assert isinstance(verdict, Verdict)
        return [*looks, *self._close(replace(verdict, answered=True))]

    def _close(self, verdict: Verdict) -> list[Event]:
        closed, self._open = self._open, None
        if closed is None:
            return []
        self._spent = self._talking
        return [replace(verdict, claim=closed.claim)]


def _within(answer: Utterance, spans: Sequence[tuple[int, int]]) -> Utterance:
    """Leaves out all speech that does not carry the code. The quiet between the words stays."""
    return Utterance(
        block
        for index, block in enumerate(answer.blocks)
        if block.speech is None
        or sum(max(0, min(end, (index + 1) * BLOCK) - max(start, index * BLOCK)) for start, end in spans) >= BLOCK / 3
    )
