"""The library, as a program uses it."""

import importlib.resources
import json
import pickle
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

import voicegate
from scripts.write_schema import schema
from tests.parts import PROJECT, SCHEMA, audio, room_tone, validator, voice
from voicegate import ConfigError, EnrolmentError, Gate, client
from voicegate.protocol.requests import BadRequest, parse_request

ADA, BEN, STRANGER = (audio(voice(f"{name}-try")) for name in ("ada", "ben", "stranger"))
PAUSE = room_tone(1.5)


def decisions(events):
    return [(event.speaker, event.reason) for event in events if event.topic == "decision"]


def test_arrays_of_any_type_layout_and_rate_give_the_files_decision(gate):
    expected, fast = gate.verify(str(voice("ben-try"))), soxr.resample(BEN, 16000, 48000)
    stereo = np.stack([fast, fast], axis=1)
    for array in (fast, fast.astype(np.float64), (fast * 32767).astype(np.int16), stereo, stereo.T, stereo[:, 0]):
        decision = gate.verify(array, rate=48000)
        assert (decision.accepted, decision.speaker, decision.reason) == (True, "ben", "match")
        assert decision.score == pytest.approx(expected.score, abs=0.5)
    assert not expected.should_unlock()
    assert (bool(expected), bool(gate.verify(STRANGER, 16000))) == (True, False)


def test_errors_are_typed_and_nothing_is_printed(door, gate, capfd):
    for error, call in [
        (voicegate.AudioError, lambda: gate.verify(ADA)),
        (voicegate.AudioError, lambda: gate.verify(ADA, rate=16)),
        (voicegate.AudioError, lambda: gate.verify(ADA * np.nan, rate=16000)),
        (voicegate.AudioError, lambda: gate.verify(ADA * 32767, rate=16000)),
        (voicegate.AudioError, lambda: gate.verify(door.config)),
        (voicegate.AudioError, lambda: gate.session().feed(np.zeros((4, 4, 4)))),
        (voicegate.AudioError, lambda: gate.session(rate=0)),
        (voicegate.AudioError, lambda: gate.verify(voice("ben-try"), "ada")),
        (voicegate.MemberError, lambda: gate.verify(ADA, 16000, claim=1042)),
        (voicegate.AlreadyEnrolled, lambda: gate.rename("ada", "ben\u200b")),
        (voicegate.NotEnrolled, lambda: gate.verify(ADA, 16000, claim="eve")),
        (voicegate.NotEnrolled, lambda: gate.session().request("eve")),
        (voicegate.AlreadyEnrolled, lambda: gate.enroll("Ada", ADA, 16000)),
        (voicegate.EnrolmentError, lambda: gate.enroll("eve", STRANGER, 16000)),
        (voicegate.MemberError, lambda: gate.allow("ada", hours="often")),
        (voicegate.StoreError, lambda: gate.restore(door.config)),
        (voicegate.ConfigError, lambda: Gate.open(door.folder / "absent.toml")),
        (voicegate.Refused, lambda: door.set(gate={"require_claim": True}).open().session().request()),
        (
            voicegate.ModelError,
            lambda: (
                door.set(voice={"frontend": "neural", "model": "absent.onnx"}, store={"dir": "new"})
                .open()
                .enroll("ada", voice("ada-enrol"))
            ),
        ),
    ]:
        with pytest.raises(error) as raised:
            call()
        passed_back = pickle.loads(pickle.dumps(raised.value))
        assert (type(passed_back), str(passed_back)) == (raised.type, str(raised.value))
    gate.close()
    with pytest.raises(voicegate.StoreError, match="closed"):
        gate.members()
    assert capfd.readouterr() == ("", "")


def test_an_open_gate_and_its_session_see_what_the_commands_change(site, monkeypatch):
    monkeypatch.setenv("VOICEGATE_CONFIG", str(site.config))
    with Gate.open() as gate:
        session = gate.session()
        assert (gate.members(), gate.verify(ADA, 16000).reason) == ([], "no_members")
        assert not site.store.exists()
        for command, outcome in [
            (["enroll", "ada", voice("ada-enrol")], ("ada", "match")),
            (["disable", "ada"], (None, "disabled")),
            (["remove", "ada"], (None, "no_members")),
        ]:
            site.ok(*command)
            assert decisions(session.feed(np.concatenate([ADA, PAUSE]))) == [outcome]
            assert gate.verify(ADA, 16000).reason == outcome[1]


def test_a_deleted_store_admits_nobody(door, gate):
    session = gate.session()
    shutil.rmtree(door.store)
    assert decisions(session.feed(ADA) + session.finish()) == [(None, "no_members")]
    assert gate.verify(ADA, 16000).reason == "no_members"


