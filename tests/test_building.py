"""These tests run real gates, their sync processes and a real mosquitto through the commands, as an owner would."""

import getpass
import json
import re
import signal
import subprocess
import time
import tomllib

import pytest

from tests.building_parts import start_building
from tests.parts import PROJECT, assert_refused, eventually, free_port, program, voice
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


@pytest.mark.slow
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


@pytest.mark.parametrize("limit", ["max_packet_size 20000", "message_size_limit 128000"])
def test_voiceprints_larger_than_the_brokers_packets_arrive(door, new_site, limit):
    _, back = start_building(door, new_site, "back", broker_config=limit)
    eventually(lambda: back.names() == ["ada", "ben"])
    eventually(lambda: states(door)["back"] == "in_step")
    assert door.ok("remove", "ada") == "Removed ada.\n" and back.names() == ["ben"]

    back.sync.kill()
    assert door.ok("disable", "ben").splitlines()[:2] == [
        "Disabled ben at this door.",
        "back has not heard yet, so there ben (disabled) may still get in as before.",
    ]
    door.sync.kill()
    assert "ben (disabled)" in door.run("list").stderr and "ben (disabled)" in door.ok("building", "status")
    assert json.loads(door.ok("building", "status", "--json"))[1]["unheard"][0]["name"] == "ben"
    for site in (door, back):
        site.start("building", "sync")
    eventually(lambda: "not heard" not in door.ok("building", "status"))
    assert back.verify(voice("ben-try"))[0]["reason"] == "disabled"


def test_the_documented_broker_takes_a_password_and_its_access_list_is_named(door, new_site):
    page, back, port = (PROJECT / "docs/building.md").read_text(), new_site(), free_port()
    passwords, acl = door.folder / "voicegate.passwd", door.folder / "acl"
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", passwords, "voicegate", "a long secret"], check=True)
    documented = re.search(r"printf '(listener.*?)'", page)[1].replace("\\n", "\n")
    config = documented.replace("1883", f"{port} 127.0.0.1").replace("/etc/mosquitto", str(door.folder))
    acl.write_text("user voicegate\ntopic readwrite homeassistant/#\n")
    (door.folder / "broker.conf").write_text(f"user {getpass.getuser()}\n{config}acl_file {acl}\n")
    broker = door.spawn(program("mosquitto"), "-c", door.folder / "broker.conf").expect("running")
    settings = tomllib.loads(re.search(r"```toml\n(\[mqtt\].*?)```", page, re.DOTALL)[1])["mqtt"]
    for site in (door, back):
        site.set(mqtt=settings | {"host": "127.0.0.1", "port": port})
        (site.folder / settings["password_file"]).write_text("a long secret\n" if site is door else "wrong\n")
    door.ok("building", "invite", "back", back.folder / "invite")
    back.ok("building", "join", "invite")
    leading = door.start("building", "sync")
    back.start("building", "sync").expect("Not authorized").kill()
    (back.folder / settings["password_file"]).write_text("a long secret\n")
    back.start("building", "sync").expect("Connected")
    leading.expect("access list")
    assert all("access list" in site.ok("building", "status") for site in (door, back))
    acl.write_text("user voicegate\ntopic readwrite voicegate/building/#\n")
    broker.send_signal(signal.SIGHUP)
    eventually(lambda: back.names() == ["ada", "ben"])


def test_two_leaders_of_one_building_both_say_so(door, new_site):
    _, back = start_building(door, new_site, "back")
    eventually(lambda: back.names() == ["ada", "ben"])
    _, subscriber = door.gate()
    door.ok("backup", (twin := new_site()).folder / "backup")
    twin.ok("restore", "backup")
    second = twin.start("building", "sync")
    for site, process in ((door, door.sync), (twin, second)):
        process.expect("Another box leads")
        assert "Another box leads" in site.ok("building", "status")
    assert "No change made here reaches any door" in twin.ok("building", "status")
    assert subscriber.next("alert", alert="two_leaders")


def test_a_follower_without_word_admits_nobody_and_says_why(door, new_site):
    _, back = start_building(door, new_site, "back")
    eventually(lambda: states(back)["back"] == "in_step")
    back.sync.terminate()
    back.sync.finished()
    gate = back.set(building={"trust_hours": 1}).gate()
    assert try_door(gate, "ada") == "ada"
    with back.open() as opened:
        opened.store.database.set_setting("synced", repr(time.time() - 3700))
    assert gate[1].next("alert", alert="leader_out_of_touch") and gate[1].next("status", fault="leader_out_of_touch")
    assert try_door(gate, "ada") == "fault"
    back.start("building", "sync")
    assert gate[1].next("status", fault=None) and try_door(gate, "ada") == "ada"
