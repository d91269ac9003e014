"""These tests try the ways in which someone who was shut out could come back, and check what the owner is told."""

import itertools
import time

import msgspec
import numpy as np
import pytest

from tests.building_parts import Wire, enrol
from tests.parts import assert_refused, voice
from tests.test_store import STORES, execute, placed
from voicegate import MemberError
from voicegate.building import rivals, transport
from voicegate.building.encryption import LeaderKeys, Unreadable
from voicegate.gate.warnings import leader_faults
from voicegate.recognition.voice.learning import LearntVoice, NearMisses
from voicegate.store import database, doors, keys, learnt

pytestmark = pytest.mark.slow

ADA, BEN = voice("ada-try"), voice("ben-try")


def who_gets_in(gate):
    return [gate.verify(each).speaker for each in (ADA, BEN)]


def lose_and_restore(leader, backup):
    leader.lose_store()
    done = leader.gate.restore(backup)
    leader.restart()
    return done


@pytest.mark.parametrize(("out", "back"), [("backup", "restore"), ("export", "import")])
def test_a_name_given_to_another_person_stays_theirs(wire, out, back):
    leader, follower = wire.leader, wire.add("back")
    leader.gate.remove("ben")
    leader.gate.rename("ada", "cleaner")
    leader.site.ok(out, "copy.db")
    leader.gate.enroll("cleaner", voice("ben-enrol"), replace=True)
    assert "Kept the newer voiceprints of: cleaner" in leader.site.ok(back, "copy.db", "--replace")
    wire.settle(follower)
    assert who_gets_in(leader.gate) == who_gets_in(follower.gate) == [None, "cleaner"]
    leader.site.ok(back, "copy.db", "--replace", "--readmit", "cleaner")
    assert who_gets_in(leader.gate) == ["cleaner", None]


def test_a_voice_replaced_after_the_backup_does_not_return_with_a_lost_leader(wire, tmp_path):
    leader, follower = wire.leader, wire.add("back")
    leader.gate.backup(tmp_path / "backup")
    enrol(leader.gate, "ada", "replace")
    enrol(leader.gate, "ben", "add")
    wire.settle(follower)
    lose_and_restore(leader, tmp_path / "backup")
    wire.settle(follower)
    assert who_gets_in(leader.gate) == who_gets_in(follower.gate) == [None, "ben"]
    assert "must enrol again" in leader.gate.log(name="ada")[-1].what


@pytest.mark.parametrize("version", [1, 2])
def test_a_voice_replaced_under_an_earlier_release_stays_replaced(site, enrolled_store, version):
    path = placed(site, version)
    execute(
        path,
        f"ATTACH '{enrolled_store / database.FILE_NAME}' AS other",
        "UPDATE voiceprints SET arrays = (SELECT arrays FROM other.voiceprints WHERE id = 2)",
        "INSERT INTO audit (kind, serial, time, name, what) VALUES ('change', 99, unixepoch(), 'ada', 'replaced')",
    )
    with site.open() as gate:
        done = gate.restore(STORES / f"format-{version}.db", replace=True)
        assert (who_gets_in(gate), done.kept_voices, done.conflicts) == ([None, "ada"], {"ada"}, [])


def test_a_person_enrolled_apart_under_the_same_name_takes_on_its_limits(door, gate, new_site):
    gate.remove("ben")
    gate.backup(door.folder / "before.db")
    gate.allow("ada", until="2999-01-01")
    with new_site().open() as other:
        other.enroll("ada", voice("ben-enrol"))
        other.export(door.folder / "other.db")
    assert gate.import_members(door.folder / "other.db", replace=True).kept_limits == {"ada"}
    assert (who_gets_in(gate), str(gate.member("ada").permit)) == ([None, "ada"], "until 2999-01-01")
    assert gate.restore(door.folder / "before.db", replace=True).held_back == {"ada": "removed"}


