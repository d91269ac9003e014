"""Faults of the store, the subscribers, the control socket and the clock, with real processes."""

import os
import resource
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
import zmq

from tests.parts import assert_refused, audio, pcm, voice
from voicegate.client import Alert, request_attempt
from voicegate.daemon.publisher import Publisher

ADA = voice("ada-try")


def assert_still_works(gate, subscriber):
    gate.hear(ADA)
    subscriber.next("decision", speaker="ada")


def test_a_store_corrupted_while_running_stops_the_gate_until_restored(door):
    door.ok("backup", "copy.db")
    gate, subscriber = door.gate()
    with (door.store / "voicegate.db").open("r+b") as store:
        store.write(np.random.default_rng(0).bytes(20_000))
    os.write(gate.stdin.fileno(), pcm(audio(ADA)[:32000]))
    subscriber.next("status", state="stopped", fault="store_corrupt")
    assert gate.finished() == 2
    assert subscriber.accepts() == []
    assert_refused(door.run("run", "--input", ADA), "corrupt", "restore")
    door.ok("restore", "copy.db")
    assert door.names() == ["ada", "ben"]


def test_one_flipped_bit_in_a_voiceprint_is_noticed(door):
    path = door.store / "voicegate.db"
    content = bytearray(path.read_bytes())
    with closing(sqlite3.connect(path)) as database:
        (voiceprint,) = database.execute("SELECT arrays FROM voiceprints LIMIT 1").fetchone()
    content[content.index(voiceprint[len(voiceprint) // 2 :][:16])] ^= 1
    path.write_bytes(content)
    assert_refused(door.run("run", "--input", ADA), "corrupt")


def test_a_deleted_store_stops_the_gate(door):
    gate, subscriber = door.gate()
    (door.store / "voicegate.db").unlink()
    subscriber.next("status", state="stopped", fault="store_replaced")
    assert gate.finished() == 2


def test_a_full_disk_shuts_the_gate_until_there_is_room(door):
    gate, subscriber = door.gate()
    resource.prlimit(gate.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    gate.hear(ADA)
    subscriber.next("alert", alert="disk_full")
    assert subscriber.next("decision")["reason"] == "fault"
    subscriber.next("status", fault="disk_full")
    resource.prlimit(gate.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert_still_works(gate, subscriber)
    subscriber.next("status", fault=None)


@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_a_locked_store_rejects_alerts_and_recovers(door, lock):
    gate, subscriber = door.gate()
    with sqlite3.connect(door.store / "voicegate.db", isolation_level=None) as other:
        other.execute(f"BEGIN {lock}")
        gate.hear(ADA)
        subscriber.next("alert", alert="store_busy")
        assert subscriber.next("decision")["reason"] == "fault"
        subscriber.next("status", fault="store_busy")
        assert request_attempt(door.endpoint, "ben") == {"ok": True}
    assert subscriber.accepts() == []
    time.sleep(0.25)
    assert request_attempt(door.endpoint) == {"ok": True}
    assert_still_works(gate, subscriber)
    subscriber.next("status", fault=None)


def test_a_stalled_subscriber_holds_nobody_up(site):
    (site.folder / "run").mkdir()
    faults, reader = [], site.subscribe()
    publisher = Publisher(site.endpoint, "front", None, faults.append)
    with closing(publisher), zmq.Context.instance().socket(zmq.SUB) as stalled:
        stalled.rcvhwm = 1
        stalled.subscribe("")
        stalled.connect(site.endpoint)
        publisher.await_subscribers()
        for number in range(2000):
            publisher.send(Alert(alert=str(number), detail="x" * 1000))
            reader.next("alert", alert=str(number))
            if faults:
                break
        publisher.send(Alert(alert="last", detail=""))
        reader.next("alert", alert="last")
    assert [fault.name for fault in faults] == ["subscriber_stalled"]


def test_a_flooding_subscriber_is_named_and_survived(door):
    gate, subscriber = door.gate()
    with zmq.Context.instance().socket(zmq.XSUB) as flooder:
        flooder.linger = 0
        flooder.sndhwm = 0
        flooder.connect(door.endpoint)
        for number in range(30_000):
            flooder.send(b"\1topic %d" % number)
        gate.expect("subscriber_flood")
    subscriber.during(1.5)
    subscriber.next("status")
    assert_still_works(gate, subscriber)


@pytest.mark.parametrize(
    ("cause", "messages"),
    [
        ("malformed", [[b"\xff\xfe"], [b"[]"], [b"[" * 4000], [b"{}", b"{}"], [b'{"op": "attempt", "claim": 7}']]),
        ("oversized", [[b" " * 1_000_000]]),
    ],
)
def test_bad_control_messages_are_refused(door, cause, messages):
    gate, subscriber = door.gate()
    with zmq.Context.instance().socket(zmq.REQ) as control:
        control.connect(f"{door.endpoint}.control")
        for frames in messages:
            control.send_multipart(frames)
            reply = control.recv_json()
            assert (reply["error"], cause in reply["detail"]) == ("bad_request", True)
    assert cause in subscriber.next("alert", alert="bad_request")["detail"]
    assert request_attempt(door.endpoint, "\ud800")["ok"] is False
    assert_still_works(gate, subscriber)


def test_a_clock_step_is_named_and_the_heartbeat_goes_on(door, step_clock):
    gate, subscriber = door.gate()
    step_clock(-3600)
    assert "-3600" in subscriber.next("alert", alert="clock_step")["detail"]
    subscriber.next("status")
    assert_still_works(gate, subscriber)


def test_a_clock_behind_the_record_keeps_out_only_members_with_limits(door, step_clock):
    door.ok("allow", "ben", "--hours", "00:00-24:00")
    step_clock(-7200)
    gate, subscriber = door.gate()
    gate.hear(voice("ben-try"))
    assert subscriber.next("decision")["reason"] == "outside_hours"
    gate.expect("clock_behind: The clock is behind")
    assert_still_works(gate, subscriber)
    door.ok("trust-clock")
    gate.hear(voice("ben-try"))
    assert subscriber.next("decision")["speaker"] == "ben"


def test_audio_that_piled_up_on_standard_input_is_dropped(door):
    gate, subscriber = door.gate()
    gate.pause()
    os.write(gate.stdin.fileno(), pcm(audio(ADA)[:32000]))
    time.sleep(2.5)
    gate.resume()
    subscriber.next("alert", alert="audio_backlog")
    gate.stdin.close()
    assert gate.finished() == 0
    assert subscriber.accepts() == []
