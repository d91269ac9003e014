"""What the two modes share: blocks, utterances, and at most one decision for each turn of talk."""

from abc import ABC, abstractmethod
from enum import Enum, auto

from voicegate.audio.units import Samples, Seconds
from voicegate.audio.utterance import Block, Blocker, Segmenter, Utterance
from voicegate.audio.vad import BLOCK_SECONDS, VoiceDetector
from voicegate.core.attempt import is_capped
from voicegate.core.events import Event, Talk, Verdict
from voicegate.core.rules import Rules
from voicegate.voice.frontend import Roster


class Turn(Enum):
    """What becomes of the sound that is under way. All but the first two lie between a start and an end of talk."""

    SILENT = auto()
    """There is none, or it has not proved to be talk."""
    SUSPECT = auto()
    """The same, but it began too soon after lost audio, and will be spent."""
    HEEDED = auto()
    SPENT = auto()
    """It has had its decision, or is to have none."""
    OVERRUN = auto()
    """It goes on after a reject, and is still heeded."""


class Core(ABC):
    """`roster` and `rules` may be replaced between calls. They then apply to the attempt in progress too."""

    def __init__(self, roster: Roster | None, rules: Rules, detector: VoiceDetector | None = None) -> None:
        self.roster, self.rules = roster, rules
        self.segmenter = Segmenter(rules.hangover, detector)
        self.hears_itself = False
        """No turn begins while the driver sets this."""
        self._blocker = Blocker()
        self._blocks = 0
        self._turn = Turn.SILENT
        self._wary_until: Seconds = 0.0

    @property
    def now(self) -> Seconds:
        """How much audio has been heard."""
        return self._blocks * BLOCK_SECONDS

    @property
    def is_talking(self) -> bool:
        return self._turn not in (Turn.SILENT, Turn.SUSPECT)

    def feed(self, samples: Samples) -> list[Event]:
        events: list[Event] = []
        for cut in self._blocker.cut(samples):
            self._blocks += 1
            utterance = self.segmenter.push(cut)
            block = utterance.blocks[-1] if utterance else Block(cut, None)
            events += self._take(block)
            if utterance and utterance is self.segmenter.utterance:
                events += self._follow(utterance, self.segmenter.ended)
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
        talk = self.segmenter.utterance if self.is_talking else None
        self.segmenter.drop()
        self._turn = Turn.SILENT
        return [Talk("end", talk.speech_seconds)] if talk else []

    def _spend_turn(self) -> None:
        if self.is_talking:
            self._turn = Turn.SPENT

    def _follow(self, utterance: Utterance, ended: bool) -> list[Event]:
        events: list[Event] = []
        if not self.is_talking:
            if self.hears_itself:
                return self._restart_listening()
            if self.now < self._wary_until:
                self._turn = Turn.SUSPECT
            if utterance.is_talk:
                self._turn = Turn.HEEDED if self._turn is Turn.SILENT else Turn.SPENT
                events.append(Talk("start", utterance.speech_seconds))
        if self._turn in (Turn.SUSPECT, Turn.SPENT):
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
    def _take(self, block: Block) -> list[Event]:
        """Takes every block, speech or not."""

    @abstractmethod
    def _hear(self, utterance: Utterance, ended: bool) -> list[Event]:
        """Then takes an utterance of talk after each of its blocks, until its turn is spent."""

    @abstractmethod
    def _abandon(self) -> list[Event]:
        """Gives up the attempt in progress."""
