"""Guides someone through an enrolment at a microphone, and asks again for a row of digits that is no good."""

import contextlib
import copy
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from voicegate.audio.units import Decibels, Samples, Seconds, duration
from voicegate.audio.utterance import Utterance, blocks_of
from voicegate.errors import EnrolmentCode, EnrolmentError
from voicegate.gate.enrolment_audio import EnrolmentAudio
from voicegate.recognition.digits.own.rows import ROWS, SAME_VOICE_GAIN, RecordedRow, enrol_digits
from voicegate.recognition.digits.own.training import Agreement, codebooks_of
from voicegate.recognition.voice.enrolment import LEAST_SPEECH, WANTED_SPEECH, EnrolmentSpeech, clipped_share
from voicegate.system.language import translatable, translation
from voicegate.system.settings import Language

SENTENCES = (
    translatable("Hello, it's me at the door, and I would like to come in, please."),
    translatable("The big yellow van outside should move before the market opens."),
    translatable("We usually bring fresh bread, cheese and orange juice on Thursdays."),
)
OPENING = translatable("Stand where you will stand at the door, and read aloud what is shown.")
TEST = translatable("Now a test: say any sentence, as you would at the door.")
_READ_ROW = translatable("Read these digits in your own language, with a short pause after each.")
_SAY_SENTENCES = translatable("Read these sentences, or say anything in your own language, until the bar is full.")
_CHANGED_ROWS = {
    "loud row": (translatable("Now read these digits loudly, as if you were calling through the door."), "7361594"),
    "row from a step back": (translatable("Take a step back, and read these digits in your usual voice."), "2649180"),
}
_PROBLEMS: dict[EnrolmentCode, str] = {
    "silent": translatable("Nothing was heard; please come closer, and read it again."),
    "clipped": translatable("That was too loud for the microphone; please step back, and read it again."),
    "too_few_words": translatable("Some digits were missing; please say each one, with a short pause."),
    "wrong_digits": translatable("That row does not seem to hold those digits in that order; please read it again."),
    "other_voice": translatable("That row does not sound like the other rows; please read it again."),
}
"""These say why a row is asked for again, by the code of the error."""

# These were set by hand, so that an enrolment with no slips takes under a minute.
_ROW_SPEECH: Seconds = 4.0
"""About as much speech as a row holds. It only scales the bar."""
_LEAST_ROW_SPEECH: Seconds = 1.5
_SENTENCE_SPEECH: Seconds = 5.0
_PAUSE_AFTER_ROW: Seconds = 1.1
"""A row ends after this pause, or after half as long again as the longest pause within it."""
_PAUSE_AFTER_PART_OF_ROW: Seconds = 3.0
"""Someone who has said fewer words than the row has digits may only be hesitating, and gets this long instead."""
_PAUSE_BETWEEN_WORDS: Seconds = 0.15
"""A shorter pause may be within a word."""
_PAUSE_AFTER_SENTENCE: Seconds = 0.5
GIVE_UP_AFTER: Seconds = 15
_DONE_AFTER_PAUSE: Seconds = 5
"""Recording ends after so much silence: the first if more is surely to come, and else the second."""
_MOST_FAILURES = 4
_CHANGED_ROW_TRIES = 2
_FIRST_PAIR_GAIN = SAME_VOICE_GAIN - 0.07
"""Codebooks from a single row are rough, so less is asked of the second row."""
_CHANGED_VOICE_GAIN = -0.1
"""The least gain of a loud or distant row. Nine in ten rows of other speakers have less."""
_TOO_LOUD = 0.005
"""The share of clipped samples at which the meter warns. It is a quarter of what is refused."""


@dataclass(frozen=True)
class GuidedStep:
    """What the person is asked to do now."""

    number: int
    steps: int
    """How many there are in all."""
    heading: str
    """Those two numbers in words. This and the other texts are in the gate's language."""
    instruction: str
    lines: tuple[str, ...]
    """What to read."""
    problem: str | None = None
    """Why the step is asked for again."""
    tries: int = 0
    """How often it has been tried, so that a step which is asked for again is never equal to the last."""


