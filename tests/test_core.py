"""The streaming core, with no process or socket."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.parts import audio, room_tone, roster_of, voice
from voicegate.audio.utterance import Utterance, utterances_in
from voicegate.decision.events import SpeechProgress, Verdict
from voicegate.decision.listen_mode import FULL_TRIES, ListenMode
from voicegate.decision.rules import Rules
from voicegate.gate.door import FixedDoor
from voicegate.gate.session import RecordingSession
from voicegate.recognition.voice.codebook import CodebookMatrix, lbg
from voicegate.recognition.voice.neural.model import load_neural_model
from voicegate.tools.evaluation.trials import voiceprints_from

ADA, BEN, STRANGER = (audio(voice(f"{name}-try")) for name in ("ada", "ben", "stranger"))
PAUSE = room_tone(1.5)
LENIENT = Rules(false_accept_rate=0.01)


def events_of(roster, *chunks, rules=None, claim=None):
    listener = ListenMode(roster, rules or Rules(), claim)
    return [event for chunk in chunks for event in listener.feed(chunk)] + listener.finish()


def verdicts(roster, *chunks, **options):
    return [event for event in events_of(roster, *chunks, **options) if isinstance(event, Verdict)]


def cut(samples, sizes):
    ends = itertools.takewhile(lambda end: end < len(samples), itertools.accumulate(itertools.cycle([*sizes, 500])))
    return np.split(samples, list(ends))


@pytest.fixture(scope="module")
def neural_roster(speaker_model):
    frontend = load_neural_model(speaker_model)
    return roster_of(frontend, {name: voiceprints_from(frontend, [voice(f"{name}-enrol")]) for name in ("ada", "ben")})


chunk_sizes = st.lists(st.integers(0, 20_000) | st.sampled_from([1, 160, 1599, 1600, 1601]), min_size=1, max_size=8)


@settings(max_examples=12)
@given(sizes=chunk_sizes)
def test_events_do_not_depend_on_chunking(roster, sizes):
    stream = np.concatenate([ADA, PAUSE, STRANGER, PAUSE, BEN])
    whole = events_of(roster, stream)
    assert [event.speaker for event in whole if isinstance(event, Verdict)] == ["ada", None, "ben"]
    assert events_of(roster, *cut(stream, sizes)) == whole


@settings(max_examples=2)
@given(sizes=chunk_sizes)
def test_neural_events_do_not_depend_on_chunking(neural_roster, sizes):
    stream = np.concatenate([STRANGER, PAUSE, BEN])
    whole = events_of(neural_roster, stream)
    assert [event.speaker for event in whole if isinstance(event, Verdict)] == [None, "ben"]
    assert events_of(neural_roster, *cut(stream, sizes)) == whole


def test_neural_looks_at_most_four_times_at_a_voice_that_never_pauses(neural_roster, monkeypatch):
    monkeypatch.setattr("voicegate.decision.near_voice.NearVoice.has_paused", False)
    events = events_of(neural_roster, audio(voice("ada-enrol")), rules=Rules(threshold=np.inf))
    attempt = itertools.takewhile(lambda event: isinstance(event, SpeechProgress), events)
    assert [event.state for event in attempt] == ["start"] + ["progress"] * 4


def test_accumulated_scores_equal_one_pass(roster):
    (whole,) = utterances_in(ADA)
    growing, evidence = Utterance(whole.blocks[:8]), roster.groups[0].begin()
    for block in whole.blocks[8:]:
        growing.append(block)
        scores = evidence(growing).scores
    assert scores == pytest.approx(roster.groups[0].begin()(whole).scores, abs=1e-3)


def test_an_accept_comes_before_the_speaker_has_finished(roster):
    assert any(isinstance(event, Verdict) for event in ListenMode(roster, Rules()).feed(ADA[: len(ADA) * 2 // 3]))


@pytest.mark.parametrize("speaker", ["ada", None])
def test_one_long_utterance_with_short_pauses_gives_one_decision(roster, speaker):
    sentence = ADA if speaker else STRANGER
    assert [verdict.speaker for verdict in verdicts(roster, *[sentence, room_tone(0.4)] * 6)] == [speaker]


def test_a_claim_is_checked_against_that_member_alone(roster):
    (right,), (wrong,) = verdicts(roster, ADA, claim="ada"), verdicts(roster, ADA, claim="ben")
    assert (right.speaker, wrong.speaker) == ("ada", None)
    assert right.threshold < verdicts(roster, ADA)[0].threshold


def test_members_who_sound_alike_are_not_guessed_between(roster):
    same = voiceprints_from(roster.groups[0].model, [voice("ada-enrol")])
    twins = roster_of(roster.groups[0].model, {"one": same, "two": same})
    assert verdicts(twins, ADA)[0].reason == "ambiguous"
    assert verdicts(twins, ADA, claim="two")[0].speaker == "two"


def test_reasons(roster):
    noise = np.random.default_rng(1).normal(0, 0.045, len(STRANGER) + 16000).astype(np.float32)
    assert verdicts(roster, STRANGER)[0].reason == "no_match"
    assert verdicts(roster, ADA[:11000])[0].reason == "too_short"
    assert verdicts(roster, np.pad(STRANGER, (16000, 0)) + noise)[0].reason == "too_noisy"
    assert verdicts(None, ADA)[0].reason == "no_members"
    assert RecordingSession(FixedDoor(roster, Rules())).judge([PAUSE]).verdict.reason == "no_speech"


SECONDS = np.arange(160_000) / 16000
STEADY = {
    "noise": np.random.default_rng(0).normal(0, 0.1, len(SECONDS)),
    "hum": 0.14 * np.sin(2 * np.pi * 50 * SECONDS) + 0.03 * np.sin(2 * np.pi * 150 * SECONDS),
    "tone": 0.14 * np.sin(2 * np.pi * 440 * SECONDS),
    "buzz": 0.3 * (SECONDS * 120 % 1 - 0.5),
    "offset": np.full(len(SECONDS), 0.3),
}


@pytest.mark.parametrize("kind", STEADY)
def test_steady_sound_is_not_accepted_and_holds_nothing_open(roster, kind):
    listener = ListenMode(roster, Rules())
    events = listener.feed(np.concatenate([PAUSE, STEADY[kind]]).astype(np.float32))
    assert not any(isinstance(event, Verdict) and event.accepted for event in events)
    assert listener.segmenter.utterance is None


def test_a_member_is_heard_over_mains_hum(roster):
    stream = np.pad(BEN, (48000, 0)) + 0.03 * np.sin(2 * np.pi * 50 * SECONDS[: len(BEN) + 48000])
    assert [verdict.speaker for verdict in verdicts(roster, stream.astype(np.float32))] == ["ben"]


def test_no_noise_clip_is_accepted(roster, speech):
    clips = sorted(speech.glob("noise/*.flac"))
    assert clips
    assert not [
        clip for clip in clips if RecordingSession(FixedDoor(roster, Rules())).judge([audio(clip)]).verdict.accepted
    ]


def test_long_talk_raises_the_bar_but_a_member_still_gets_in(roster):
    *talk, member = verdicts(roster, *[STRANGER, PAUSE] * (FULL_TRIES + 2), ADA, rules=LENIENT)
    assert {verdict.threshold for verdict in talk[:FULL_TRIES]} == {talk[0].threshold}
    assert talk[-1].threshold > talk[0].threshold + 0.9
    assert member.speaker == "ada"


def test_a_member_gets_in_during_talk_that_never_pauses(roster):
    turns = [part for talk in [*[STRANGER] * 4, ADA, STRANGER] for part in (talk, room_tone(0.5))]
    assert [verdict.speaker for verdict in verdicts(roster, *turns, rules=LENIENT)] == [None, "ada"]


def over_faint_talk(*voices):
    """Each voice comes with the second at which it starts. The talk is 20 dB below them, and never pauses."""
    (talk,) = utterances_in(STRANGER)
    spoken = np.concatenate([block.samples for block in talk.blocks if block.speech])
    heard = np.resize(spoken, int((voices[-1][0] + 5) * 16_000)) * ADA.std() / spoken.std() / 10
    for start, samples in voices:
        heard[int(start * 16_000) :][: len(samples)] += samples * ADA.std() / samples.std()
    return heard


@pytest.mark.parametrize("lead", [1.5, 3, 4.5, 9])
def test_faint_talk_that_began_earlier_does_not_use_up_the_attempt(neural_roster, lead):
    (accept,) = [each for each in verdicts(neural_roster, over_faint_talk((lead, ADA))) if each.accepted]
    assert (accept.speaker, accept.threshold) == ("ada", Rules().threshold_for(2))
    assert not any(each.accepted for each in verdicts(neural_roster, over_faint_talk((lead, STRANGER))))


def test_a_second_member_is_heard_over_talk_that_goes_on_after_an_accept(neural_roster):
    heard = over_faint_talk((2, ADA), (12, BEN))
    found = verdicts(neural_roster, heard)
    assert [each.speaker for each in found if each.accepted] == ["ada", "ben"]
    assert verdicts(neural_roster, *cut(heard, [777, 5000])) == found


def test_a_claim_outlasts_the_faint_talk_before_the_voice(neural_roster):
    listener = ListenMode(neural_roster, Rules(require_claim=True))
    events = listener.request("ada") + listener.feed(over_faint_talk((3, ADA)))
    assert [(each.speaker, each.claim) for each in events if isinstance(each, Verdict)] == [("ada", "ada")]


def test_a_voice_that_grows_louder_gets_no_guess_for_free(neural_roster):
    thresholds = [each.threshold for each in verdicts(neural_roster, *[over_faint_talk((3, STRANGER)), PAUSE] * 4)]
    assert thresholds.count(Rules().threshold_for(2)) == FULL_TRIES // 2


@pytest.mark.parametrize("clip", ["clock-tick-0", "baby-cry-2", "dog-bark-2"])
def test_unsteady_noise_between_two_members_does_not_join_them(roster, speech, clip):
    noise = np.tile(audio(speech / f"noise/{clip}.flac"), 3)
    found = verdicts(roster, ADA, noise, BEN, room_tone(0.5), BEN, rules=LENIENT)
    assert [verdict.speaker for verdict in found if verdict.accepted] == ["ada", "ben"]


def test_speech_that_spans_an_interruption_is_not_judged(roster):
    listener = ListenMode(roster, Rules())
    events = (
        listener.feed(ADA[:9000]) + listener.interrupt() + listener.feed(np.concatenate([ADA[9000:], ADA, PAUSE, BEN]))
    )
    assert [event.speaker for event in events if isinstance(event, Verdict)] == [None, "ben"]


@given(seed=st.integers(0, 1000), size=st.integers(2, 20))
def test_lbg_gives_the_size_asked_and_less_distortion_than_one_codeword(seed, size):
    vectors = np.random.default_rng(seed).normal(size=(200, 5)).astype(np.float32)
    one, many = lbg(vectors, 1), lbg(vectors, size)
    distortion = CodebookMatrix([one, many]).distortion(vectors)
    assert len(many) == size
    assert distortion[:, 1].mean() < distortion[:, 0].mean()
    assert distortion[:, 1] == pytest.approx(((vectors[:, None] - many) ** 2).sum(axis=2).min(axis=1), abs=1e-3)