def test_an_edit_at_a_restored_leader_does_not_undo_what_a_follower_recalls(wire, tmp_path):
    leader, follower = wire.leader, wire.add("back")
    leader.gate.backup(tmp_path / "backup")
    leader.gate.disable("ada")
    leader.gate.expire("ben", "2998-01-01")
    wire.settle(follower)
    lose_and_restore(leader, tmp_path / "backup")
    leader.gate.allow("ada", hours="00:00-24:00")
    leader.gate.expire("ben", "2999-01-01")
    wire.settle(follower)
    for gate in (leader.gate, follower.gate):
        assert [(each.enabled, str(each.permit)) for each in gate.members()] == [
            (False, "Mon-Sun 00:00-24:00"),
            (True, "until 2998-01-01"),
        ]
    assert [entry.name for entry in leader.gate.log(outcome="alert", reason="copies_differ")] == ["ben"]


def test_notes_from_store_format_2_still_shut_people_out(wire):
    leader, follower = wire.leader, wire.add("back")
    leader_keys, (ada, ben) = LeaderKeys(leader.link.secret), leader.gate.members()
    old = [["r", ada.uid, "ada", 5.0], ["m", ben.uid, "ben", 6.0, 1, None, "2001-01-01", "", None]]
    sealed = ([each[0].encode(), each[3], leader_keys.notes.encrypt(msgspec.msgpack.encode(each))] for each in old)
    doors.save_notes(follower.database, sealed)
    follower.restart()
    assert wire.state(follower) == "in_step"
    assert [(each.name, each.barred) for each in leader.gate.members()] == [("ben", "expired")]


def test_an_export_keeps_a_members_doors(wire, new_site):
    leader, other = wire.leader, Wire(new_site().set(gate={"name": "hall"}), new_site)
    wire.add("back")
    leader.gate.allow("ada", doors=["back"])
    leader.gate.allow("ben", doors=["front"])
    leader.gate.export(path := leader.site.folder / "both.db")
    other.invite("side")
    said = other.leader.site.ok("import", path)
    assert "ada is limited to doors that are not here: back" in said and "not here: front" in said
    back, shed = other.add("Back"), other.add("shed")
    assert (back.names, shed.names, who_gets_in(other.leader.gate)) == (["ada"], [], [None, None])
    assert leader.gate.import_members(path, replace=True).conflicts == []
    assert who_gets_in(leader.gate) == [None, "ben"]


def test_an_expiry_set_under_format_1_outlasts_its_backup(site):
    execute(placed(site, 1), "UPDATE members SET expires = '2999-03-31'")
    assert "ada: two copies differ in their last day" in site.ok("restore", STORES / "format-1.db", "--replace")
    assert "2999-03-31" in site.ok("list")


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_store_with_a_damaged_voiceprint_is_mended_by_its_backup(site, version):
    execute(
        placed(site, version),
        "UPDATE voiceprints SET arrays = substr(arrays, 1, 99)",
        "UPDATE members SET expires = '2998-01-01'",
    )
    site.ok("restore", STORES / f"format-{version}.db")
    assert site.verify(ADA)[0]["speaker"] == "ada" and "2998-01-01" in site.ok("list")


def test_a_restore_over_a_damaged_voiceprint_keeps_all_that_can_be_read(door, gate):
    keys.add_client(gate.store.database, "old phone")
    gate.backup(door.folder / "copy.db")
    gate.allow("ada", hours="00:00-24:00")
    gate.expire("ben", "2999-01-01")
    enrol(gate, "cy")
    keys.revoke_client(gate.store.database, "old phone")
    execute(door.store / database.FILE_NAME, "UPDATE voiceprints SET arrays = substr(arrays, 1, 99) WHERE id = 1")
    done = gate.restore(door.folder / "copy.db")
    assert done.set_aside.is_file() and done.knew_removals and keys.allowed_clients(gate.store.database) == {}
    assert [str(each.permit) for each in gate.members()] == ["Mon-Sun 00:00-24:00", "until 2999-01-01", "always"]
    gate.remove("cy")
    assert who_gets_in(gate) == ["ada", "ben"]


@pytest.mark.parametrize("share", [0.0001, 0.05, 0.2, 0.6])
def test_a_store_that_was_cut_short_keeps_someone_out_or_says_that_it_cannot_know(door, gate, share):
    gate.backup(door.folder / "copy.db")
    gate.disable("ada")
    path = door.store / database.FILE_NAME
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)])
    said = door.ok("restore", "copy.db")
    assert ("ada (disabled)" in said) == (door.verify(ADA)[0]["reason"] == "disabled")
    assert "ada (disabled)" in said or "cannot know" in said
    assert door.verify(BEN)[0]["speaker"] == "ben"


