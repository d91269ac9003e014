"""These tests run the exchange between a leader and its followers, and take the place of an untrusted broker."""

import itertools
import os
import random
import shutil
import signal
import time

import msgspec
import pytest
from msgspec.structs import replace
from nacl.signing import SigningKey

from tests.building_parts import enrol
from tests.parts import voice
from voicegate.building import encryption, follower, joining, links, logs, snapshot
from voicegate.building.building import Building
from voicegate.building.encryption import FollowerKeys, Unreadable
from voicegate.building.messages import Changes, Health, Note, Reply
from voicegate.errors import MemberError, ModelError, VoicegateError
from voicegate.recognition.voice.model import MFCC, ModelId
from voicegate.store import audit, clock, database, lockouts


def access_list(door, at=None):
    """Returns all that decides who gets in at a door, or on a leader, at the follower named `at`."""
    store = door.gate.store
    prints = "SELECT arrays FROM members JOIN voiceprints ON member = uid WHERE uid = ? ORDER BY digest"
    return [
        (member.uid, member.name, member.enabled, member.permit, store.database.query(prints, [member.uid]))
        for member in store.all()
        if at is None or member.doors is None or at in member.doors
    ]


def add_log_entries(door, count, kind="accept"):
    for _ in range(count):
        audit.record(door.database, kind, "ada", "match", score=1.5, live=True)


def times(at, kind="accept", **filters):
    return [entry.time for entry in at.gate.log(outcome=kind, **filters)]


def contact(door):
    return door.side.contacts(False)[""]


def test_a_door_holds_only_its_own_members_and_erases_the_rest(wire):
    leader, back = wire.leader, wire.add("back")
    (ada,), (ben,) = (each[4][0] for each in access_list(back))
    leader.gate.allow("ada", doors=["front"])
    leader.gate.allow("ben", doors=["back"], hours="Mon-Sun 00:00-24:00")
    wire.settle(back)
    stored = b"".join(path.read_bytes() for path in back.site.store.iterdir())
    pieces = [[blob[at : at + 64] in stored for at in range(20_000, 30_000, 1000)] for blob in (ada, ben)]
    assert back.names == ["ben"] and not any(pieces[0]) and any(pieces[1])
    assert back.gate.verify(voice("ben-try")).speaker == "ben"
    assert leader.gate.verify(voice("ben-try")).reason == "wrong_door"


def test_one_change_sends_only_that_change(wire):
    leader, back = wire.leader, wire.add("back")
    for restart in (False, True):
        leader.gate.disable("ada") if restart else leader.gate.allow("ada", until="2999-01-01")
        if restart:
            leader.restart()
        (changes,) = (reply.changes for reply in wire.settle(back) if reply.changes)
        assert ([each.name.value for each in changes.records], changes.voiceprints, len(changes.notes)) == (
            ["ada"],
            [],
            1,
        )
    leader.gate.remove("ada")
    assert [reply.step for reply in wire.settle(back)] == ["return", "apply", "in_step"]
    assert len(wire.replies[-2]) < 2048


def test_replayed_altered_and_forged_replies_change_nothing(wire):
    leader, back, side = wire.leader, wire.add("back"), wire.add("side")
    enrol(leader.gate, "cy")
    held_up = wire.ask(back)
    leader.gate.remove("cy")
    leader.gate.remove("ada")
    wire.settle(back)
    before, synced, old = back.dump(), contact(back).synced, list(wire.replies)
    assert back.names == ["ben"]

    leader.gate.remove("ben")
    genuine, keys = wire.ask(back), FollowerKeys(back.link)
    altered = [genuine[:at] + bytes([genuine[at] ^ 1]) + genuine[at + 1 :] for at in range(0, len(genuine), 7)]
    padded = encryption._pad(
        Reply("apply", keys.open_reply(genuine).nonce, changes=Changes(drop=[access_list(back)[0][0]]))
    )
    signature = SigningKey.generate().sign(keys.channel.signed_part(padded)).signature
    with_the_doors_own_keys = b"\x02" + keys.channel.down.encrypt(signature + padded)
    for message in (*altered, genuine[:-1], b"", b"\x02", with_the_doors_own_keys, wire.reports[-1], wire.ask(side)):
        with pytest.raises(Unreadable):
            back.side.take(message)
    for restart in (False, True):
        if restart:
            back.restart()
            back.side.report(Health())
        for message in (held_up, *old):
            try:
                back.side.take(message)
            except Unreadable:
                FollowerKeys(side.link).open_reply(message)
        assert back.dump() == before and contact(back).synced == (None if restart else synced)
    wire.settle(back)
    assert back.names == []