@dataclass(frozen=True)
class Progress:
    """How far an enrolment at a microphone has got, after one chunk of audio."""

    step: GuidedStep
    speech_seconds: Seconds
    wanted_seconds: Seconds
    """These two are for the step."""
    level: Decibels
    too_loud: bool


Result = TypeVar("Result")
_Guiding: TypeAlias = Generator[Progress, None, Result]
_HasEnded: TypeAlias = Callable[[Seconds, Seconds, list[Seconds]], bool]
"""Says whether a step is over, from the length of its speech, the present pause, and the earlier pauses."""


@dataclass(frozen=True)
class _Take:
    """What was heard during one step."""

    samples: Samples
    speech: EnrolmentSpeech

    def as_row(self, digits: str) -> RecordedRow:
        """Raises `EnrolmentError` if it is clipped, or has too few words."""
        self.speech.check_level()
        return RecordedRow("That row", digits, list(blocks_of(self.samples)))


class Guide:
    """Asks for three rows of digits, for some sentences, and for a loud row and a distant one.

    Someone who just talks, or whose rows never agree, is enrolled from that speech without digits.
    """

    def __init__(
        self, chunks: Iterable[Samples], audio: EnrolmentAudio, asks_for_changed_voice: bool, language: Language = "en"
    ) -> None:
        """What is worth keeping goes into `audio`."""
        self._chunks, self._audio = filter(len, chunks), audio
        self._words = translation(language)
        self._changed_rows = _CHANGED_ROWS if asks_for_changed_voice else {}
        self._rows: list[RecordedRow] = []
        """The usual rows that agree with each other."""
        self._speech_so_far: Seconds = 0.0
        self._has_stopped = False

    def run(self) -> Iterator[Progress]:
        takes, rows = (yield from self._usual_rows()), self._rows
        if len(rows) < len(ROWS):
            # If two rows agree, the other takes may have been someone else's.
            for samples in [Utterance(row.blocks).samples() for row in rows] or [take.samples for take in takes]:
                self._audio.speech.add_recording([samples])
            self._audio.notes.append(
                "Note: no three rows of digits agreed, so codes must be answered in English. "
                "Add three rows to use another language."
            )
            return
        self._audio.rows += rows
        step = self._step(len(ROWS) + 1, _SAY_SENTENCES, *map(self._words.gettext, SENTENCES))
        take = yield from self._record(step, _SENTENCE_SPEECH, _sentences_have_ended)
        with contextlib.suppress(EnrolmentError):  # the rows are a whole enrolment without it
            take.speech.utterances(0)
            self._audio.speech.add_recording([take.samples])
        for number, (title, (instruction, digits)) in enumerate(self._changed_rows.items(), step.number + 1):
            yield from self._changed_row(title, self._step(number, instruction, " ".join(digits)), digits)

    def _step(self, number: int, instruction: str, *lines: str) -> GuidedStep:
        steps, words = len(ROWS) + 1 + len(self._changed_rows), self._words
        heading = words.gettext("Step {number} of {steps}.").format(number=number, steps=steps)
        return GuidedStep(number, steps, heading, words.gettext(instruction), lines)

    def _problem(self, error: EnrolmentError) -> str:
        return self._words.gettext(_PROBLEMS.get(error.code, _PROBLEMS["wrong_digits"]))

    def _usual_rows(self) -> _Guiding[list[_Take]]:
        """Asks for rows until three agree, or it gives up. Returns every take."""
        takes: list[_Take] = []
        unmatched: list[RecordedRow] = []  # until two rows agree, it is not known which is the bad one
        rows, problem = self._rows, None
        while len(rows) < len(ROWS):
            is_only_talk = not rows and self._speech_so_far >= WANTED_SPEECH
            if self._has_stopped or is_only_talk or len(takes) - len(rows) > _MOST_FAILURES:
                break
            digits = ROWS[index := len(rows) or min(len(unmatched), 1)]
            step = self._step(index + 1, _READ_ROW, " ".join(digits))
            step = replace(step, problem=problem, tries=len(takes) - index)
            takes.append((yield from self._record(step, _ROW_SPEECH, partial(_row_has_ended, digits))))
            try:
                row, problem = takes[-1].as_row(digits), None
                if rows:
                    _check(row, rows, SAME_VOICE_GAIN)
                    enrol_digits([copy.copy(each) for each in (*rows, row)])
                    rows.append(row)
                else:
                    unmatched.append(row)
                    rows += _agreeing_pair(row, unmatched[:-1])
            except EnrolmentError as error:
                problem = self._problem(error)
        return takes

    def _changed_row(self, title: str, step: GuidedStep, digits: str) -> _Guiding[None]:
        for _ in range(_CHANGED_ROW_TRIES):
            if self._has_stopped:
                break
            take = yield from self._record(step, _ROW_SPEECH, partial(_row_has_ended, digits))
            try:
                _check(row := take.as_row(digits), self._rows, _CHANGED_VOICE_GAIN)
            except EnrolmentError as error:
                step = replace(step, problem=self._problem(error), tries=step.tries + 1)
            else:
                self._audio.changed_voices[title] = [Utterance(row.blocks)]
                return
        self._audio.notes.append(f"Note: no {title} was kept. The enrolment works without one.")

    def _record(self, step: GuidedStep, wanted: Seconds, has_ended: _HasEnded) -> _Guiding[_Take]:
        speech, heard = EnrolmentSpeech(), [np.zeros(0, np.float32)]
        seconds = pause = 0.0
        pauses: list[Seconds] = []
        for samples in self._chunks:
            speech.feed(samples)
            heard.append(samples)
            before, seconds = seconds, speech.speech_seconds
            if seconds > before:
                if before and pause >= _PAUSE_BETWEEN_WORDS:
                    pauses.append(pause)
                pause = 0.0
            else:
                pause += duration(samples)
            level = 10 * math.log10(float(np.var(samples)) + 1e-10)
            yield Progress(step, seconds, wanted, level, clipped_share(samples) > _TOO_LOUD)
            # Someone whose rows have agreed is following the steps, and may need time to read the next.
            may_be_done = self._speech_so_far + seconds >= LEAST_SPEECH and (seconds or not self._rows)
            if pause >= (_DONE_AFTER_PAUSE if may_be_done else GIVE_UP_AFTER):
                self._has_stopped = True
            if self._has_stopped or has_ended(seconds, pause, pauses) or seconds >= 2 * WANTED_SPEECH:
                break
        else:
            self._has_stopped = True
        self._speech_so_far += seconds
        return _Take(np.concatenate(heard), speech)


