"""Members enrol rows of digits in their own language, and answer codes in it."""

import functools
import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from fitting.own_digits import DigitSpeaker, joined, takes_in
from tests.parts import SHARED, Site, assert_refused, room_tone, voice
from voicegate import EnrolmentError
from voicegate.audio.spectrum import BANDS
from voicegate.audio.utterance import Utterance, blocks_of
from voicegate.decision.answer import Answer, AnswerState, most_readings
from voicegate.decision.evidence import DigitGains
from voicegate.recognition.digits.english.reader import DigitRecogniser
from voicegate.recognition.digits.own.codebook import DIGITS, STATES, DigitCodebooks
from voicegate.recognition.digits.own.gain import SaidDigits
from voicegate.recognition.digits.own.reader import OwnDigitReader
from voicegate.recognition.digits.own.rows import ROWS
from voicegate.recognition.digits.reading import CombinedReader

CODE, SECOND = "402738", "951627"


@functools.cache
def people():
    """Two who speak Arabic, a third as a stranger, and one who speaks Persian."""
    chosen = {"amal": ("arabic", 1), "basim": ("arabic", 4), "stranger": ("arabic", 7), "cyrus": ("persian", 6)}
    folders = {name: sorted(SHARED.glob(f"speech/own-digits/{it}/*"))[at] for name, (it, at) in chosen.items()}
    return {name: DigitSpeaker(name, takes_in(folder), SHARED / "speech") for name, folder in folders.items()}


@functools.cache
def rows(name):
    return people()[name].rows()


def said(name, code, pauses=(0, 0.25), tail=1.5):
    rng = np.random.default_rng(0)
    return joined(people()[name].words(code, rng), rng, pauses, tail)


def decisions(gate, *answers, claim=None):
    session = gate.session(draw_code=iter([CODE, SECOND]).__next__)
    events = session.request(claim) + [event for samples in answers for event in session.feed(samples)]
    return [event for event in events + session.finish() if event.topic == "decision"]


@pytest.fixture(scope="module")
def digits_store(speech, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("d")).set(publish={"endpoint": "ipc:///nowhere/events"})
    with site.open() as gate:
        for name in ("amal", "basim", "cyrus"):
            assert gate.enroll(name, rows(name), 16000, digits=ROWS).has_digits
        assert not gate.enroll("ada", voice("ada-enrol")).has_digits
    return site.store


@pytest.fixture
def door(site, digits_store):
    shutil.copytree(digits_store, site.store)
    return site.set(gate={"mode": "challenge"})


@pytest.mark.parametrize("name", ["amal", "cyrus"])
def test_a_member_answers_in_their_own_language_with_no_model(gate, name):
    (decision,) = decisions(gate, said(name, CODE))
    assert (decision.speaker, decision.live) == (name, True)


def test_a_slow_answer_is_not_cut_off_by_what_the_english_recogniser_makes_of_it(gate):
    codes = [CODE, SECOND, "015806", "254867", "439730", "726087"]
    for name, code in zip(itertools.cycle(["amal", "basim"]), codes):
        session = gate.session(draw_code=iter([code]).__next__)
        events = session.request() + session.feed(said(name, code, pauses=(1.3, 1.3)))
        assert [event.speaker for event in events if event.topic == "decision"] == [name]


def test_a_member_who_begins_softly_and_then_speaks_up_is_read_whole(gate):
    rng = np.random.default_rng(0)
    words = [word / word.std() for word in people()["amal"].words(CODE, rng)]
    answer = joined([word / 6 for word in words[:4]] + words[4:], rng, tail=2.5)
    assert decisions(gate, answer)[0].reason in ("match", "second_code")


def test_one_row_that_is_given_three_times_is_pointed_out(speech, site):
    with site.open() as gate:
        notes = gate.enroll("amal", rows("amal")[:1] * 3, 16000, digits=ROWS[:1] * 3).notes
    assert "recording 2 repeats another" in notes[0]


def test_wrong_digits_strangers_and_borrowed_badges_stay_out(gate):
    assert [each.reason for each in decisions(gate, said("amal", SECOND, tail=2))] == ["wrong_code"]
    assert not any(each.accepted for each in decisions(gate, said("stranger", CODE), said("stranger", SECOND)))
    assert not any(each.accepted for each in decisions(gate, said("amal", CODE), claim="basim"))


def test_a_members_voice_between_a_strangers_digits_stays_out(gate):
    rng = np.random.default_rng(0)

    def mixed(code):
        pairs = zip(people()["stranger"].words(code, rng), people()["amal"].words("111111", rng), strict=True)
        return joined([word for pair in pairs for word in pair], rng, (0, 0.05), 1.5)

    assert not any(each.accepted for each in decisions(gate, mixed(CODE), mixed(SECOND)))