def test_a_delayed_reply_does_not_make_a_door_fresh(wire, monkeypatch):
    back = wire.add("back")
    reply, asked = wire.ask(back), time.time()
    wire.leader.gate.remove("ada")
    back.side.take(reply)
    assert contact(back).synced <= asked

    reply, synced = wire.ask(back), contact(back).synced
    later = follower.steady_time() + 121
    monkeypatch.setattr(follower, "steady_time", lambda: later)
    back.side.take(reply)
    assert (back.names, contact(back).synced) == (["ada", "ben"], synced)


def test_the_leader_heeds_no_replayed_report_and_no_door_posing_as_another(wire):
    leader, back, side = wire.leader, wire.add("back"), wire.add("side")
    wire.reports.clear()
    add_log_entries(back, 2)
    wire.settle(back)
    back_id = back.link.invitation.id
    for restart in (False, True):
        if restart:
            leader.restart()
        before = leader.dump(), leader.side.contacts(False)
        for report in wire.reports:
            assert FollowerKeys(back.link).open_reply(leader.side.reply(back_id, report)).step == "again"
        with pytest.raises(Unreadable):
            leader.side.reply(back_id, side.side.report(Health()))
        assert (leader.dump(), leader.side.contacts(False)) == before

    side.database.query("INSERT INTO notes VALUES (?, ?, ?)", msgspec.structs.astuple(Note(b"k", 1e10, os.urandom(90))))
    audit.record(side.database, "accept", "a\nb", "match\nback  accept\x1b[2J")
    side.restart()
    assert wire.state(side) == "in_step"
    assert [(entry.door, entry.what.isprintable()) for entry in leader.gate.log(outcome="accept")][2:] == [
        ("side", True)
    ]


def test_an_invitation_works_once(wire):
    first, second, third, unused = wire.new_door(), wire.new_door(), wire.new_door(), wire.invite("back")
    invitation = wire.invite("back")
    for door, path in ((first, invitation), (second, invitation), (third, unused)):
        joining.join(door.gate, path)
    assert [wire.state(door) for door in (first, second, third, first)] == ["in_step", "spent", "revoked", "in_step"]
    assert second.names == third.names == [] and "has used this invitation" in contact(second).problem
    with pytest.raises(VoicegateError, match="revoke"):
        wire.invite("Back")


def test_a_revoked_door_gets_nothing_more_and_erases_its_members(wire, tmp_path):
    back = wire.add("back")
    back.gate.backup(tmp_path / "backup")
    Building(wire.leader.gate).revoke("BACK")
    enrol(wire.leader.gate, "cy")
    assert wire.settle(back) == [Reply("revoked", FollowerKeys(back.link).open_reply(wire.replies[-1]).nonce)]
    assert back.names == [] and back.link.revoked
    Building(back.gate).leave()
    assert back.gate.restore(tmp_path / "backup").held_back == {"ada": "removed", "ben": "removed"}
    assert Building(back.gate).role == "single"
    joining.join(back.gate, wire.invite("back"))
    back.restart()
    wire.settle(back)
    assert back.names == ["ada", "ben", "cy"]


def test_joining_keeps_a_doors_own_members_unless_told(wire, tmp_path):
    back = wire.new_door()
    wire.leader.gate.export(tmp_path / "export")
    back.gate.import_members(tmp_path / "export")
    enrol(back.gate, "own")
    invitation, before = wire.invite("back"), back.dump()
    with pytest.raises(VoicegateError, match=r"export.*--replace"):
        joining.join(back.gate, invitation)
    assert back.dump() == before
    joining.join(back.gate, invitation, replace=True)
    assert back.names == ["ada", "ben", "own"]
    assert not any(reply.changes and reply.changes.voiceprints for reply in wire.settle(back))
    assert access_list(back) == access_list(wire.leader)

    gate = back.gate
    for change in (
        lambda: gate.remove("ada"),
        lambda: gate.rename("ada", "eve"),
        lambda: gate.enable("ada"),
        lambda: gate.allow("ada", hours="always"),
        lambda: gate.allow("ada", doors="all"),
        lambda: gate.begin_enrolment("eve"),
        lambda: gate.import_members(tmp_path / "export", replace=True),
        lambda: gate.restore(tmp_path / "export"),
    ):
        with pytest.raises(MemberError, match="make the change there"):
            change()
    Building(gate).leave(keep_members=True)
    gate.remove("ada")
    assert back.names == ["ben"]


