"""The gate listens through a real RTSP server, speaks through a command, and shares its members with other gates."""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitting.populations import through
from tests.broker import await_availability, events, payloads
from tests.camera import PASSWORD, Camera
from tests.parts import assert_refused, audio, eventually, free_port, room_tone, voice
from tests.test_own_digits import CODE, SECOND, rows, said
from voicegate import ConfigError, Gate
from voicegate.daemon.prompts import shipped_prompts
from voicegate.daemon.shared_microphone import chunks, open_microphone
from voicegate.daemon.sources import OLDEST_AUDIO, Gap
from voicegate.daemon.stream_clock import StreamClock
from voicegate.store import lockouts
from voicegate.system.stream_address import stream_address, with_password
from voicegate.tools.doctor import sound
from voicegate.tools.doctor.findings import check


@pytest.fixture
def new_camera(site):
    with contextlib.ExitStack() as stack:
        yield lambda codec: stack.enter_context(contextlib.closing(Camera(site, codec)))


def enrol_through(camera, gate, name):
    """Reads each row as it is asked for, and then falls silent, since three rows are a whole enrolment."""
    enrolment, recordings, asked = gate.begin_enrolment(name), rows(name), None
    with open_microphone(gate.settings) as source:
        for progress in enrolment.listen(chunks(source)):
            if progress.step.number > 3:
                break
            if progress.step != asked:
                camera.hear(recordings[(asked := progress.step).number - 1])
    assert enrolment.finish().has_digits


@pytest.mark.slow
@pytest.mark.real_time
@pytest.mark.parametrize("codec", ["aac", "g711"])
def test_from_the_bell_push_to_the_accept_also_after_the_server_was_killed_and_frozen(
    site, speech, speaker_model, broker, new_camera, codec
):
    camera, messages, played = new_camera(codec), broker.listen(), site.folder
    site.set(audio=camera.settings, gate={"mode": "challenge"}, challenge={"on_speech": False})
    site.set(
        voice={"frontend": "neural", "model": str(speaker_model)},
        loudspeaker={"command": ["cp", "{file}", str(played)]},
    )
    camera.server.expect("is publishing")
    daemon, subscriber = site.gate(microphone=True, codes=[CODE, SECOND])
    site.start("mqtt")
    daemon.expect("Listening to")
    subscriber.next("status", fault=None)
    with site.open() as gate:
        enrol_through(camera, gate, "amal")
    await_availability(messages, "online")

    def visit():
        subscriber.during(0.1)
        subscriber.next("status", state="listening", fault=None)
        before = events(messages).count(("accept", "amal"))
        broker.publish("voicegate/front/request", "PRESS")
        while True:
            camera.hear(said("amal", subscriber.next("challenge")["code"], tail=0.1))
            if (decision := subscriber.next("decision"))["reason"] != "second_code":
                break
        assert (decision["speaker"], decision["live"]) == ("amal", True), daemon.output
        eventually(lambda: events(messages).count(("accept", "amal")) > before)

    visit()
    assert np.abs(audio(next(played.glob("*.0.wav"))) - shipped_prompts().code(CODE).samples).max() < 1e-3
    camera.server.kill()
    subscriber.next("status", fault="stream_lost")
    assert_refused(site.run("request"), "cannot hear")
    camera.start()
    daemon.expect("Listening to", 2)
    visit()
    camera.server.pause()
    subscriber.next("status", fault="stream_lost")
    eventually(lambda: json.loads(payloads(messages, "voicegate/front/state")[-1])["fault"] == "stream_lost")
    camera.server.resume()
    daemon.expect("Listening to", 3)
    visit()
    assert "stream_lost" in [event.get("alert") for event in subscriber.events]
    assert subscriber.accepts() == ["amal"] * 3
    assert PASSWORD[:6] not in daemon.output + json.dumps(subscriber.events) + site.ok("config")


