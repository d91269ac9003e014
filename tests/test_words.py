"""These tests try the digit recogniser on real speakers whom it was not fitted on, and its reader on made-up frames."""

import csv
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from tests.parts import audio, room_tone
from voicegate.audio.utterance import Block, BlockSplitter, blocks_of
from voicegate.audio.voice_activity import VoiceActivityDetector
from voicegate.decision.answer import Answer, AnswerState
from voicegate.errors import ModelError
from voicegate.recognition.digits.english.network import DigitNetwork
from voicegate.recognition.digits.english.reader import DigitReader, DigitRecogniser
from voicegate.recognition.digits.english.states import OTHER_SPEECH, QUIET, STATE_COUNT, first_state

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "oh"]


@pytest.fixture(scope="module")
def recogniser():
    return DigitRecogniser()


def listen(recogniser, samples, length):
    reader = recogniser.begin(length)
    return [reader.push(block) for block in blocks_of(np.concatenate((samples, room_tone(0.6))))]


@pytest.mark.parametrize(
    ("folder", "speakers", "least"),
    [("spoken-digits", "fcaw fjlp mcsc mdxs", 7), ("spoken-digits", "lucas", 7), ("children-digits", "0005 0056", 7)],
)
def test_new_speakers_are_read_at_any_level(recogniser, speech, folder, speakers, least):
    with (speech / folder / "transcripts.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["speaker"] in speakers.split()][:8]
    passed = 0
    for number, row in enumerate(rows):
        code = "".join(str(NAMES.index(word) % 10) for word in row["words"].split())
        heard = listen(recogniser, audio(speech / folder / row["file"]) * 0.1 ** (number % 2), len(code))
        passed += code in {reading.digits for each in heard for reading in each.readings}
    assert passed >= least


def test_talk_and_noise_are_no_answer(recogniser, speech):
    for path in [*sorted(speech.glob("chapters/*/test/00.flac"))[:4], *sorted(speech.glob("noise/[bdr]*-2.flac"))]:
        answer, detector = Answer("402738", recogniser.begin(6)), VoiceActivityDetector()
        blocks = BlockSplitter().cut(np.concatenate((audio(path), room_tone(2.8))))
        assert {answer.push(Block(block, detector.push(block))) for block in blocks} == {AnswerState.OPEN}, path


def test_a_voice_that_drowns_the_digits_shows_in_their_reading(recogniser, speech):
    with (speech / "spoken-digits/transcripts.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["speaker"] in ("fcaw", "fjlp", "mcsc")]
    talk, shares = audio(min(speech.glob("chapters/*/test/00.flac"))), {0: [], 1: []}
    for row, gain in itertools.product(rows, shares):
        said = audio(speech / "spoken-digits" / row["file"])
        heard = listen(recogniser, said + gain * np.resize(talk, len(said)) * said.std() / talk.std(), 3)
        shares[gain].append(max((it.other_speech for each in heard for it in each.readings), default=0))
    assert np.median(shares[0]) < 0.1 < 0.2 < np.median(shares[1])


def test_a_damaged_recogniser_says_how_to_mend_it(site):
    with pytest.raises(ModelError, match="install voicegate again"):
        DigitNetwork(site.config)


def readings_of(script):
    """Reads a script in which "w" is another word, " " is a pause, and "," makes the next digit distant."""
    frames, level = [], 0.0
    for sound in script + " ":
        states = [first_state(int(sound)) + at // 4 for at in range(12)] if sound.isdigit() else []
        states = states or {"w": [OTHER_SPEECH] * 12, " ": [QUIET] * 12, ",": []}[sound]
        frames += [([0.0 if each == state else -12.0 for each in range(STATE_COUNT)], level) for state in states]
        level = -25.0 * (sound == ",")
    reader = DigitReader(SimpleNamespace(push=lambda frame, urgent: [frame]), 5)
    return list(
        dict.fromkeys(reading.digits for frame in frames for reading in reader.push(Block(frame, None)).readings)
    )


@pytest.mark.parametrize(
    ("script", "readings"),
    [
        ("15536", ["15536"]),
        ("15 w2 36", ["15236"]),
        (",9,8 15,7 236", ["15236"]),
        ("15wwwwwwww236", []),
        ("155236", ["15523", "55236", "15236"]),
        ("1524w36", ["15243", "52436", "15236"]),
    ],
)
def test_the_reader_skips_asides_and_distant_digits_and_forgives_a_slip(script, readings):
    assert readings_of(script)[: len(readings) or None] == readings