def test_what_a_door_has_learnt_lasts_as_long_as_the_voice(wire):
    leader, back = wire.leader.gate, wire.add("back")
    for key in ("ada", "ben"):
        back.database.query("INSERT INTO learnt SELECT uid, ? FROM members WHERE key = ?", [key.encode(), key])
    add_log_entries(back, 1)
    wire.settle(back)
    for old, new in (("ada", "swap"), ("ben", "ada"), ("swap", "Ben")):
        leader.rename(old, new)
    leader.allow("ada", hours="Tue 06:00-09:00")
    enrol(leader, "ada", "add")
    wire.settle(back)
    learnt = "SELECT key, arrays FROM learnt JOIN members ON member = uid"
    assert dict(back.database.query(learnt)) == {"ben": b"ada", "ada": b"ben"}
    assert [entry.name for gate in (leader, back.gate) for entry in gate.log(outcome="accept")] == ["Ben", "Ben"]
    enrol(leader, "ada", "replace")
    wire.settle(back)
    assert back.database.query(learnt) == [("ben", b"ada")] and access_list(back) == access_list(wire.leader)


def test_lockouts_are_cleared_at_every_door_once(wire):
    back = wire.add("back")
    for name, left in (("ada", {"ben", None}), (None, set())):
        for claim in ("ada", "ben", None):
            lockouts.save(back.database, claim, 9)
        wire.settle(back)
        assert len(back.gate.lockouts()) == 3
        wire.leader.gate.clear_lockout(name)
        wire.settle(back)
        assert set(back.gate.lockouts()) == left
    lockouts.save(back.database, "ada", 9)
    wire.leader.gate.allow("ada", until="2999-01-01")
    back.restart()
    wire.settle(back)
    assert set(back.gate.lockouts()) == {"ada"}


def test_a_door_with_another_model_says_so_and_still_shuts_people_out(wire):
    leader, back = wire.leader, wire.add("back")
    other = ModelId.of_unknown("mfcc", -MFCC.id.probe)
    like = leader.gate.store.voiceprints("ada")[0]
    for name in leader.names:
        leader.gate.remove(name)
    leader.gate.store.enrol("cy", "new", other, like, 20)
    add_log_entries(back, 1)
    synced = contact(back).synced
    assert wire.state(back) == "behind" and back.names == [] and contact(back).synced == synced
    assert "another mfcc model" in leader.side.contacts(False)[back.link.invitation.id].problem
    assert len(times(leader)) == len(leader.gate.log(door="back", reason="model_differs")) == 1
    assert len(wire.ask(back)) < 20_000
    with pytest.raises(ModelError, match="another mfcc model"):
        wire.add("third")


def test_a_door_whose_clock_is_behind_the_leaders_keeps_limited_members_out(wire):
    leader, back = wire.leader, wire.add("back")
    leader.gate.allow("ada", until="2999-01-01")
    clock.note_time(leader.database, time.time() + 3600)
    wire.settle(back)
    assert [member.barred for member in back.gate.members()] == ["expired", None]
    leader.gate.trust_clock()
    wire.settle(back)
    assert back.gate.member("ada").barred is None


def test_an_idle_door_writes_nothing(wire):
    doors = wire.add("back"), wire.leader
    doors[1].side.save()
    before = [door.database.connection.total_changes for door in doors]
    for _ in range(5):
        doors[0].side.take(wire.ask(doors[0]))
        for door in doors:
            door.side.save()
    assert [door.database.connection.total_changes for door in doors] == before


