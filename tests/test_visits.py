"""A near miss counts towards what the same voice says next, and a raised voice is kept as a state of its own."""

import numpy as np
import pytest

from tests.parts import audio, room_tone
from voicegate import EnrolmentError
from voicegate.decision.listen_mode import GO_ON_WITHIN
from voicegate.decision.near_voice import NearVoice
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.corpus import find_speakers

pytestmark = pytest.mark.slow


@pytest.fixture
def neural(site, speaker_model):
    return site.set(voice={"frontend": "neural", "model": str(speaker_model)})


def peak_score(gate, samples):
    (group,) = gate.door.roster().groups
    return CachedRecording("", samples, group).peak_scores(group).item()


def decisions(session, *parts):
    events = [event for part in parts for event in session.feed(part)]
    return [event for event in events if event.topic == "decision"]


def test_a_near_miss_helps_only_the_same_voice_and_only_for_a_while(neural, speech):
    member, stranger = find_speakers(speech / "doorway")[8:10]
    first, second, other = (np.concatenate((audio(it), room_tone(2))) for it in (*member.tests[:2], stranger.tests[0]))
    with neural.open() as gate:
        gate.enroll("member", member.enrol)
        alone = max(peak_score(gate, samples) for samples in (first, second))
    with neural.set(decision={"threshold": alone + 0.05}).open() as gate:
        assert not gate.verify(member.tests[0]).go_on
        missed, together = decisions(gate.session(), first, second)
        assert (missed.accepted, missed.payload["go_on"], together.speaker) == (False, True, "member")
        for between in (room_tone(GO_ON_WITHIN), other):
            assert not any(each.accepted for each in decisions(gate.session(), first, between, second))
        decisions(session := gate.session(), first)
        session.interrupt()
        assert not any(each.accepted for each in decisions(session, room_tone(1.5), second))


def test_a_member_is_looked_at_when_they_pause_although_a_radio_talks_on(neural, speech, monkeypatch):
    member, talker = find_speakers(speech / "children")[1], find_speakers(speech / "chapters")[0]
    said, radio = audio(member.tests[0]), np.concatenate([audio(path) for path in talker.tests[:4]])
    heard = np.pad(said, (0, len(radio) - len(said))) + radio * said.std() / radio.std() / 10
    with neural.open() as gate, monkeypatch.context() as without_pauses:
        without_pauses.setattr(NearVoice, "has_paused", False)
        gate.enroll("member", member.enrol)
        at_fixed_looks = peak_score(gate, heard[: 7 * 16000])
    with neural.set(decision={"threshold": at_fixed_looks + 0.1}).open() as gate:
        assert decisions(gate.session(), heard)[0].speaker == "member"


def test_a_stranger_gains_nothing_from_a_members_near_miss(neural, speech):
    member, *strangers = find_speakers(speech / "children")[:5]
    with neural.open() as gate:
        gate.enroll("member", member.enrol)
        best = peak_score(gate, np.concatenate((audio(member.tests[0]), room_tone(2))))
    with neural.set(decision={"threshold": best + 0.05}).open() as gate:
        for stranger in strangers:
            missed, last = decisions(
                gate.session(), audio(member.tests[0]), room_tone(2), audio(stranger.tests[0]), room_tone(2)
            )
            assert missed.go_on
            assert last.score < missed.score - 2


def test_a_loud_part_becomes_a_voiceprint_unless_it_is_someone_elses(neural, speech):
    member, other = (find_speakers(speech / "aroused")[index] for index in (6, 8))
    with neural.open() as gate:
        enrolled = gate.enroll("member", [*member.enrol[:8], *member.tests[::8]])
        assert (gate.member("member").voiceprints, enrolled.notes) == (2, [])
        assert gate.verify(member.tests[9]).speaker == "member"
        with pytest.raises(EnrolmentError, match="two voices"):
            gate.enroll("two", [*member.enrol[:8], *(audio(path) / 2 for path in other.tests[::8])], 16000)