def _row_has_ended(digits: str, speech: Seconds, pause: Seconds, pauses: list[Seconds]) -> bool:
    least_pause = _PAUSE_AFTER_ROW if len(pauses) + 1 >= len(digits) else _PAUSE_AFTER_PART_OF_ROW
    return speech >= _LEAST_ROW_SPEECH and pause >= max(least_pause, 1.5 * max(pauses, default=0))


def _sentences_have_ended(speech: Seconds, pause: Seconds, _pauses: list[Seconds]) -> bool:
    return speech >= _SENTENCE_SPEECH and pause >= _PAUSE_AFTER_SENTENCE


def _check(row: RecordedRow, others: list[RecordedRow], least_gain: float) -> None:
    if fault := Agreement.of(row.said, codebooks_of(others)).fault(least_gain):
        raise EnrolmentError(fault, _PROBLEMS[fault])


def _agreeing_pair(row: RecordedRow, earlier: list[RecordedRow]) -> list[RecordedRow]:
    """The row with the latest of the earlier ones that it agrees with. It raises `EnrolmentError` if there is none."""
    for other in reversed(earlier):
        try:
            _check(row, [other], _FIRST_PAIR_GAIN)
        except EnrolmentError:
            if other is earlier[0]:
                raise
        else:
            return [other, row]
    return []
