"""These tests cover CURVE encryption and the list of allowed keys, over TCP on loopback."""

import json

import pytest
import zmq

from tests.parts import Subscriber, assert_refused, eventually, free_port, voice
from voicegate.client import Client, Level
from voicegate.daemon.publisher import Curve, Publisher
from voicegate.errors import Fault
from voicegate.system.settings import PublishSettings


def add_key(site, name):
    site.ok("keys", "add", name)
    return json.loads((site.folder / f"{name}.key").read_text())


def new_keys(gate_public):
    public, secret = zmq.curve_keypair()
    return {"gate_public": gate_public, "public": public.decode(), "secret": secret.decode()}


@pytest.mark.parametrize("address", ["0.0.0.0", "*", "eth0", "[::]", "door.example"])
def test_any_address_beyond_loopback_uses_curve(address):
    assert PublishSettings(endpoint=f"tcp://{address}:5556").uses_curve


def test_a_gate_beyond_loopback_does_not_start_without_keys(door):
    assert_refused(
        door.set(publish={"endpoint": f"tcp://0.0.0.0:{free_port()}"}).run("run", "--input", "-"), "keys add"
    )


def test_only_listed_keys_get_events_and_revoking_cuts_one_off(door):
    door.set(publish={"endpoint": f"tcp://127.0.0.1:{free_port()}", "curve": True, "local": "ipc://run/gate"})
    kept_keys, revoked_keys = add_key(door, "kept"), add_key(door, "revoked")
    assert kept_keys["secret"].encode() not in (door.store / "voicegate.db").read_bytes()
    gate = door.start("run", "--input", "-").expect("Ready")
    lock = door.set(subscribe={"key": "kept.key"}, lock={"command": ["true"], "require_live": False}).start("lock")
    kept, revoked = door.subscribe(kept_keys), door.subscribe(revoked_keys)
    plain, unlisted = door.subscribe(), door.subscribe(new_keys(kept_keys["gate_public"]))
    revoked.next("status")
    lock.expect("Ready")
    gate.expect("key_refused")
    assert (door.folder / "run/gate.admin").is_socket()
    door.ok("request")
    door.ok("keys", "revoke", "revoked")
    kept.during(1.5)
    kept.next("status")
    revoked.during(0)
    gate.hear(voice("ada-try"))
    assert kept.next("decision")["speaker"] == "ada"
    lock.expect("Unlocked for ada")
    assert revoked.during(0.3) == plain.during(0) == unlisted.during(0) == []


def test_nobody_gets_in_once_the_authenticator_stops(request):
    endpoint, (public, secret) = f"tcp://127.0.0.1:{free_port()}", zmq.curve_keypair()
    publisher = Publisher(endpoint, "front", Curve(secret.decode(), frozenset()), print)
    request.addfinalizer(publisher.close)
    intruder = Subscriber(endpoint, new_keys(public.decode()))
    request.addfinalizer(intruder.socket.close)
    for _ in range(3):
        publisher.send(Level(level=0, floor=0))
        assert intruder.during(0.1) == []
    publisher.authenticator.close()
    assert intruder.during(0.2) == []
    with pytest.raises(Fault, match="authenticator"):
        publisher.send(Level(level=0, floor=0))
    assert intruder.during(0.2) == []


@pytest.mark.parametrize("same_key", [True, False])
def test_a_refused_client_connects_by_itself_once_its_key_is_allowed(tmp_path, monkeypatch, request, same_key):
    monkeypatch.setattr("voicegate.client._RECONNECT_SECONDS", 0.3)
    endpoint, (public, secret), refusals = f"tcp://127.0.0.1:{free_port()}", zmq.curve_keypair(), []
    publisher = Publisher(endpoint, "front", Curve(secret.decode(), frozenset()), refusals.append)
    request.addfinalizer(lambda: publisher.close(0))
    (file := tmp_path / "lock.key").write_text(json.dumps(keys := new_keys(public.decode())))

    def hears():
        publisher.serve()
        publisher.send(Level(level=0, floor=0))
        return isinstance(client.receive(0.02), Level)

    with Client(endpoint, key=file, topics=["level"]) as client:
        eventually(lambda: hears() or refusals)
        assert refusals[0].name == "key_refused"
        if not same_key:
            file.write_text(json.dumps(keys := new_keys(public.decode())))
        publisher.allow(Curve(secret.decode(), frozenset([keys["public"]])))
        eventually(hears)