def test_doctor_hears_opus_and_names_a_wrong_password_a_wrong_path_and_a_dead_camera(door, new_camera):
    camera = new_camera("opus")
    camera.server.expect("is publishing")
    source, secret = camera.settings.values()
    doctor = door.set(audio=camera.settings).start("doctor").expect("Say a few words")
    camera.hear(voice("ada-try"))
    assert (doctor.finished(), "ok    level" in doctor.output, "ok    band" in doctor.output) == (0, True, True)
    for changed, words in [
        (f"{source}s", "no stream at that path"),
        (f"rtsp://gate@127.0.0.1:{free_port()}/", "refused"),
    ]:
        assert words in door.set(audio={"source": changed}).run("doctor").stdout
    Path(secret).write_text("hunter2")
    done = door.set(audio={"source": source}).run("enroll", "eve")
    assert_refused(done, "password was refused")
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://admin:hunter2@cam/a",
        "rtsp://admin:hun/ter2#@cam/a",
        "RTSP://cam/user=admin_password=hunter2_channel=1",
        "rtsp://cam/a?user=me&pwd=hunter2",
        "rtsp://cam/a?token=hunter2",
        "http://admin:hunter2@cam/a",
        "rtsp://admin:hunter2",
    ],
)
@pytest.mark.parametrize("key", ["source", "device"])
def test_a_password_in_the_config_is_refused_and_not_repeated(key, source):
    with pytest.raises(ConfigError) as refused:
        Gate.open(settings={"audio": {key: source}})
    assert "ter2" not in str(refused.value)


def test_a_password_goes_to_the_user_or_to_its_place_in_the_path():
    assert with_password(stream_address(" RTSP://me@cam:554/a "), "a/@ b") == "rtsp://me:a%2F%40%20b@cam:554/a"
    assert with_password(stream_address("rtsps://cam/x?password={password}"), "a&b") == "rtsps://cam/x?password=a%26b"
    assert with_password(stream_address("rtsp://me:{password}@cam/a"), "b") == "rtsp://me:b@cam/a"
    with pytest.raises(ConfigError, match="rtsp://USER@cam/a"):
        with_password(stream_address("rtsp://cam/a"), "secret")


def dated(arrivals, stamps=None):
    """Feeds frames of 0.1 s, and returns when each was captured, or None if it was dropped."""
    clock, stamps = StreamClock(), np.arange(len(arrivals)) / 10 if stamps is None else stamps
    found = [clock.date(0.1, stamp, arrival) for stamp, arrival in zip(stamps, arrivals, strict=True)]
    return [None if isinstance(each, Gap) else each for each in found]


def test_jitter_and_drift_pass_but_late_repeated_and_bursting_audio_do_not():
    steady, jitter = 100 + np.arange(6000) / 10, np.random.default_rng(0).uniform(0, 0.3, 6000)
    for drift in (0.999, 1.001):
        assert all(dated(np.maximum.accumulate(steady * drift + jitter), steady - jitter / 2)[12:])
    held_up = dated(np.where((steady > 110) & (steady < 115), 115, steady))
    assert (any(held_up[101:134]), all(held_up[151:])) == (False, True)
    assert not any(dated(np.full(100, 100.0)))
    again = dated(steady[:200], np.r_[steady[:100], steady[70:170]])
    assert (any(again[100:129]), all(again[132:])) == (False, True)


@given(st.lists(st.tuples(st.sampled_from([0, 0.02, 0.08, 0.1, 0.3, 2]), st.integers(1, 60)), min_size=1, max_size=12))
def test_whatever_its_pace_a_stream_gives_no_old_audio_and_no_more_than_the_time_that_passed(runs):
    arrivals = 100 + np.cumsum([step for step, count in runs for _ in range(count)])
    kept = [(arrival, captured) for arrival, captured in zip(arrivals, dated(arrivals), strict=True) if captured]
    assert all(0 <= arrival - captured <= OLDEST_AUDIO for arrival, captured in kept)
    assert len(kept) / 10 <= 1.01 * (arrivals[-1] - arrivals[0]) + 0.1


