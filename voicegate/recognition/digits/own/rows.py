"""This module takes recordings of digits for an enrolment, and refuses those that would make bad codebooks."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.audio.utterance import Block, Utterance, blocks_of
from voicegate.audio.voice_activity import BLOCK
from voicegate.errors import EnrolmentError
from voicegate.recognition.digits.own.codebook import DigitCodebooks
from voicegate.recognition.digits.own.features import FRAME, frame_powers
from voicegate.recognition.digits.own.gain import SaidDigits
from voicegate.recognition.digits.own.training import Agreement, Row, codebooks_of, train
from voicegate.recognition.voice.enrolment import EnrolmentSpeech
from voicegate.recognition.voice.speaker_change import keep_only

ROWS = ("4072938165", "9528061374", "1850476392")
"""The rows that people are asked to read. Each digit has other neighbours in each."""
LEAST_TAKES = 3
MOST_TAKES = 10
"""Of each digit. More gain little, and the time to check them grows with their square."""
LONGEST_RECORDING: Seconds = 120.0
SAME_VOICE_GAIN = -0.045
"""A row with less gain against the others is not taken. Speakers' own rows in `own-digits/arabic` all have more, and
99 in 100 rows of other speakers have less."""

_MOST_DOUBTFUL = 0.25
"""Two odd words in a row are left out. More suggest a second person."""
_FAULTS = {
    "wrong_digits": "does not seem to hold those digits in that order",
    "other_voice": "does not sound like the other rows",
}
_FRAMES_PER_BLOCK = BLOCK // FRAME


def clean_digits(text: object) -> str:
    """Returns the digits in a text such as "40729 38165", in any script. It raises `EnrolmentError` for other text."""
    if not isinstance(text, str):
        raise EnrolmentError(
            "bad_digits", f'Digits are given as text, such as "{ROWS[0]}", since a number loses its leading zero.'
        )
    signs = [sign for sign in text if not (sign.isspace() or sign in ",.-")]
    if not (signs and all(sign.isdecimal() for sign in signs)):
        raise EnrolmentError(
            "bad_digits", f"{text[:40]!r} is not a row of digits; give what the recording says, such as {ROWS[0]}."
        )
    return "".join(str(unicodedata.decimal(sign)) for sign in signs)


def check_takes(rows: Sequence[str], is_all: bool) -> None:
    """Refuses too many takes of a digit and, if these are all the rows, too few."""
    counts = Counter("".join(rows))
    if max(counts.values(), default=0) > MOST_TAKES:
        raise EnrolmentError(
            "bad_digits", f"The rows hold a digit more than {MOST_TAKES} times; three rows of all ten are enough."
        )
    if is_all and (scarce := [digit for digit in "0123456789" if counts[digit] < LEAST_TAKES]):
        raise EnrolmentError(
            "bad_digits",
            f"The rows hold {', '.join(scarce)} fewer than {LEAST_TAKES} times; give three rows of all ten digits.",
        )


class RecordedRow(Row):
    """This is a row with its audio, and a title by which messages name it."""

    def __init__(self, title: str, digits: str, blocks: Sequence[Block]) -> None:
        """Raises `EnrolmentError` if the recording has too few words."""
        self.title, self.blocks = title, blocks
        if has_speech := any(block.speech for block in blocks):
            super().__init__(SaidDigits(digits, frame_powers(blocks)))
        if not (has_speech and self.words):
            raise EnrolmentError(
                "too_few_words", f"{title} does not hold {len(digits)} words; say each digit, with a short pause."
            )


def rows_in(title: str, digits: str, samples: Samples) -> Iterator[RecordedRow]:
    """Cuts a recording into rows, so that no digit comes twice in one. Each can then be checked against the rest."""
    if len(samples) > LONGEST_RECORDING * SAMPLE_RATE:
        raise EnrolmentError(
            "too_long", f"{title} is longer than {LONGEST_RECORDING:.0f} s; cut it down to the digits."
        )
    speech = EnrolmentSpeech()
    speech.add_recording([samples])
    speech.check_level()
    whole, firsts = RecordedRow(title, digits, list(blocks_of(samples))), [0]
    for at, digit in enumerate(digits):
        firsts += [at] * (digit in digits[firsts[-1] : at])
    cuts = [(whole.words[at - 1].end + whole.words[at].start) // (2 * _FRAMES_PER_BLOCK) for at in firsts[1:]]
    for (first, last), (start, end) in zip(pairwise([*firsts, None]), pairwise([0, *cuts, None]), strict=True):
        yield RecordedRow(title, digits[first:last], whole.blocks[start:end]) if cuts else whole


class EnrolledDigits(NamedTuple):
    """These are a member's digit codebooks, and the speech that they were made from."""

    codebooks: DigitCodebooks
    utterances: list[Utterance]


def enrol_digits(rows: Sequence[RecordedRow]) -> EnrolledDigits:
    """Checks each row against the others, and leaves out single words that do not fit. It raises `EnrolmentError`."""
    check_takes([row.said.digits for row in rows], is_all=True)
    train(rows)
    found = {row: Agreement.of(row.said, codebooks_of([each for each in rows if each is not row])) for row in rows}
    # A short row says too little by itself, so all the short ones are judged as one.
    is_short = {row: len(row.words) < 5 for row in rows}
    judged = [(row.title, each) for row, each in found.items() if not is_short[row]]
    if short := [each for row, each in found.items() if is_short[row]]:
        judged.append(("The set of short recordings", Agreement.joined(short)))
    for title, agreement in sorted(judged, key=lambda each: each[1].gains.mean()):
        if fault := agreement.fault(SAME_VOICE_GAIN, _MOST_DOUBTFUL):
            raise EnrolmentError(
                fault, f"{title} {_FAULTS[fault]}; check its digits, or record it again by the same person."
            )
    utterances, left = [], Counter(word.digit for row in rows for word in row.words)
    for row in rows:
        blocks = dict(enumerate(row.blocks))
        for odd in compress(found[row].words, found[row].is_doubtful):
            for index in range(odd.start // _FRAMES_PER_BLOCK, odd.end // _FRAMES_PER_BLOCK + 1):
                blocks.pop(index, None)
            if left[odd.digit] >= LEAST_TAKES:
                left[odd.digit] -= 1
                row.words = [word for word in row.words if word.digit != odd.digit]
        utterances += keep_only([Utterance(row.blocks)], blocks.values())
    return EnrolledDigits(codebooks_of(rows), utterances)