@pytest.mark.parametrize("how", ["restored", "copied back"])
def test_a_leader_from_an_old_backup_learns_who_is_shut_out(wire, tmp_path, how):
    leader, back, stolen = wire.leader, wire.add("back"), wire.add("stolen")
    for name in ("cy", "di", "eve"):
        enrol(leader.gate, name)
    add_log_entries(back, 2)
    wire.settle(back)
    leader.gate.backup(tmp_path / "backup")
    leader.gate.remove("ada")
    leader.gate.disable("ben")
    leader.gate.allow("cy", until="2001-01-01", doors=["back"])
    leader.gate.remove("di")
    leader.gate.export(tmp_path / "export")
    enrol(leader.gate, "late")
    Building(leader.gate).revoke("stolen")
    newer = wire.add("newer")
    add_log_entries(back, 2)
    wire.settle(back)

    leader.lose_store()
    if how == "restored":
        leader.gate.restore(tmp_path / "backup")
    else:
        shutil.copy(tmp_path / "backup", leader.site.store / database.FILE_NAME)
    leader.restart()
    # Only `--readmit` undoes a removal, so this edit must not.
    leader.gate.allow("di", hours="always")
    assert wire.state(newer) == "unconfirmed" and "late" in newer.names
    assert [wire.state(door) for door in (stolen, back, newer)] == ["revoked", "in_step", "in_step"]
    for door, barred in ((leader, "expired"), (back, "expired")):
        assert {each.name: each.barred for each in door.gate.members()} == {
            "ben": "disabled",
            "cy": barred,
            "eve": None,
        }
    assert newer.names == ["ben", "eve"] and len(leader.gate.log(name="late")) == 1
    assert times(leader, door="back") == times(back) and len(times(back)) == 4

    assert leader.gate.restore(tmp_path / "backup", replace=True, readmit=["ada"]).held_back.keys() == {
        "ben",
        "cy",
        "di",
    }
    # A second restore must not revive the followers' outdated note of her removal.
    leader.gate.restore(tmp_path / "backup", replace=True)
    assert [wire.state(door) for door in (back, stolen)] == ["in_step", "revoked"]
    assert back.names == leader.names == ["ada", "ben", "cy", "eve"]


def test_a_door_that_the_backup_does_not_know_waits_for_the_owner(wire, tmp_path):
    leader = wire.leader
    wire.invite("unused")
    leader.gate.backup(tmp_path / "backup")
    back = wire.add("back")
    leader.lose_store()
    leader.gate.restore(tmp_path / "backup")
    enrol(leader.gate, "cy")
    assert wire.state(back) == "unconfirmed" and back.names == ["ada", "ben"]
    assert "confirm" in Building(leader.gate).doors()[1].problem
    Building(leader.gate).confirm("back")
    assert wire.state(back) == "in_step" and back.names == ["ada", "ben", "cy"]


def test_a_follower_can_take_the_place_of_a_lost_leader(wire, tmp_path):
    back, side = wire.add("back"), wire.add("side")
    wire.leader.gate.backup(tmp_path / "backup")
    wire.leader.gate.remove("ada")
    wire.settle(side)
    Building(back.gate).leave(keep_members=True)
    for _ in range(2):
        assert not back.gate.restore(tmp_path / "backup", replace=True).knew_removals
    back.restart()
    wire.leader = back
    assert wire.state(side) == "in_step" and back.names == side.names == ["ben"]


def test_the_leader_learns_why_a_follower_rejected(wire):
    back = wire.add("back")
    audit.record(back.database, "reject", None, "no_match", nearest="ada", threshold=3.3, snr=12.5, speech_seconds=2.1)
    wire.settle(back)
    assert wire.leader.gate.log(nearest="ada") == [
        each._replace(door="back") for each in back.gate.log(outcome="reject")
    ]


