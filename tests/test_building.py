"""Three real gates, their sync processes and a real mosquitto, run by the commands as an owner would."""

import json
import time

from tests.building_parts import start_building
from tests.parts import assert_refused, eventually, voice
from tests.web.consoles import Visitor, console_at
from voicegate.building.building import Building


def try_door(gate, who):
    process, subscriber = gate
    process.hear(voice(f"{who}-try"))
    decision = subscriber.next("decision")
    return decision["speaker"] or decision["reason"]


def states(site):
    with site.open() as gate:
        return {door.name: door.state for door in Building(gate).doors()}


def test_three_doors(door, new_site):
    door.ok("remove", "ada")
    broker, shed, yard = start_building(door, new_site, "tool-shed", "back-yard")
    traffic = broker.listen()
    sites = door, shed, yard
    with console_at(door) as url, Visitor(url) as caretaker:
        caretaker.sign_in()
        memo, doors = {"recording": ("memo.ogg", voice("ada-enrol").read_bytes())}, ["Tool-Shed", "front"]
        caretaker.submit("/enrol", memo, name="Ada Lovelace", source="upload", consent="on", doors="some", door=doors)
    assert "front, tool-shed" in door.ok("list")
    assert "tool-shed" in door.ok("allow", "Ada Lovelace", "--door", "Tool-Shed", "--door", "front")
    gates = [site.gate() for site in sites]
    eventually(lambda: yard.names() == ["ben"] and shed.names() == ["Ada Lovelace", "ben"])
    assert [try_door(gate, "ada") for gate in gates] == ["Ada Lovelace", "Ada Lovelace", "no_match"]
    assert gates[1][1].next("status", members=2)
    assert eventually(lambda: gates[1][1].next("status")["synced"]) > time.time() - 70

    with door.open() as leader:
        eventually(lambda: [entry.door for entry in leader.log(outcome="accept")] == ["front", "tool-shed"])
        eventually(lambda: (health := Building(leader).doors(meters=True)[2].health) and health.level is not None)
    eventually(lambda: "back-yard" in door.ok("log", "--door", "back-yard", "--reason", "no_match"))
    eventually(lambda: set(states(door).values()) == {"leader", "in_step"})
    assert "listening" in door.ok("building", "status")
    assert_refused(shed.run("remove", "ben"), "leader")
    assert_refused(shed.run("building", "sync"), "already running")

    yard.sync.kill()
    door.ok("remove", "ben")
    eventually(lambda: shed.names() == ["Ada Lovelace"])
    assert [try_door(gate, "ben") for gate in gates] == ["no_match", "no_match", "ben"]
    listed = yard.run("list")
    assert "ben" in listed.stdout and "stale, last in step" in listed.stderr and "not running" in listed.stderr

    broker.stop_listening()
    broker.process.kill()
    yard.sync = yard.start("building", "sync").expect("No connection")
    assert "broker" in json.loads(yard.ok("building", "status", "--json"))[0]["problem"]
    assert try_door(gates[1], "ada") == "Ada Lovelace"
    broker.start()
    eventually(lambda: yard.names() == [])
    assert try_door(gates[2], "ben") == "no_members"
    with door.open() as leader:
        accepts = [("front", "Ada"), ("tool-shed", "Ada"), ("back-yard", "ben"), ("tool-shed", "Ada")]
        eventually(lambda: [(entry.door, entry.name[:3]) for entry in leader.log(outcome="accept")] == accepts)

    door.ok("building", "revoke", "tool-shed")
    shed.sync.expect("revoked")
    assert (shed.names(), states(shed)) == ([], {"tool-shed": "revoked"})
    assert_refused(shed.run("building", "leave"), "--keep-members")
    shed.ok("building", "leave", "--erase-members")
    assert "no building" in shed.ok("building", "status")

    seen = b"".join(message.topic.encode() + message.payload for message in traffic)
    assert len(traffic) > 10 and not any(message.retain for message in traffic)
    for secret in (b"Lovelace", b"tool-shed", b"back-yard", b"front", b"residuals", b"listening"):
        assert secret not in seen
    for site in sites:
        site.sync.terminate()
    assert [site.sync.finished() for site in sites] == [0, 0, 0]


def test_bad_input_gets_one_line(door, new_site):
    other = new_site()
    assert_refused(door.run("allow", "ada", "--door", "back"), "no door 'back'", "front")
    assert_refused(door.run("building", "revoke", "back"), "leads no others")
    assert_refused(door.run("building", "invite", "FRONT"), "this door")
    assert_refused(door.run("building", "invite", "back", "--broker", "hall:99999"), "HOST:PORT")
    assert not list(door.folder.glob("*.invite"))
    assert_refused(other.run("building", "join", door.config), "not an invitation")
    door.ok("building", "invite", "back")
    invitation = door.folder / "back.invite"
    assert invitation.stat().st_mode & 0o077 == 0
    assert_refused(door.run("building", "join", invitation), "leads others")
    invitation.write_bytes(b"\xef\xbb\xbf" + invitation.read_bytes().replace(b"\n", b"\r\n"))
    other.ok("building", "join", invitation)
    assert_refused(other.run("building", "join", invitation), "has used")
    assert_refused(other.run("building", "invite", "third"), "follows another")
    assert "invited, has not joined" in door.ok("building", "status")


def test_dates_at_the_ends_of_the_calendar(gate):
    gate.allow("ada", starts="0001-01-01", until="9999-12-31 23:59")
    gate.allow("ben", starts="9999-12-31")
    assert [member.barred for member in gate.members()] == [None, "outside_hours"]
    assert gate.log(since="0001-01-01", until="9999-12-31") == gate.log()