def test_a_session_gives_the_clients_events_and_stores_nothing(door, gate):
    before = (door.store / "voicegate.db").read_bytes()
    stream = (soxr.resample(np.concatenate([ADA, PAUSE, STRANGER, PAUSE, BEN]), 16000, 44100) * 32767).astype(np.int16)
    session, buffer, events = gate.session(rate=44100), np.empty(441, np.int16), []
    for start in range(0, len(stream) - 441, 441):
        buffer[:] = stream[start : start + 441]  # as a sound card's callback reuses its buffer
        events += session.feed(buffer)
    events += session.feed(buffer[:0]) + session.finish() + session.feed(buffer * 0) + session.finish()
    assert decisions(events) == [("ada", "match"), (None, "no_match"), ("ben", "match")]
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    for event in events:
        assert type(event) is getattr(client, event.topic.title())
        validator(event.topic).validate(json.loads(json.dumps(event.payload)))
    assert (door.store / "voicegate.db").read_bytes() == before
    assert not (door.folder / "run").exists()


def test_a_request_with_a_claim_holds_for_one_attempt(gate):
    session = gate.session()
    events = session.request("BEN") + session.feed(np.concatenate([ADA, PAUSE, ADA, PAUSE]))
    assert [(event.claim, event.speaker) for event in events if event.topic == "decision"] == [
        ("ben", None),
        (None, "ada"),
    ]


def test_threads_may_share_a_gate(gate):
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda samples: gate.verify(samples, 16000).speaker, [ADA, BEN, STRANGER] * 4)
    assert list(found) == ["ada", "ben", None] * 4


def test_the_published_schema_is_the_generated_one():
    assert schema() == SCHEMA, "run python -m scripts.write_schema"
    assert json.loads(importlib.resources.files("voicegate.protocol").joinpath("schema.json").read_text()) == SCHEMA


def test_the_schema_is_open_to_new_reasons_and_agrees_with_the_gate_on_requests(gate):
    decision = gate.verify(voice("stranger-try")).payload
    assert validator("decision").is_valid(decision | {"reason": "from_a_later_release"})
    assert not validator("decision").is_valid(decision | {"decision": "maybe"})
    good = [{"op": "attempt"}, {"op": "attempt", "claim": "ada"}, {"op": "enable", "uid": "1", "enabled": True}]
    bad = [{}, {"op": "open"}, {"op": "attempt", "claim": 1}, {"op": "attempt", "x": 1}, {"op": "enable", "uid": "1"}]
    for message in good:
        assert (validator("request").is_valid(message), parse_request(message).op) == (True, message["op"])
    for message in bad:
        assert not validator("request").is_valid(message)
        with pytest.raises(BadRequest):
            parse_request(message)


def test_settings_can_be_given_in_code_and_an_enrolment_error_has_a_code(tmp_path):
    with Gate.open(settings={"store": {"dir": tmp_path}, "voice": {"frontend": "MFCC"}}) as gate:
        assert (gate.settings.store.dir, gate.settings.voice.frontend) == (tmp_path, "mfcc")
        for code, samples in {"silent": np.zeros(16000), "too_short": audio(voice("ada-try"))}.items():
            with pytest.raises(EnrolmentError) as refused:
                gate.enroll("ada", samples, 16000)
            assert pickle.loads(pickle.dumps(refused.value)).code == code
    with pytest.raises(ConfigError, match=r"did you mean \[gate\] mode"):
        Gate.open(settings={"gate": {"mod": "listen"}})


def test_the_demo_and_the_documented_examples_run_from_a_wheel_outside_the_checkout(site, wheel):
    folder = site.folder
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    packages = next(folder.glob("venv/lib/*/site-packages"))
    shutil.unpack_archive(wheel, packages, "zip")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run(*arguments):
        return subprocess.check_output(
            [folder / "venv/bin/python", "-I", *arguments], cwd=folder, env=site.env, text=True
        )

    shown = run("-m", "voicegate", "demo")
    assert re.findall(r"ACCEPT \w+|REJECT", shown) == ["ACCEPT ada", "ACCEPT ben", "REJECT"]
    assert "synthetic" in shown
    assert run("-m", "voicegate", "config", "--template") == (PROJECT / "config.toml").read_text()

    for name, recording in {"ada-reads": "ada-enrol", "try": "ada-try"}.items():
        shutil.copy(voice(recording), folder / f"{name}.ogg")
    program = "\n".join(re.findall(r"```python\n(.*?)```", (PROJECT / "docs/library.md").read_text(), re.DOTALL))
    assert run("-c", program).splitlines() == re.findall(r"# prints: (.*)", program)


def test_settings_take_numpys_numbers_and_are_not_taken_for_a_path(site):
    settings = {"store": {"dir": site.store}, "challenge": {"digits": np.int64(7), "seconds": np.float32(9)}}
    with Gate.open(settings=settings) as gate:
        assert (gate.settings.challenge.digits, gate.settings.challenge.seconds) == (7, 9)
    with pytest.raises(ConfigError, match="settings="):
        Gate.open(settings)
