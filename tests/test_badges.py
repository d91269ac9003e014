"""These tests show badges to a session, a gate, the MQTT bridge and a follower, and follow them through copies."""

import json

import pytest

from tests.broker import await_availability
from tests.building_parts import start_building
from tests.parts import assert_refused, audio, eventually, room_tone, voice
from voicegate import MemberError, Refused
from voicegate.client import Alert, Challenge, Decision, request_attempt
from voicegate.gate.badges import MOST_UNKNOWN, SECONDS_PER_UNKNOWN
from voicegate.protocol.badges import badge_key

ADAS, BENS = "0004211337", "04A2B3C4"


@pytest.fixture
def badges(gate):
    gate.allow("ada", badges=ADAS)
    gate.allow("ben", badges=BENS)
    return gate


def decisions(events):
    return [(event.reason, event.speaker, event.claim) for event in events if isinstance(event, Decision)]


def after_badge(gate, number, who):
    session = gate.session()
    events = session.request(badge=number)
    return decisions(events + session.feed(audio(voice(f"{who}-try"))) + session.feed(room_tone(2)))


@pytest.mark.parametrize("spelling", ["04a2b3c4", " 04:A2:B3:C4 ", "04 a2 b3 c4", "04-A2-B3-C4", "4A2B3C4"])
def test_a_number_is_the_same_however_a_reader_writes_it(spelling):
    assert badge_key(spelling) == badge_key(BENS)


def test_a_badge_admits_its_owner_and_a_borrowed_one_nobody(door, badges):
    with door.set(gate={"require_claim": True}).open() as gate:
        assert after_badge(gate, "4211337", "ada") == [("match", "ada", "ada")]
        assert after_badge(gate, ADAS, "ben") == [("no_match", None, "ada")]
        for unknown in ("4211338", "", "ada", "x" * 5000, "\0"):
            assert after_badge(gate, unknown, "ada") == [("unknown_badge", None, None)]
        with pytest.raises(Refused, match="only one"):
            gate.session().request("ben", badge=ADAS)


def test_a_barred_member_gets_no_code_and_spoils_nobody_elses(door, badges):
    badges.allow("cleo", new=True, badges="77")
    with door.set(gate={"mode": "challenge"}).open() as gate:
        session = gate.session()
        (code,) = session.request(badge=BENS)
        assert isinstance(code, Challenge) and code.claim == "ben"
        for bar, reason in [
            (lambda: gate.expire("ada", "2001-01-01"), "expired"),
            (lambda: gate.disable("ada"), "disabled"),
        ]:
            bar()
            for (refusal,) in (session.request(badge=ADAS), session.request("ada")):
                assert (refusal.reason, refusal.barred, refusal.refused) == (reason, "ada", True)
        assert decisions(session.request(badge="77")) == [("not_enrolled", None, "cleo")]
        assert session.open_code == code


def test_a_flood_of_unknown_badges_is_limited_and_holds_up_no_member(badges):
    session = badges.session()
    events = [event for number in range(200) for event in session.request(badge=str(number))]
    assert len(decisions(events)) == MOST_UNKNOWN
    assert [event.alert for event in events if isinstance(event, Alert)] == ["badge_guessing"]
    assert (session.request(badge=ADAS), session.open_claim) == ([], "ada")
    session.feed(room_tone(SECONDS_PER_UNKNOWN + 1))
    assert decisions(session.request(badge="1")) == [("unknown_badge", None, None)]


def test_badges_are_added_withdrawn_and_never_shared(door, badges):
    assert f"Badges: {ADAS}, 99." in door.ok("allow", "ada", "--badge", "99", "--badge", "4211337")
    assert_refused(door.run("allow", "ben", "--badge", "099", "--until", "2001-01-01"), "belongs to 'ada'")
    assert_refused(door.run("allow", "ben", "--badge", "12 34"), "not a badge number")
    assert_refused(door.run("allow", "ben", "--drop-badge", "99"), "has no badge")
    assert_refused(door.run("enroll", "cleo", "--badge", "99"), "belongs to 'ada'")  # Nobody has had to speak.
    assert badges.member("ben").barred is None
    door.ok("allow", "ada", "--drop-badge", "all")
    door.ok("allow", "ben", "--badge", "99")
    assert [each["badges"] for each in json.loads(door.ok("list", "--json"))] == [[], [BENS, "99"]]
    badges.remove("ben")
    assert BENS.encode() not in (door.store / "voicegate.db").read_bytes()
    with pytest.raises(MemberError, match="text"):
        badges.allow("ada", badges=99)