@pytest.mark.parametrize(("gains", "score"), [({"amal": -0.09}, 6.0), ({}, -np.inf)])
def test_a_very_clear_voice_makes_up_for_digits_that_only_just_fit_and_for_no_others(gate, gains, score):
    (group,) = gate.door.roster().groups
    look = group.begin()(Utterance(blocks_of(said("amal", CODE))))
    scores = DigitGains(gains, are_required=True).fuse(group, look, lambda it: np.full(len(it.names), 7, np.float32))
    assert dict(zip(group.names, scores, strict=True)) == dict.fromkeys(group.names, -np.inf) | {"amal": score}


def test_a_recording_that_fits_the_first_code_does_not_carry_a_stranger_through_the_second(gate, monkeypatch):
    monkeypatch.setattr("voicegate.decision.allowances.DAILY_CHANCE", 0)
    monkeypatch.setattr("voicegate.decision.allowances._CHANCE_WITH_ALL_READINGS", 0)
    for second, speaker in (("amal", "amal"), ("stranger", None), ("basim", "basim")):
        first, last = decisions(gate, said("amal", CODE), said(second, SECOND))
        assert (first.reason, last.speaker) == ("second_code", speaker)


def test_a_radio_that_was_on_before_does_not_choose_the_members_to_search(gate, monkeypatch):
    monkeypatch.setattr("voicegate.recognition.digits.own.reader._MEMBERS_SEARCHED", 1)
    answer = np.pad(said("amal", CODE), (7 * 16000, 0))
    radio = np.resize(np.concatenate(people()["basim"].words("0123456789", np.random.default_rng(0))), len(answer))
    assert decisions(gate, answer + radio * 0.003 / radio.std())[0].speaker == "amal"


def test_both_readers_share_one_limit_on_readings(gate):
    reader = CombinedReader(OwnDigitReader(gate.door.roster().digits, 5), DigitRecogniser().begin(5))
    answer = Answer("40273", reader)
    state = next(
        it for block in blocks_of(said("amal", "95162" * 3, (0.5, 0.8))) if (it := answer.push(block)).value > 1
    )
    assert (state, len(answer.tried)) == (AnswerState.WRONG, most_readings(5))


@given(st.text("0123456789", min_size=1, max_size=6), st.integers(0, 99))
def test_alignment_finds_each_digit_where_it_was_put(digits, seed):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(DIGITS, 1, BANDS)) + rng.normal(size=(DIGITS, STATES, BANDS)).cumsum(axis=1) / 3
    parts = [np.full((20, BANDS), 1e-6)]
    for digit in digits:
        parts += [np.exp(states[int(digit)]).repeat(rng.integers(1, 3), axis=0), parts[0][: rng.integers(10, 20)]]
    codebooks = DigitCodebooks(states.astype(np.float32), np.full(DIGITS, 24, np.float32))
    words = SaidDigits(digits, np.concatenate(parts, dtype=np.float32)).aligned(codebooks)
    starts = np.cumsum([len(part) for part in parts])[:-1:2]
    assert "".join(str(word.digit) for word in words) == digits
    assert np.abs([word.start for word in words] - starts).max() <= 3


@pytest.mark.parametrize(
    ("make", "digits", "message"),
    [
        (lambda own: own[:2], ROWS[:2], "fewer than 3 times"),
        (lambda own: own, ROWS[:2], "3 recordings and 2 entries"),
        (lambda own: own, [*ROWS[:2], "one eight five"], "not a row of digits"),
        (lambda own: own, [int(row) for row in ROWS], "as text"),
        (lambda own: own, [*ROWS[:2], "0123456789"], "Recording 3 does not seem to hold those digits"),
        (lambda own: [*own[:2], rows("stranger")[2]], ROWS, "Recording 3 does not"),
        (lambda own: [np.concatenate([rows("stranger")[0], *own[1:]])], ["".join(ROWS)], "Recording 1 does not"),
        (lambda own: [np.concatenate(own)], ["".join(["0123456789", *ROWS[1:]])], "Recording 1 does not seem"),
        (lambda own: [*own[:2], own[2][:24_000]], ROWS, "Recording 3 does not hold 10 words"),
        (lambda own: [*own[:2], own[2][:0]], ROWS, "silent"),
        (lambda own: [*own[:2], (own[2] * 80).clip(-1, 1)], ROWS, "clipped"),
        (lambda own: own * 4, ROWS * 4, "more than 10 times"),
    ],
)
def test_bad_rows_are_refused_by_name_and_nothing_is_stored(speech, site, make, digits, message):
    with site.open() as gate:
        with pytest.raises(EnrolmentError, match=message):
            gate.enroll("amal", make(rows("amal")), 16000, digits=digits)
        assert gate.members() == []


def test_one_memo_may_hold_all_rows_and_another_persons_speech_is_left_out(door, gate):
    gate.remove("amal")
    audio = [np.concatenate(rows("amal")), voice("ben-enrol")]
    enrolled = gate.enroll("new", audio, 16000, digits=["٤٠٧٢٩٣٨١٦٥, " + " ".join(ROWS[1:]), None])
    assert "left out" in enrolled.notes[0]
    assert decisions(gate, said("amal", CODE))[0].speaker == "new"
    assert not gate.verify(voice("ben-try"))


