"""A real mosquitto, and ways to look at what it passes on."""

import getpass
import json
import threading

import pytest
from paho.mqtt import client as paho
from paho.mqtt import publish

from tests.parts import eventually, free_port, program


class Mosquitto:
    """This is a real broker on a free port of loopback. `extra` is added to its config."""

    def __init__(self, site, extra=""):
        self.port, self._site, self._clients = free_port(), site, []
        (site.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{extra}"
        )
        self.start()

    def start(self):
        self.process = self._site.spawn(program("mosquitto"), "-c", self._site.folder / "mosquitto.conf").expect(
            "running"
        )

    def listen(self):
        """Subscribes to every topic, and returns a list to which the messages are added as they come."""
        messages = []
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: messages.append(message)
        subscribed = threading.Event()
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        assert subscribed.wait(20)
        self._clients.append(client)
        return messages

    def publish(self, topic, payload, retain=False):
        publish.single(topic, payload, 1, retain, "127.0.0.1", self.port)

    def stop_listening(self):
        while self._clients:
            client = self._clients.pop()
            client.disconnect()
            client.loop_stop()


@pytest.fixture
def broker(site):
    mosquitto = Mosquitto(site)
    site.set(mqtt={"host": "127.0.0.1", "port": mosquitto.port})
    yield mosquitto
    mosquitto.stop_listening()


def payloads(messages, topic):
    return [message.payload.decode() for message in messages if message.topic == topic]


def events(messages, gate="front"):
    return [
        (event["event_type"], event.get("speaker"))
        for event in map(json.loads, payloads(messages, f"voicegate/{gate}/event"))
    ]


def await_availability(messages, state, gate="front"):
    eventually(lambda: payloads(messages, f"voicegate/{gate}/availability")[-1:] == [state])
