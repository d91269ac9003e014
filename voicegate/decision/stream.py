"""The streaming core that both modes share: blocks, utterances, and at most one verdict for each turn of talk."""

from abc import ABC, abstractmethod
from dataclasses import replace
from enum import Enum, auto
from typing import Literal

from voicegate.audio.units import Samples, Seconds
from voicegate.audio.utterance import Block, BlockSplitter, Segmenter, Utterance
from voicegate.audio.voice_activity import BLOCK_SECONDS, VoiceActivityDetector
from voicegate.decision.attempt import Attempt
from voicegate.decision.events import CoreEvent, SpeechProgress, Verdict
from voicegate.decision.evidence import is_capped
from voicegate.decision.rules import Rules
from voicegate.recognition.voice.roster import Roster


class TurnState(Enum):
    """The state of the sound that is under way. The last three mean that someone is talking."""

    SILENT = auto()
    """There is none, or it has not proved to be talk."""
    AFTER_GAP = auto()
    """The same, but it began so soon after lost audio that it will not be judged."""
    JUDGING = auto()
    """It is talk, and is being judged."""
    DECIDED = auto()
    """It has had its verdict, or is to have none."""
    GOES_ON = auto()
    """It goes on after a reject, and is still judged."""


class Core(ABC):
    """Samples in, events out. It has no device, socket, file or clock, and counts time in blocks of audio.

    `roster` and `rules` may be replaced between calls. They then apply to the open attempt too.
    """

    attempt: Attempt | None
    """The one attempt that is open."""

    def __init__(self, roster: Roster | None, rules: Rules, detector: VoiceActivityDetector | None = None) -> None:
        self.roster, self.rules, self.attempt = roster, rules, None
        self.detector = detector or VoiceActivityDetector()
        self.segmenter = Segmenter(rules.hangover, self.detector)
        self._splitter = BlockSplitter()
        self._blocks = 0
        self._turn = TurnState.SILENT
        self._gap_lasts_until: Seconds = 0.0
        self._hears_itself = False

    @property
    def now(self) -> Seconds:
        """How much audio has been heard."""
        return self._blocks * BLOCK_SECONDS

    @property
    def is_talking(self) -> bool:
        return self._turn not in (TurnState.SILENT, TurnState.AFTER_GAP)

    @property
    def is_quiet(self) -> bool:
        """Whether no sound is under way that could prove to be talk."""
        return self.segmenter.utterance is None

    def feed(self, samples: Samples, hears_itself: bool = False) -> list[CoreEvent]:
        """Takes any length. While the gate `hears_itself` through its loudspeaker, no new turn of talk begins."""
        self._hears_itself = hears_itself
        events: list[CoreEvent] = []
        for cut in self._splitter.cut(samples):
            self._blocks += 1
            if self.attempt:
                self.attempt.blocks_heard += 1
            utterance = self.segmenter.push(cut)
            events += self._take_block(utterance.blocks[-1] if utterance else Block(cut, None))
            if utterance and utterance is self.segmenter.utterance:
                events += self._follow(utterance, self.segmenter.ended)
        return events

    def wait(self, seconds: Seconds) -> list[CoreEvent]:
        """The driver reports that this much time has passed, whether or not any audio came in it."""
        if self.attempt is None:
            return []
        self.attempt.seconds_waited += seconds
        return self.expire() if self.attempt.is_overdue else []

    def finish(self) -> list[CoreEvent]:
        """The input has ended, so what is under way is decided."""
        events = self.feed(self._splitter.padding())
        if utterance := self.segmenter.utterance:
            events += self._follow(utterance, True)
        return events + self.expire()

    def interrupt(self) -> list[CoreEvent]:
        """Audio was lost or withheld. Nothing heard before counts, nor does the turn that is under way after."""
        self._gap_lasts_until = self.now + self.rules.hangover
        return self._close(Verdict("interrupted")) + self._restart_listening()

    def _close(self, verdict: Verdict) -> list[CoreEvent]:
        """Ends the open attempt with this verdict. It does nothing if none is open."""
        if self.attempt is None:
            return []
        claim, self.attempt = self.attempt.claim, None
        if self.is_talking:
            self._turn = TurnState.DECIDED
        return [replace(verdict, claim=claim)]

    def _restart_listening(self) -> list[CoreEvent]:
        talk = self.segmenter.utterance if self.is_talking else None
        self.segmenter.drop()
        self._turn = TurnState.SILENT
        return [SpeechProgress("end", talk.speech_seconds)] if talk else []

    def _follow(self, utterance: Utterance, has_ended: bool) -> list[CoreEvent]:
        events: list[CoreEvent] = []
        if not self.is_talking:
            if self._hears_itself:
                return self._restart_listening()
            if self.now < self._gap_lasts_until:
                self._turn = TurnState.AFTER_GAP
            if utterance.is_talk:
                self._turn = TurnState.JUDGING if self._turn is TurnState.SILENT else TurnState.DECIDED
                events.append(SpeechProgress("start", utterance.speech_seconds))
        if self._turn in (TurnState.AFTER_GAP, TurnState.DECIDED):
            utterance.blocks.clear()  # it may go on for hours
        elif utterance.is_talk:
            events += self._take_speech(utterance, has_ended)
        elif is_capped(utterance):
            has_ended = True
        return events + self._restart_listening() if has_ended else events

    def _why_nobody_can_match(self, claim: str | None) -> Literal["no_members", "no_match"] | None:
        if self.roster is None:
            return "no_members"
        return "no_match" if claim and claim not in self.roster.names else None

    @abstractmethod
    def request(self, claim: str | None) -> list[CoreEvent]:
        """A button, kiosk or badge reader asks for an attempt."""

    @abstractmethod
    def expire(self) -> list[CoreEvent]:
        """Ends the request or the code that is open, if any, because its time has run out."""

    @abstractmethod
    def _take_block(self, block: Block) -> list[CoreEvent]:
        """Takes every block, speech or not."""

    @abstractmethod
    def _take_speech(self, utterance: Utterance, has_ended: bool) -> list[CoreEvent]:
        """Is called after `_take_block` with the utterance so far, if that is talk and has had no verdict."""