def test_doctor_names_a_narrow_band_and_a_channel_that_is_only_noise(speech):
    narrow = through("g711", audio(voice("ada-try")), None)
    assert "enrol through it" in next(check("", lambda: sound.check_band(narrow))).text
    assert next(check("", lambda: sound.check_band(audio(voice("ada-try"))))).mark == "ok"
    noise = 100 * room_tone(3)
    powers = np.stack([each[:48_000].reshape(30, -1).var(axis=1) for each in (noise, audio(voice("ada-try")))], axis=1)
    assert (
        "channel 1 is only noise, so set [audio] channel = 2"
        in next(check("", lambda: sound.channels(powers, None))).text
    )
    assert "only noise" in next(check("", lambda: sound.check_level(noise))).text


def test_a_stalled_pipe_is_a_fault_and_a_closed_one_is_logged(door):
    daemon, subscriber = door.gate(keep_fed=False)
    assert "standard input" in subscriber.next("alert", alert="input_stalled")["detail"]
    assert subscriber.next("status")["fault"] == "input_stalled"
    advice = door.run("doctor").stdout
    assert ("No audio comes from standard input" in advice, "run `voicegate doctor`" in advice) == (True, False)
    daemon.hear(voice("ada-try"))
    assert (subscriber.next("decision")["speaker"], subscriber.next("status")["fault"]) == ("ada", None)
    daemon.stdin.close()
    assert (daemon.finished(), "standard input was closed" in daemon.output) == (0, True)
    with door.open() as gate:
        assert [entry.what for entry in gate.log(outcome="alert")] == ["input_stalled", "input_closed"]


def test_a_loudspeaker_command_that_fails_or_hangs_does_not_stop_the_gate(door):
    script = (
        "import sys, time, pathlib; p = pathlib.Path(sys.argv[1]); p.exists() and time.sleep(60); p.touch(); exit(3)"
    )
    command = [sys.executable, "-c", script, str(door.folder / "ran")]
    daemon, subscriber = door.set(gate={"mode": "challenge"}, loudspeaker={"command": command}).gate()
    door.ok("request")
    daemon.expect("failed with exit code 3")
    assert "exit code 3" in subscriber.next("alert", alert="loudspeaker_absent")["detail"]
    subscriber.next("status", loudspeaker="absent")
    assert "FAIL  loudspeaker" in door.run("status").stdout
    door.ok("request", "--claim", "ada")
    subscriber.next("challenge", claim="ada")
    daemon.terminate()
    assert (daemon.finished(), list(door.folder.glob("run/*.wav"))) == (0, [])


def test_two_gates_of_one_box_share_members_but_not_doors_logs_or_lockouts(door):
    door.set(gates={"Hintertür": {"source": "rtsp://127.0.0.1:9/unused"}})
    assert "voicegate@Hintertür" in door.run("status").stdout
    door.ok("allow", "ben", "--door", "hintertür")
    front, at_front = door.gate()
    back = door.start("run", "--gate", "hintertür", "--input", "-").expect("Ready")
    at_back = door.subscribe(endpoint=f"{door.endpoint}-Hintertür")
    assert at_back.next("status")["gate"] == "Hintertür"
    for daemon in (front, back):
        daemon.hear(voice("ben-try"))
    assert (at_front.next("decision")["barred"], at_back.next("decision")["speaker"]) == ("ben", "ben")
    door.ok("disable", "ben")
    back.hear(voice("ben-try"))
    assert at_back.next("decision")["reason"] == "disabled"
    with door.open() as first, Gate.open(door.config, gate="Hintertür") as second:
        assert [each.what for each in first.log(door="Hintertür")] == ["match", "disabled"]
        assert [each.what for each in second.log(door="front", outcome="reject")] == ["wrong_door"]
        lockouts.save(second.store.database, "ada", 9)
        assert (list(first.lockouts()), list(second.lockouts())) == ([], ["ada"])
        first.clear_lockout("ada")
        assert second.lockouts() == {}
    assert_refused(door.run("watch", "--gate", "side"), "no gate 'side'", "Hintertür")
    assert_refused(door.run("--gate", "Hintertür", "lock"), "leave --gate out")