def test_logs_outlast_the_bound_and_a_restore_and_no_door_pushes_out_another(wire, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MOST_ENTRIES", 7)
    wire.leader.site.set(store={"log_entries": 50})
    wire.leader.restart()
    leader, back, busy = wire.leader, wire.add("back", store={"log_entries": 10}), wire.add("busy")
    add_log_entries(leader, 1)
    add_log_entries(back, 30)
    made = times(back)
    back.gate.backup(tmp_path / "backup")
    wire.settle(back)
    add_log_entries(back, 3)
    assert len(made) == 30 and len(times(back)) == 10
    made += times(back)[-3:]
    wire.settle(back)

    back.lose_store()
    back.gate.restore(tmp_path / "backup")
    add_log_entries(back, 5)
    made += times(back)[-5:]
    add_log_entries(busy, 120)
    for door in (back, busy):
        assert wire.state(door) == "in_step"
    assert times(leader, door="back") == made and times(leader, door="busy") == times(busy)[-50:]
    assert len(times(leader, door="front")) == 1 and times(leader, last=2) == times(busy)[-2:]
    assert not leader.gate.log(reason="log_gap")

    monkeypatch.setattr(audit, "MOST_UNDELIVERED", 12)
    add_log_entries(back, 20)
    wire.settle(back)
    assert [entry.door for entry in leader.gate.log(reason="log_gap")] == ["back"]


def _settle_until_killed(wire, door, statements):
    """Settles in a child process, which is killed at that SQL write of either side. Returns whether it was."""
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        assert status in (0, signal.SIGKILL)
        return bool(status)
    try:
        count = itertools.count()
        for each in (wire.leader, door):
            each.restart()
            each.database.connection.set_trace_callback(
                lambda sql: (
                    not sql.startswith(("SELECT", "BEGIN", "PRAGMA"))
                    and next(count) == statements
                    and os.kill(os.getpid(), signal.SIGKILL)
                )
            )
        wire.settle(door)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.slow
def test_a_kill_at_any_write_loses_nothing(wire, monkeypatch):
    monkeypatch.setattr(snapshot, "BATCH", 1)
    leader, back = wire.leader, wire.add("back")
    before = access_list(back)
    leader.gate.remove("ada")
    leader.gate.rename("ben", "ada")
    for name in ("cy", "di"):
        enrol(leader.gate, name)
    add_log_entries(back, 2)
    wanted = access_list(leader)
    stores = {door.database.path: door.database.path.read_bytes() for door in (leader, back)}
    for statements in itertools.count():
        for path, content in stores.items():
            path.write_bytes(content)
        was_killed = _settle_until_killed(wire, back, statements)
        for door in (leader, back):
            door.restart()
            door.database.check_integrity()
        assert access_list(back) in (before, wanted[:1], wanted[:2], wanted)
        wire.settle(back)
        assert access_list(back) == wanted and times(leader) == times(back) and len(times(back)) == 2
        if not was_killed:
            break
    assert statements > 30


@pytest.mark.parametrize("seed", range(3))
def test_doors_agree_with_the_leader_whatever_the_broker_does(wire, seed, monkeypatch):
    monkeypatch.setattr(snapshot, "BATCH", 1)
    chance, leader = random.Random(seed), wire.leader
    doors, removed = {name: wire.add(name) for name in ("back", "side")}, set()
    for step in range(150):
        door, name = chance.choice(list(doors.values())), chance.choice(leader.names)
        match chance.randrange(16):
            case 0:
                enrol(leader.gate, f"new {step}")
            case 1 if len(leader.names) > 1:
                removed.add(leader.gate.member(name).uid)
                leader.gate.remove(name)
            case 2:
                leader.gate.allow(name, doors=chance.sample(["front", "back", "side"], chance.randrange(4)))
            case 3:
                leader.gate.rename(name, f"renamed {step}")
            case 4:
                chance.choice([leader.gate.disable, leader.gate.enable])(name)
            case 5:
                enrol(leader.gate, name, "replace")
            case 6:
                chance.choice([leader, door]).restart()
            case 7:
                add_log_entries(door, 1)
            case 8:
                wire.ask(door)
            case 9:
                held = {each[0] for each in access_list(door)}
                try:
                    door.side.take(chance.choice(wire.replies[-8:]))
                except Unreadable:
                    assert {each[0] for each in access_list(door)} == held
            case _:
                door.side.take(wire.ask(door))
    for name, door in doors.items():
        wire.settle(door)
        assert access_list(door) == access_list(leader, name) and times(leader, door=name) == times(door)
    assert removed and not removed & {member.uid for member in leader.gate.members()}


def test_a_broker_named_in_the_invitation_never_gets_the_configs_password(wire):
    configured = replace(wire.leader.gate.settings.mqtt, host="home", username="me")
    wire.invite("back")
    assert links.broker_settings(wire.leader.link, configured) is configured
    Building(wire.leader.gate).set_broker("mqtt://Hall.local:1884")
    used = links.broker_settings(wire.leader.link, configured)
    assert (used.host, used.port, used.tls, used.username) == ("hall.local", 1884, False, None)
