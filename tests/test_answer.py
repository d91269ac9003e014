"""These tests try one answer with made-up readings: which are compared with the code, and what speech is scored."""

from types import SimpleNamespace

import numpy as np
import pytest

from voicegate.audio.utterance import Block, Utterance
from voicegate.audio.voice_activity import BLOCK, SpeechFrames
from voicegate.decision.answer import Answer, AnswerState, most_readings
from voicegate.recognition.digits.reading import FINAL_PAUSE, CombinedReader, Heard, Reading

CODE = "402738"
SPEECH = SpeechFrames(None, None, 10, 5.0, 30.0)


def reader_of(*heard):
    script = iter(heard)
    return SimpleNamespace(push=lambda _: next(script))


def block(decibels, speech=None):
    return Block(np.random.default_rng(0).normal(0, 0.1 * 10 ** (decibels / 20), BLOCK).astype(np.float32), speech)


def guesses(count, first=0):
    return [Reading(f"{number:06d}", (), lenient=True) for number in range(first, first + count)]


def scored(before, digits, after):
    """Returns what is scored of an answer whose code is carried by the blocks of `digits`."""
    blocks, span = [*before, *digits, *after], (len(before) * BLOCK, (len(before) + len(digits)) * BLOCK)
    answer = Answer(CODE, reader_of(*[Heard()] * (len(blocks) - 1), Heard([Reading(CODE, (span,))])))
    assert [answer.push(each) for each in blocks][-1] is AnswerState.RIGHT
    return Utterance(answer.blocks_to_score())


def test_early_guesses_leave_readings_for_the_end_of_an_answer():
    right = Reading(CODE, ((0, BLOCK),), lenient=True)
    answer = Answer(CODE, reader_of(Heard([*guesses(99), right], "", 0.7), Heard([right], "", FINAL_PAUSE)))
    assert [answer.push(block(-60)) for _ in range(2)] == [AnswerState.OPEN, AnswerState.RIGHT]


def test_guesses_never_use_up_the_readings_that_a_fresh_start_needs():
    right = Reading(CODE, ((0, BLOCK),))
    answer = Answer(CODE, reader_of(Heard(guesses(999), "", 9.0), Heard([right])))
    assert [answer.push(block(-60)) for _ in range(2)] == [AnswerState.OPEN, AnswerState.RIGHT]
    assert len(answer.tried) <= most_readings(len(CODE))


def test_one_readers_guesses_do_not_crowd_out_anothers():
    many, few = guesses(40), guesses(2, first=500)
    heard = CombinedReader(reader_of(Heard(many)), reader_of(Heard(few))).push(block(-60))
    assert heard.readings == [many[0], few[0], many[1], few[1], *many[2:]]


def test_digits_that_noise_hid_from_the_detector_still_count_as_speech():
    speech = scored([block(-9)] * 3, [block(0, SPEECH)] * 3 + [block(0)] * 12, [block(-9)] * 3)
    assert speech.speech_seconds == 1.5
    assert speech.snr < 15


@pytest.mark.parametrize(("decibels", "seconds"), [(-20, 1.9), (-10, 1.5), (0, 1.5)])
def test_talk_beside_the_digits_is_background_if_faint_and_otherwise_left_out(decibels, seconds):
    talk = [block(decibels, SPEECH)] * 20
    speech = scored(talk, [block(0, SPEECH)] * 15, talk)
    assert (speech.speech_seconds, speech.seconds) == (1.5, pytest.approx(seconds))
