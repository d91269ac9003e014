"""What the two modes share: blocks, utterances, and at most one decision for each utterance."""

from abc import ABC, abstractmethod

from voicegate.audio.units import Samples, Seconds
from voicegate.audio.utterance import Blocker, Segmenter, Utterance
from voicegate.audio.vad import BLOCK_SECONDS, VoiceDetector
from voicegate.core.attempt import is_capped
from voicegate.core.events import Event, Talk, Verdict
from voicegate.core.rules import Rules
from voicegate.voice.frontend import Roster


class Core(ABC):
    """`roster` and `rules` may be replaced between calls. They then apply to the attempt in progress too."""

    def __init__(self, roster: Roster | None, rules: Rules, detector: VoiceDetector | None = None) -> None:
        self.roster, self.rules = roster, rules
        self.segmenter = Segmenter(rules.hangover, detector)
        self._blocker = Blocker()
        self._blocks = 0
        self._talking = False
        self._spent = False
        self._wary_until: Seconds = 0.0

    @property
    def now(self) -> Seconds:
        """How much audio has been heard."""
        return self._blocks * BLOCK_SECONDS

    def feed(self, samples: Samples) -> list[Event]:
        events: list[Event] = []
        for block in self._blocker.cut(samples):
            self._blocks += 1
            if utterance := self.segmenter.push(block):
                events += self._follow(utterance, self.segmenter.ended)
            events += self._tick()
        return events

    def finish(self) -> list[Event]:
        """The input has ended."""
        events = self.feed(self._blocker.padding())
        if utterance := self.segmenter.utterance:
            events += self._follow(utterance, True)
        return events + self.expire()

    def interrupt(self) -> list[Event]:
        """Audio was lost or withheld. Nothing heard before counts, nor does speech that is under way after."""
        self._wary_until = self.now + self.rules.hangover
        return self._abandon() + self._restart_listening()

    def _restart_listening(self) -> list[Event]:
        talk = self.segmenter.utterance if self._talking else None
        self.segmenter.drop()
        self._talking = self._spent = False
        return [Talk("end", talk.speech_seconds)] if talk else []

    def _follow(self, utterance: Utterance, ended: bool) -> list[Event]:
        events: list[Event] = []
        self._spent = self._spent or self.now < self._wary_until
        if utterance.is_talk and not self._talking:
            self._talking = True
            events.append(Talk("start", utterance.speech_seconds))
        if self._spent:
            utterance.blocks.clear()  # it may go on for hours
        elif utterance.is_talk:
            events += self._hear(utterance, ended)
        elif is_capped(utterance):
            ended = True
        return events + self._restart_listening() if ended else events

    def _nobody_to_match(self, claim: str | None) -> Verdict | None:
        if self.roster is None:
            return Verdict("no_members", claim=claim)
        return Verdict("no_match", claim=claim) if claim and claim not in self.roster.names else None

    @abstractmethod
    def request(self, claim: str | None) -> list[Event]:
        """A button, kiosk or badge reader asks for an attempt."""

    @abstractmethod
    def expire(self) -> list[Event]:
        """The time for the request or challenge that is open, if any, has run out."""

    @abstractmethod
    def _hear(self, utterance: Utterance, ended: bool) -> list[Event]:
        """Takes an utterance of talk after each of its blocks, until it sets `_spent`."""

    @abstractmethod
    def _tick(self) -> list[Event]:
        """Follows every block, speech or not."""

    @abstractmethod
    def _abandon(self) -> list[Event]:
        """Gives up the attempt in progress."""