def test_files_enrol_by_command_and_the_daemon_lets_the_member_in(speech, site):
    files = [site.folder / f"{index}.wav" for index in range(3)]
    for path, samples in zip(files, rows("amal"), strict=True):
        soundfile.write(path, samples, 16000)
    assert_refused(site.run("enroll", "amal", *files[:2], "--digits", ",".join(ROWS)), "2 recordings and 3 entries")
    assert "can answer codes" in site.ok("enroll", "amal", *files, *(f"--digits={row}" for row in ROWS))
    daemon, subscriber = site.set(gate={"mode": "challenge"}).gate(codes=[CODE])
    daemon.hear(said("amal", "12"))
    subscriber.next("challenge", code=CODE)
    daemon.hear(said("amal", CODE))
    assert subscriber.next("decision")["speaker"] == "amal"


def test_digits_outlast_a_move_to_another_model_and_an_export(door, speaker_model, new_site):
    door.set(voice={"frontend": None, "model": str(speaker_model)})
    with door.open() as gate:
        for name in ("basim", "cyrus", "ada"):
            gate.remove(name)
        enrolment = gate.begin_enrolment("amal", for_migration=True)
        enrolment.add(rows("amal"), 16000)
        enrolment.finish()
        gate.migrate()
        gate.export(door.folder / "members")
    with (
        new_site()
        .set(gate={"mode": "challenge"}, voice={"frontend": None, "model": str(speaker_model)})
        .open() as other
    ):
        other.import_members(door.folder / "members")
        assert other.member("amal").models == ("campplus",)
        assert decisions(other, said("amal", CODE))[0].speaker == "amal"


def follow_the_guide(gate, speak, hesitation):
    """Plays a person who says `speak(step)` at each step. Returns the steps, the seconds taken, and the result."""
    enrolment, steps, waiting, chunks = gate.begin_enrolment("amal"), [], [], []

    def microphone():
        while True:
            chunks.append(waiting.pop(0) if waiting else room_tone(0.1))
            yield chunks[-1]

    for progress in enrolment.listen(microphone()):
        if progress.step not in steps:
            steps.append(progress.step)
            samples = np.concatenate((room_tone(hesitation.get(progress.step.number, 0)), speak(progress.step)))
            waiting[:] = np.split(samples, range(1600, len(samples), 1600))
    return steps, len(chunks) / 10, enrolment.finish()


def reading(step, name="amal"):
    digits = "".join(filter(str.isdigit, step.lines[0]))
    takes, rng = people()[name].takes, np.random.default_rng(step.number)
    words = [takes[int(digit)][step.number] for digit in digits or "012345678901234"]
    return joined(words, rng, (0.15, 0.3) if digits else (0, 0.02), 0) * {5: 2, 6: 0.5}.get(step.number, 1)


def test_the_guide_keeps_rows_speech_and_two_more_states_within_a_minute(speech, site):
    with site.set(gate={"mode": "challenge"}).open() as gate:
        steps, seconds, enrolled = follow_the_guide(gate, reading, {})
        assert [(step.number, step.problem) for step in steps] == [(number, None) for number in range(1, 7)]
        assert (enrolled.has_digits, enrolled.notes, gate.member("amal").voiceprints) == (True, [], 3)
        assert seconds <= 60
        assert decisions(gate, said("amal", CODE))[0].speaker == "amal"


def test_the_guide_waits_for_someone_who_hesitates_in_the_middle_of_a_row(speech, site):
    def speak(step):
        if step.number == 4:
            return reading(step)
        halves = (replace(step, lines=(half,)) for half in (step.lines[0][:8], step.lines[0][8:]))
        return np.concatenate([reading(next(halves)), room_tone(1), reading(next(halves))])

    with site.open() as gate:
        steps, _, enrolled = follow_the_guide(gate, speak, {})
        assert [(step.number, step.problem) for step in steps] == [(number, None) for number in range(1, 7)]
        assert enrolled.has_digits


def test_the_guide_asks_again_for_a_bad_row_and_keeps_no_second_voice(speech, site):
    def speak(step):
        if step.number == 1:  # until the second row has been read twice, nothing shows that this is the bad one
            return said("amal", "0123456789", (0.15, 0.3), 0)
        return reading(step, "stranger" if step.number >= 5 or (step.number, step.tries) == (3, 1) else "amal")

    with site.open() as gate:
        steps, _, enrolled = follow_the_guide(gate, speak, hesitation={4: 8})
        assert [step.number for step in steps] == [1, 2, 2, 3, 3, 4, 5, 5, 6, 6]
        assert [step.number for step in steps if step.problem] == [2, 3, 5, 6]
        assert (enrolled.has_digits, gate.member("amal").voiceprints) == (True, 1)
        assert not gate.verify(said("stranger", CODE), 16000)