def test_a_restore_brings_back_no_withdrawn_badge_and_an_import_takes_nobodys(door, badges, new_site):
    badges.backup(door.folder / "backup")
    badges.export(door.folder / "export", ["ada"])
    badges.allow("ada", drop_badges=ADAS, badges="5")
    badges.allow("ben", badges=ADAS)
    assert badges.restore(door.folder / "backup", replace=True).kept_limits == {"ada", "ben"}
    assert [member.badges for member in badges.members()] == [("5",), (ADAS, BENS)]
    with new_site().open() as other:
        other.allow("cleo", new=True, badges="4211337")
        assert other.import_members(door.folder / "export").conflicts == ["ada: a badge stays with cleo."]
        assert (other.member("ada").badges, other.door.owner_of_badge(ADAS)) == ((), "cleo")


def test_a_guest_is_enrolled_with_their_limits_in_one_step(site):
    limits = ["--from", "2001-01-01", "--until", "2001-01-02", "--hours", "Mon", "--badge", "7", "--consent", "Signed"]
    assert_refused(site.run("enroll", "guest", voice("ada-enrol"), "--until", "soon"), "not a date")
    assert site.names() == []
    assert "until 2001-01-02" in site.ok("enroll", "guest", voice("ada-enrol"), *limits)
    with site.open() as gate:
        guest = gate.member("guest")
        assert (guest.barred, guest.badges, guest.consent, len(guest.permit.hours)) == ("expired", ("7",), "Signed", 1)


def test_a_running_gate_takes_badges_from_the_command_and_the_broker_and_shows_no_number(door, badges, broker):
    messages, bridge = broker.listen(), door.set(gate={"require_claim": True}).start("mqtt")
    process, events = door.gate()
    await_availability(messages, "online")
    assert_refused(door.run("request", "--badge", "9876543"), "does not know that badge")
    assert events.next("decision")["reason"] == "unknown_badge"
    broker.publish("voicegate/front/badge", BENS, retain=True)
    bridge.expect("Ignored a retained command")
    eventually(lambda: broker.publish("voicegate/front/badge", "4211337") or events.next("status")["claim"] == "ada")
    process.hear(voice("ada-try"))
    assert events.next("decision")["speaker"] == "ada"
    assert [entry.what for entry in badges.log(outcome="reject")] == ["unknown_badge"]
    from_the_bridge = [message.payload for message in messages if not message.topic.endswith("/badge")]
    shown = repr(
        [[list(each.values()) for each in events.events], from_the_bridge, badges.log(), process.output, bridge.output]
    )
    assert not any(number in shown for number in ("4211337", "9876543", BENS))


def test_a_badge_and_a_voice_open_a_follower_until_the_badge_is_withdrawn(door, badges, new_site):
    _, back = start_building(door, new_site, "back")
    eventually(lambda: back.names() == ["ada", "ben"])
    process, events = back.set(gate={"require_claim": True}).gate()
    for who, speaker in (("ben", None), ("ada", "ada")):
        eventually(lambda: request_attempt(back.endpoint, badge=ADAS)["ok"])
        process.hear(voice(f"{who}-try"))
        assert events.next("decision", claim="ada")["speaker"] == speaker
    assert "has not heard" not in door.ok("allow", "ada", "--drop-badge", ADAS)
    assert_refused(back.run("request", "--badge", ADAS), "does not know that badge")


def test_a_door_that_has_not_heard_of_a_withdrawn_badge_is_named(wire):
    wire.leader.gate.allow("ada", badges=ADAS)
    back = wire.add("back")
    wire.leader.gate.allow("ada", drop_badges=ADAS)
    assert [each.change for each in wire.leader.building.unheard()] == ["badge withdrawn"]
    wire.settle(back)
    assert (wire.leader.building.unheard(), back.gate.member("ada").badges) == ([], ())
