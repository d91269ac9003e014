"""A real daemon in listen mode, fed on standard input."""

import json
import signal
import socket
import stat
import sys
import time

import zmq

from tests.parts import PROJECT, assert_refused, audio, eventually, room_tone, voice
from voicegate.client import request_attempt

ADA, BEN, STRANGER = voice("ada-try"), voice("ben-try"), voice("stranger-try")


def test_decisions_heartbeat_and_a_clean_end(door):
    gate, subscriber = door.gate()
    gate.hear(ADA)
    gate.hear(STRANGER)
    accept, reject = subscriber.next("decision"), subscriber.next("decision")
    assert (accept["speaker"], accept["live"], reject["reason"]) == ("ada", False, "no_match")
    assert round(accept["expires"] - accept["time"], 2) == 2
    assert subscriber.next("status")["members"] == 2
    gate.terminate()
    assert gate.finished() == 0
    subscriber.next("status", state="stopped")
    numbers = [event["seq"] for event in subscriber.events]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_a_file_is_judged_to_its_end_and_a_waiting_subscriber_misses_nothing(door):
    subscriber = door.subscribe()
    door.ok("run", "--input", STRANGER)
    assert subscriber.next("decision")["reason"] == "no_match"
    door.ok("run", "--input", BEN, "--realtime")
    assert subscriber.next("decision")["speaker"] == "ben"
    assert_refused(door.run("run", "--input", "nowhere.wav"), "nowhere.wav")


def test_enrolment_and_removal_are_seen_before_the_next_decision(site):
    gate, subscriber = site.gate()
    gate.hear(ADA)
    assert subscriber.next("decision")["reason"] == "no_members"
    site.ok("enroll", "ada", voice("ada-enrol"))
    site.ok("enroll", "ben", voice("ben-enrol"))
    gate.hear(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    site.ok("disable", "ben")
    gate.hear(BEN)
    assert subscriber.next("decision")["reason"] == "disabled"
    gate.hear(audio(ADA)[:14000], pause=0)
    subscriber.next("speech", state="progress")
    site.ok("remove", "ada")
    gate.hear(audio(ADA)[14000:])
    assert subscriber.next("decision")["decision"] == "reject"


def test_sighup_reloads_the_threshold_and_a_bad_file_keeps_it(door):
    gate, subscriber = door.gate()
    door.set(decision={"threshold": 99})
    gate.send_signal(signal.SIGHUP)
    gate.expect("Reloaded")
    door.config.write_text("[decision]\ntreshold = 1")
    gate.send_signal(signal.SIGHUP)
    assert "treshold" in subscriber.next("alert", alert="bad_config")["detail"]
    gate.hear(ADA)
    assert subscriber.next("decision", decision="reject")["threshold"] == 99


def test_the_watchdog_is_fed_only_while_audio_is_processed(door):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(door.folder / "notify"))
        manager.settimeout(20)
        door.env["NOTIFY_SOCKET"] = str(door.folder / "notify")
        gate, subscriber = door.gate(keep_fed=False)
        assert manager.recv(100) == b"READY=1"
        gate.hear(room_tone(0.1), pause=0)
        assert manager.recv(100) == b"WATCHDOG=1"
        for _ in range(3):
            subscriber.next("status")
        gate.terminate()
        assert manager.recv(100) == b"STOPPING=1"


def test_sockets_are_private_and_a_second_gate_is_refused(door):
    gate, subscriber = door.gate()
    paths = [door.folder / "run" / name for name in (".", "events", "events.control", "events.admin")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o750, 0o660, 0o660, 0o600]
    assert_refused(door.run("run", "--input", "-"), "Another gate")
    gate.hear(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    gate.kill()
    gate.wait()
    door.ok("run", "--input", "-")


def test_a_file_at_the_socket_path_or_an_open_folder_is_refused(door):
    (door.folder / "run").mkdir(0o750)
    (door.folder / "run/events").write_text("precious")
    assert_refused(door.run("run", "--input", "-"), "not a socket")
    assert (door.folder / "run/events").read_text() == "precious"
    (door.folder / "run").chmod(0o777)
    assert_refused(door.run("run", "--input", "-"), "Other users can write")


def test_a_required_claim_makes_voice_a_second_factor(door):
    gate, subscriber = door.set(gate={"require_claim": True}, challenge={"seconds": 5}).gate()
    gate.hear(ADA)
    subscriber.next("speech", state="end")
    assert_refused(door.run("request"), "claimed name")
    assert_refused(door.run("request", "--claim", "eve"), "not enrolled")
    for claim, recording, reason in [("ben", ADA, "no_match"), ("ada", ADA, "match"), ("ada", room_tone(5), "timeout")]:
        door.ok("request", "--claim", claim)
        gate.hear(recording)
        assert (claim, reason) == tuple(map(subscriber.next("decision").get, ["claim", "reason"]))
        time.sleep(0.3)
    gate.hear(ADA)
    subscriber.next("speech", state="end")
    assert subscriber.accepts() == ["ada"]


def test_the_control_socket_can_only_start_attempts(door):
    door.gate()
    with zmq.Context.instance().socket(zmq.REQ) as control:
        control.connect(f"{door.endpoint}.control")
        for request in ({"op": "borrow"}, {"op": "remove", "name": "ada"}, {"op": "attempt", "code": "12345"}):
            control.send_json(request)
            assert control.recv_json().items() >= {"ok": False, "error": "bad_request"}.items()
    refusal = request_attempt(door.endpoint, "eve")
    assert (refusal["error"], "'eve' is not enrolled" in refusal["detail"]) == ("not_enrolled", True)
    assert door.names() == ["ada", "ben"]
    assert request_attempt(door.endpoint) == {"ok": True}


def test_watch_and_the_example_subscriber(door):
    gate, _ = door.gate()
    example = door.spawn(sys.executable, PROJECT / "examples/subscriber.py", door.endpoint)
    plain, as_json = door.start("watch").expect("status"), door.start("watch", "--json").expect("status")
    gate.hear(ADA)
    plain.expect("accept ada")
    example.expect("recognised ada but this could be a recording")
    assert "\x1b" not in plain.output
    eventually(lambda: any(json.loads(line).get("speaker") == "ada" for line in as_json.output.splitlines()))
    gate.kill()
    plain.expect("quiet")