def test_a_key_that_may_have_been_revoked_is_named_and_cut_off_when_that_is_known(wire, tmp_path):
    leader, follower = wire.leader, wire.add("back")
    for name in ("lock", "old phone", "old tablet"):
        keys.add_client(leader.database, name)
    leader.gate.backup(tmp_path / "first")
    keys.revoke_client(leader.database, "old phone")
    leader.gate.backup(tmp_path / "second")
    keys.revoke_client(leader.database, "old tablet")
    wire.settle(follower)
    leader.lose_store()
    assert "may subscribe:\n    lock\n    old phone\n    old tablet\n" in leader.site.ok("restore", tmp_path / "first")
    assert "may subscribe:\n    lock\n    old tablet\n" in leader.site.ok("restore", tmp_path / "second", "--replace")
    leader.restart()
    wire.settle(follower)
    assert list(keys.allowed_clients(leader.database)) == ["lock"]


def test_a_newer_backup_revokes_a_door_that_an_older_one_brought_back(wire, tmp_path):
    leader, stolen = wire.leader, wire.add("stolen")
    leader.gate.backup(tmp_path / "first")
    leader.building.revoke("stolen")
    leader.gate.backup(tmp_path / "second")
    lose_and_restore(leader, tmp_path / "first")
    leader.gate.restore(tmp_path / "second", replace=True)
    assert wire.state(stolen) == "revoked"


def test_a_restore_keeps_the_doors_caution_and_learnt_voices(door, gate, new_site):
    store, taught = gate.store.database, LearntVoice(np.ones(3, np.float32), 7)
    learnt.save_near_misses(store, NearMisses(least_caution=0.5))
    for name in ("ada", "ben"):
        learnt.save_voice(store, name, taught)
    gate.backup(door.folder / "copy.db")
    gate.unlearn("ben")
    gate.restore(door.folder / "copy.db", replace=True)
    assert (learnt.near_misses(store).caution, list(learnt.voices(store))) == (0.5, ["ada"])
    with new_site().open() as other:
        other.restore(door.folder / "copy.db")
        assert learnt.near_misses(other.store.database).caution == 0.5
        assert {name: each.accepts for name, each in learnt.voices(other.store.database).items()} == {
            "ada": 7,
            "ben": 7,
        }


def test_slips_that_would_lift_a_limit_are_refused(door, gate):
    gate.allow("ada", starts="2999-01-02", hours="Tue")
    with pytest.raises(MemberError, match="always"):
        gate.allow("ada", hours=[])
    for command in (["allow", "ada", "--until", "2999-01-01"], ["expire", "ada", "2999-01-01"]):
        assert_refused(door.run(*command), "before it starts")
    assert str(gate.member("ada").permit) == "from 2999-01-02; Tue 00:00-24:00"


def test_recording_again_keeps_the_earlier_consent(gate):
    for note in ("Signed the form", "Agreed again", "Agreed again"):
        gate.enroll("ada", voice("ada-enrol"), replace=True, consent=note)
    assert gate.member("ada").consent == "Signed the form\nAgreed again"


def unheard(leader):
    return [(each.door, each.name, each.change) for each in leader.building.unheard()]


def test_a_door_is_named_until_it_has_itself_reported_the_change(wire):
    leader, back, side = wire.leader, wire.add("back"), wire.add("side")
    for name in ("cy", "di", "eve", "flo"):
        enrol(leader.gate, name)
    leader.gate.allow("ada", doors=["front", "back"], until="2998-01-01")
    for door in (back, side):
        wire.settle(door)
    leader.gate.allow("ada", until="2999-01-01", doors="all")
    enrol(leader.gate, "ben", "add")
    leader.gate.disable("flo")
    leader.gate.enable("flo")
    assert unheard(leader) == []

    leader.gate.remove("ada")
    leader.gate.disable("ben")
    leader.gate.allow("cy", hours="Tue")
    leader.gate.allow("di", doors=["side"])
    enrol(leader.gate, "eve", "replace")
    wire.settle(side)
    missed = [("ada", "removed"), ("ben", "disabled"), ("cy", "new limits"), ("di", "other doors only")]
    missed = [("back", *each) for each in [*missed, ("eve", "voice replaced")]]
    leader.restart()
    while "ada" in back.names:
        assert unheard(leader) == missed
        back.side.take(wire.ask(back))
    # The reply has arrived, but the leader cannot know that yet.
    assert unheard(leader) == missed
    wire.settle(back)
    assert unheard(leader) == []


