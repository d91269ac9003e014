"""These tests run the MQTT bridge between gates and a real mosquitto."""

import json
import re
import select
import socket
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import jinja2
import pytest

from tests.broker import Mosquitto, await_availability, events, payloads
from tests.fake_gate import FakeGate
from tests.parts import PROJECT, eventually, free_port, program, voice
from voicegate.client import Decision, send_request
from voicegate.consumers.mqtt.connection import BrokerConnection
from voicegate.consumers.mqtt.home_assistant import Device, event_payloads, switch_key
from voicegate.protocol.requests import MembersRequest
from voicegate.system.clock import steady_time
from voicegate.system.settings import MqttSettings

# These keys are from Home Assistant's page on the MQTT event integration.
EVENT_KEYS = {"availability_topic", "device", "device_class", "event_types", "name", "qos", "state_topic", "unique_id"}
DEVICE_KEYS = {"identifiers", "manufacturer", "model", "name", "sw_version"}


def test_two_gates_appear_in_home_assistant_and_keep_apart(door, new_site, broker, request):
    back = new_site().set(mqtt={"host": "127.0.0.1", "port": broker.port})
    messages = broker.listen()
    front_bridge, _ = door.start("mqtt"), back.start("mqtt")
    front_gate, _ = door.gate()
    await_availability(messages, "online")
    back_gate = FakeGate(back, "back")
    request.addfinalizer(back_gate.socket.close)
    back_gate.await_subscriber()
    back_gate.send("status")
    await_availability(messages, "online", "back")
    front_gate.hear(voice("ada-try"))
    back_gate.decide(decision="reject", speaker=None, reason="no_match")
    eventually(lambda: back_gate.send("status") or (events(messages) and events(messages, "back")))
    assert (events(messages), events(messages, "back")) == ([("accept_not_live", "ada")], [("reject", None)])

    later = broker.listen()
    eventually(lambda: len(later) >= 14)
    found = {message.topic: json.loads(message.payload) for message in later if "/event/" in message.topic}
    assert len({config["unique_id"] for config in found.values()}) == 2
    for topic, config in found.items():
        assert re.fullmatch(r"homeassistant/event/[\w-]+/config", topic)
        assert {"state_topic", "event_types", "unique_id"} <= config.keys() <= EVENT_KEYS
        assert {"identifiers"} <= config["device"].keys() <= DEVICE_KEYS
        assert json.loads(payloads(messages, config["state_topic"])[0])["event_type"] in config["event_types"]
        assert payloads(later, config["availability_topic"]) == ["online"]
        assert payloads(later, config["state_topic"]) == []

    front_bridge.kill()  # One gate goes offline through its bridge's last will, and the other by falling silent.
    for name in ("front", "back"):
        await_availability(messages, "offline", name)


def connected(port, **settings):
    settings = MqttSettings(host="127.0.0.1", port=port, **settings)
    bridge = BrokerConnection(settings, Device("front", settings))
    bridge.set_available(True)
    return closing(bridge)


def accept(bridge, speaker, seconds):
    return bridge.send_event({"event_type": "accept", "speaker": speaker}, steady_time() + seconds)


def test_no_old_accept_arrives_after_the_broker_was_down_or_frozen(broker, caplog):
    caplog.set_level("INFO")
    with connected(broker.port) as bridge:
        eventually(lambda: "Connected" in caplog.text)
        broker.process.terminate()
        eventually(lambda: "No connection" in caplog.text)
        assert not accept(bridge, "ada", 30)
        broker.start()
        messages = broker.listen()
        await_availability(messages, "online")
        broker.process.pause()
        assert not accept(bridge, "ada", 0.4)
        broker.process.resume()
        eventually(lambda: caplog.text.count("Connected") == 3)
        assert accept(bridge, "ben", 30)
        assert eventually(lambda: events(messages)) == [("accept", "ben")]
        await_availability(messages, "online")
    await_availability(messages, "offline")


def test_the_bridge_logs_what_it_drops_and_stops_cleanly(site):
    with FakeGate(site) as gate:
        bridge = site.set(mqtt={"host": "127.0.0.1", "port": free_port()}).start("mqtt")
        gate.await_subscriber()
        gate.decide(age=60)
        gate.decide()
        bridge.expect("clock differs").expect("Dropped accept").terminate()
        assert bridge.finished() == 0


def proxy_one_connection(listener, port, until):
    """Passes one connection on to the broker until `until()` is true. Returns the broker's side, which stays open."""
    near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
    with near:
        while not until():
            for end in select.select([near, far], [], [], 0.02)[0]:
                (far if end is near else near).sendall(end.recv(4096))
    return far


def test_the_will_of_a_dropped_connection_cannot_leave_the_gate_offline(broker):
    messages, topic = broker.listen(), "voicegate/front/availability"
    with socket.create_server(("127.0.0.1", 0)) as network, connected(network.getsockname()[1]):
        network.settimeout(20)
        left_behind = proxy_one_connection(network, broker.port, lambda: "online" in payloads(messages, topic))
        with proxy_one_connection(network, broker.port, lambda: payloads(messages, topic).count("online") == 2):
            left_behind.close()  # The broker learns only now that the first connection was dropped.
            time.sleep(0.3)
            assert payloads(messages, topic)[-1] == "online"


