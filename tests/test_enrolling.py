"""One name takes one voice, and a folder of people enrols in one go."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.second_voice import behind
from tests.parts import PROJECT, assert_refused, audio, voice
from voicegate import EnrolmentError, Gate
from voicegate.audio.utterance import utterances_in
from voicegate.recognition.voice.enrolment import EnrolmentSpeech
from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.recognition.voice.single_speaker import single_speaker
from voicegate.recognition.voice.speaker_change import Split, best_split, segments_of
from voicegate.system.config_file import parse_settings
from voicegate.tools.evaluation.corpus import find_speakers


def test_real_noise_is_refused(gate, speech):
    with pytest.raises(EnrolmentError, match="speech"):
        gate.enroll("dog", speech.glob("noise/*.flac"))


def test_a_folder_enrols_who_it_can_and_says_who_failed_and_why(door, gate):
    people = door.folder / "people"
    for name, recording in {
        "José Núñez/one.OGG": "ada-enrol",
        "José Núñez/._one.OGG": "ben-try",
        "Dr. Li.ogg": "ben-enrol",
        "eve/enroll/a.ogg": "ada-enrol",
        "eve/test/a.ogg": "ben-enrol",
        "ADA.ogg": "ben-enrol",
        "ben.ogg": "ben-enrol",
        "brief.ogg": "ada-try",
        "twice.ogg": "ada-enrol",
        "Twice/a.ogg": "ben-enrol",
        "two\nlines.ogg": "ada-enrol",
    }.items():
        (people / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(voice(recording), people / name)
    (people / "empty").mkdir()
    for name in ("text.wav", "notes.txt", "empty/notes.txt"):
        (people / name).write_text("hello")
    gate.remove("ben")
    ada = gate.member("ada")

    done = door.run("enroll", "--folder", people)
    assert done.returncode == 2
    assert door.names() == ["ada", "Dr. Li", "eve", "José Núñez"]
    assert gate.member("ada") == ada
    assert done.stdout.endswith("3 enrolled, 2 skipped, 7 failed.\n")
    assert "Skipped 'ADA.ogg': already enrolled." in done.stdout
    failures = dict(line.split(": ", 1) for line in done.stderr.splitlines() if line.startswith("Failed"))
    for entry, cause in {
        "ben.ogg": "was removed",
        "brief.ogg": "Too little speech",
        "twice.ogg": "this name too",
        "Twice": "this name too",
        "empty": "no recordings",
        "two\nlines.ogg": "control character",
        "text.wav": "not audio",
    }.items():
        assert cause in failures[f"Failed {entry!r}"]


def test_a_folder_replaces_only_when_asked_and_keeps_to_the_doors_given(door, gate):
    (people := door.folder / "people").mkdir()
    assert_refused(door.run("enroll", "--folder", people), "no recordings")
    shutil.copy(voice("ada-enrol"), people / "ada.ogg")
    assert_refused(door.run("enroll", "--folder", "nowhere"), "nowhere")
    assert_refused(door.run("enroll", "ada", "--folder", people), "--folder")
    assert_refused(door.run("enroll", "--folder", people, "--door", "attic"), "no door 'attic'")
    assert door.ok("enroll", "--folder", people).endswith("0 enrolled, 1 skipped, 0 failed.\n")
    assert gate.member("ada").doors is None
    done = door.ok("enroll", "--folder", people, "--replace", "--door", gate.settings.gate.name)
    assert done.endswith("1 enrolled, 0 skipped, 0 failed.\n")
    assert len(gate.member("ada").doors) == 1


def said(paths):
    samples = np.concatenate([audio(path) for path in paths])
    return samples * (0.03 / samples.std())


@pytest.fixture(params=["mfcc", "neural"])
def empty(request, speaker_model):
    text = f'[voice]\nfrontend = "{request.param}"\nmodel = "{speaker_model}"'
    with Gate(parse_settings(text, None), in_memory=True) as gate:
        yield gate


@pytest.fixture(scope="module")
def pair(speech):
    """Two women at one microphone."""
    return find_speakers(speech / "office")[:2]


def accepts(gate, speaker):
    return [gate.verify(path).accepted for path in speaker.tests[:2]]


def test_a_second_person_who_takes_turns_is_refused(empty, pair):
    member, second = (said(each.enrol) for each in pair)
    turns = [part for both in zip(np.array_split(member, 4), np.array_split(second, 4), strict=True) for part in both]
    for recordings in ([member, second], np.concatenate(turns)):
        with pytest.raises(EnrolmentError, match="two voices"):
            empty.enroll("member", recordings, 16000)
    assert empty.members() == []


def test_a_second_person_behind_is_left_out_and_cannot_be_added(empty, pair):
    member, second = pair
    enrolled = empty.enroll("member", behind(said(member.enrol), said(second.enrol)), 16000)
    assert "left out" in enrolled.notes[0]
    assert any(accepts(empty, member))
    assert not any(accepts(empty, second))
    with pytest.raises(EnrolmentError, match="does not sound enough like 'member'"):
        empty.enroll("MEMBER", second.enrol, add=True)
    assert empty.member("member").voiceprints == 1


def test_the_same_person_adds_a_raised_voice(empty, speech):
    speaker = find_speakers(speech / "aroused")[0]
    empty.enroll("member", speaker.enrol[:12])
    before = empty.member("member").voiceprints
    empty.enroll("member", speaker.tests[::8], add=True)
    assert empty.member("member").voiceprints == before + 1


def test_a_voice_is_added_only_to_its_own_name_in_a_store_of_format_1(site):
    site.store.mkdir()
    shutil.copy(PROJECT / "tests/stores/format-1.db", site.store / "voicegate.db")
    with site.open() as gate:
        gate.enroll("other", voice("ben-enrol"))
        with pytest.raises(EnrolmentError, match="more like"):
            gate.enroll("ada", voice("ben-enrol"), add=True)
        gate.enroll("ada", voice("ada-enrol"), add=True)
        assert gate.verify(voice("ada-try")).speaker == "ada"


class Unsure(MfccModel):
    """Doubts the pieces after a share `cut` of them."""

    def __init__(self, cut):
        super().__init__()
        self.cut = cut

    def split(self, pieces):
        return Split(np.arange(len(pieces)) < self.cut * len(pieces), 0.5)


@pytest.mark.parametrize(("cut", "keeps_the_start"), [(0.8, True), (0.4, True), (0.2, False)])
def test_in_doubt_the_first_speaker_stays_unless_far_outspoken(cut, keeps_the_start):
    utterances = list(utterances_in(audio(voice("ada-enrol"))))
    taken = single_speaker(Unsure(cut), utterances)
    assert (taken.utterances[0].blocks[0] is utterances[0].blocks[0]) == keeps_the_start
    share = taken.speech_seconds / (taken.speech_seconds + taken.left_out)
    assert share == pytest.approx(cut if keeps_the_start else 1 - cut, abs=0.1)


@given(st.lists(st.booleans(), min_size=2, max_size=30).filter(lambda sides: len(set(sides)) == 2))
def test_the_search_finds_any_order_of_turns(sides):
    sides, random = np.array(sides), np.random.default_rng(0)
    vectors = random.normal(size=(2, 60))[sides.astype(int)] * 2 + random.normal(size=(len(sides), 60))
    first, odds = best_split(vectors, np.ones(len(sides)), np.full(60, 4.0), 1.0)
    assert np.array_equal(first, sides == sides[0])
    assert odds > 0


@pytest.mark.slow
def test_shared_speakers_enrol_and_pieces_lose_nothing(speech):
    """A few of each set. `benchmarks/second_voice.py` enrols them all."""
    for name in ("office", "doorway", "chapters", "aroused", "digits", "children", "learners"):
        for speaker in find_speakers(speech / name)[::20]:
            enrolment = EnrolmentSpeech()
            for path in speaker.enrol:
                enrolment.add_recording([audio(path)])
            utterances = enrolment.utterances()
            blocks = [id(block) for piece in segments_of(utterances) for block in piece]
            assert blocks == [id(block) for utterance in utterances for block in utterance.blocks]
            assert single_speaker(MfccModel(), utterances).speech_seconds >= 3