def test_what_shuts_someone_out_goes_first_and_alone(wire):
    leader, back = wire.leader, wire.add("back")
    enrol(leader.gate, "cy")
    enrol(leader.gate, "ben", "replace")
    leader.gate.remove("ada")
    first, second = (reply.changes for reply in wire.settle(back) if reply.changes)
    assert (len(first.drop), [each.name.value for each in first.records], first.voiceprints) == (1, ["ben"], [])
    assert len(second.voiceprints) == 2 and back.names == ["ben", "cy"]


def test_a_leader_raises_an_alert_for_a_door_that_stays_out_of_touch(wire):
    leader, back, now = wire.leader, wire.add("back"), time.time()
    wire.invite("not joined")

    def faults_after(minutes, leading_since=0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "time", lambda: now + 60 * minutes)
            return [str(fault) for fault in leader_faults(leader.database, leading_since)]

    leader.side.save(now=True)
    assert faults_after(14) == faults_after(16, leading_since=now + 120) == []
    assert ["back is out of touch" in each for each in faults_after(16)] == [True]
    leader.gate.disable("ada")
    assert faults_after(0.5) == [] and "still admits" in faults_after(2)[0]
    wire.settle(back)
    assert faults_after(2) == []


def test_a_follower_trusts_its_members_only_as_long_as_the_owner_allows(wire):
    back, trusting = wire.add("back", building={"trust_hours": 2}), wire.add("trusting")
    for hours, reason in ((1.9, "match"), (2.1, "fault")):
        for door in (back, trusting):
            door.database.set_setting(doors.SYNCED, repr(time.time() - 3600 * hours))
        assert [door.gate.verify(ADA).reason for door in (back, trusting)] == [reason, "match"]
    assert "trust_hours" in back.building.doors()[0].problem
    wire.settle(back)
    assert back.gate.verify(ADA).accepted


def test_only_a_running_leader_passes_for_a_rival(monkeypatch):
    clock = itertools.count(1000, 0.001)
    monkeypatch.setattr(rivals, "steady_time", lambda: next(clock))
    leader_keys = LeaderKeys(b"k" * 32)
    first, hellos = rivals.RivalDetector(leader_keys), []

    def exchange(seconds, *leaders):
        nonlocal clock
        for _ in range(seconds):
            clock = itertools.count(next(clock) + 1, 0.001)
            for hello in list(filter(None, (each.hello_if_due() for each in leaders))):
                hellos.append(hello)
                for each in leaders:
                    each.hear(hello)

    exchange(20, first)
    second = rivals.RivalDetector(leader_keys)
    exchange(5, first, second)
    assert [(each.has_rival, each.must_yield) for each in (first, second)] == [(True, False), (True, True)]
    exchange(20, second)
    for hello in hellos:
        second.hear(hello)
    assert not (second.has_rival or second.must_yield or second.is_dropped_by_broker)
    with pytest.raises(Unreadable):
        rivals.RivalDetector(LeaderKeys(b"x" * 32)).hear(hellos[0])


def test_parts_fit_and_join_and_a_missing_one_drops_only_its_message():
    message, reassembler = bytes(range(256)) * 40, transport.Reassembler(most_bytes=30_000)
    one, other = transport.split(message, 1000), transport.split(message[::-1], 1000)
    assert max(map(len, one)) == 1000
    assert not any(reassembler.take("a", part) for part in [*one[:3], *one[4:], b""])
    taken = [reassembler.take(*each) for pair in zip(one, other, strict=True) for each in zip("ab", pair, strict=True)]
    assert list(filter(None, taken)) == [message, message[::-1]]
    assert not any(reassembler.take("a", part) for part in transport.split(message * 4, 1000))