def test_tls_and_credentials(site, caplog):
    caplog.set_level("INFO")
    folder, port = site.folder, free_port()
    certificate = ["-keyout", folder / "key.pem", "-out", folder / "ca.pem", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run([program("openssl"), "req", "-x509", "-subj", "/CN=t", *key, *certificate], check=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", folder / "users", "gate", "s3cret"], check=True)
    files = f"certfile {folder}/ca.pem\nkeyfile {folder}/key.pem\npassword_file {folder}/users\n"
    Mosquitto(site, f"listener {port} 127.0.0.1\n{files}")
    for password, ca_file, outcome in [
        (b"wrong", None, "TLS failed"),
        (b"wrong", folder / "ca.pem", "Not authorized"),
        (b"s3cret\r\n", folder / "ca.pem", "Connected"),
    ]:
        (folder / "password").write_bytes(password)
        with connected(port, tls=True, username="gate", password_file=folder / "password", ca_file=ca_file):
            eventually(lambda outcome=outcome: outcome in caplog.text)


@pytest.mark.parametrize(("lead", "unlocks"), [(0.1, True), (-0.5, True), (2.1, False), (-2.1, False), (-3600, False)])
def test_the_blueprint_stays_locked_if_home_assistants_clock_is_wrong_either_way(lead, unlocks):
    conditions = re.findall(r'(?m)^  - "(\{\{.*\}\})"', (PROJECT / "examples/home-assistant/unlock.yaml").read_text())
    event = Decision(payload={"time": 1000, "expires": 1002}, decision="accept", speaker="a", reason="match", live=True)
    known = {
        "trigger": {"to_state": {"attributes": event_payloads(event)[0]}},
        "now": lambda: SimpleNamespace(timestamp=lambda: 1000 + lead),
    }
    assert all(jinja2.Template(condition).render(known) == "True" for condition in conditions) == unlocks


def test_only_a_live_accept_is_called_accept_and_names_stay_out_of_topics():
    fields = {"gate": "g", "boot": "b", "seq": 1, "time": 0, "expires": 2, "speaker": "ada", "reason": "match"}
    assert event_payloads(Decision(decision="accept", live=True, **fields))[0]["event_type"] == "accept"
    topics = {Device(name, MqttSettings()).event_topic for name in ("a/#", "a/+", "a_", "A_")}
    assert len(topics) == 4
    assert all(re.fullmatch(r"voicegate/\w+/event", topic) for topic in topics)


def test_a_name_with_an_umlaut_keeps_a_readable_topic_and_its_entity():
    device = Device("Haustür", MqttSettings())
    assert re.fullmatch(r"voicegate/haustür_\w{6}/event", device.event_topic)
    assert re.fullmatch(r"voicegate_haust_r_\w{6}", device.unique_id)


def latest(messages, topic):
    return (payloads(messages, topic) or [None])[-1]


def test_the_button_asks_for_a_code_but_a_retained_press_does_not(door, broker):
    messages, request = broker.listen(), "voicegate/front/request"
    broker.publish(request, "PRESS", retain=True)
    _, subscriber = door.set(gate={"mode": "challenge"}).gate(codes=["012945"])
    bridge = door.start("mqtt").expect("Ignored a retained command")
    broker.publish(request, "PRESS", retain=True)
    bridge.expect("Ignored a retained command", 2)
    for payload in ('{"op": "attempt", "claim": "ada"}', "OPEN", b"\xff" * 100_000):
        broker.publish(request, payload)
    assert subscriber.during(0.5, "challenge") == []
    broker.publish(request, "PRESS")
    state = {"last_person": None, "code": "0 1 2 9 4 5", "fault": None, "lockout": False}
    eventually(lambda: json.loads(latest(messages, "voicegate/front/state")) == state)
    count = len(payloads(messages, "voicegate/front/state"))
    broker.publish("homeassistant/status", "online")
    eventually(lambda: len(payloads(messages, "voicegate/front/state")) > count)
    assert not any("switch" in message.topic for message in messages)
    assert send_request(door.endpoint, MembersRequest(), 9)["error"] == "not_allowed"


def test_a_switch_bars_a_member_who_is_then_named_and_goes_when_they_do(door, gate, broker):
    messages, key = broker.listen(), switch_key(gate.member("ada").uid)
    state, entity = f"voicegate/front/member/{key}", f"homeassistant/switch/voicegate_front/{key}/config"
    daemon, _ = door.set(mqtt={"member_switches": True}).gate()
    bridge = door.start("mqtt")
    eventually(lambda: latest(messages, state) == "ON")
    eventually(lambda: latest(messages, "voicegate/front/state"))  # Only now does the bridge hear the gate.
    daemon.hear(voice("ben-try"))
    eventually(lambda: json.loads(latest(messages, "voicegate/front/state"))["last_person"] == "ben")
    broker.publish(f"{state}/set", "OFF")
    eventually(lambda: latest(messages, state) == "OFF")
    assert [(entry.what, entry.actor) for entry in gate.log(name="ada")][-1] == ("disabled", "a switch")
    broker.publish(f"{state}/set", "ON", retain=True)
    bridge.expect("Ignored a retained command")
    daemon.hear(voice("ada-try"))
    eventually(lambda: events(messages)[1:] == [("reject", None), ("barred", None)])
    assert json.loads(latest(messages, "voicegate/front/event"))["barred"] == "ada"

    bridge.terminate()
    bridge.finished()
    gate.remove("ada")
    door.start("mqtt")
    eventually(lambda: (latest(messages, entity), latest(messages, state)) == ("", ""))
