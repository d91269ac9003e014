"""This goes through a household's day at a gate named Haustür, and checks what Home Assistant shows and does."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.broker import Mosquitto
from tests.parts import PROJECT, Site, eventually, free_port
from tests.test_own_digits import CODE, rows, said
from voicegate.recognition.digits.own.rows import ROWS

AUTOMATIONS = {
    "unlock": {"voice": "event.haustur_voice", "lock": "lock.front"},
    "ring": {"bell": "binary_sensor.bell", "button": "button.haustur_ask_for_a_code"},
    "notify": {"voice": "event.haustur_voice", "notifier": "notify.phone"},
}


class HomeAssistant:
    """This is a running Home Assistant that has an automation from each blueprint."""

    def __init__(self, python: str, folder: Path, broker_port: int) -> None:
        shutil.copytree(PROJECT / "examples/home-assistant", folder / "blueprints/automation/voicegate")
        automations = [
            {"id": name, "alias": name, "use_blueprint": {"path": f"voicegate/{name}.yaml", "input": inputs}}
            for name, inputs in AUTOMATIONS.items()
        ]
        http = {"server_host": "127.0.0.1", "server_port": free_port()}
        (folder / "configuration.yaml").write_text(json.dumps({"automation": automations, "http": http}))
        command = [python, "-I", Path(__file__).with_name("core.py"), folder, str(broker_port)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, *request: str) -> dict[str, Any]:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def shows(self, entity: str, state: str) -> None:
        eventually(lambda: self.ask()["states"].get(entity) == state)
        print(f"{entity} is {state}")

    def calls(self, domain: str) -> list[dict[str, Any]]:
        return [data for called, data in self.ask()["calls"] if called == domain]

    def ring(self) -> None:
        for state in ("off", "on"):
            self.ask("set", "binary_sensor.bell", state)
        self.shows("sensor.haustur_code", " ".join(CODE))

    def close(self) -> None:
        self._process.communicate(timeout=60)


def try_a_day(site: Site, home: HomeAssistant) -> None:
    with site.open() as gate:
        gate.enroll("amal", rows("amal"), 16000, digits=ROWS)
    (daemon, _), bridge = site.gate(codes=[CODE]), site.start("mqtt")
    home.ask("set", "binary_sensor.bell", "off")
    for entity in ("binary_sensor.haustur_fault", "binary_sensor.haustur_lockout"):
        home.shows(entity, "off")
    home.shows("switch.haustur_amal", "on")

    home.ring()
    daemon.hear(said("amal", CODE))
    home.shows("sensor.haustur_last_person", "amal")
    home.shows("sensor.haustur_code", "unknown")
    assert eventually(lambda: home.calls("lock")) == [{"entity_id": ["lock.front"]}]
    assert eventually(lambda: home.calls("notify"))[0]["message"] == "amal answered the code."

    bridge.kill()
    home.shows("event.haustur_voice", "unavailable")
    site.start("mqtt")
    home.shows("binary_sensor.haustur_fault", "off")
    home.ask("call", "switch", "turn_off", "switch.haustur_amal")
    home.shows("switch.haustur_amal", "off")
    home.ring()
    daemon.hear(said("amal", CODE))
    assert eventually(lambda: home.calls("notify")[1:])[0]["message"] == "amal was turned away: disabled."

    site.ok("remove", "amal")
    eventually(lambda: "switch.haustur_amal" not in home.ask()["states"])
    daemon.pause()
    time.sleep(1)
    assert len(home.calls("lock")) == 1
    print("The door was unlocked once, and the phone was told of the accept and of the barred member.")


def main(python: str) -> None:
    with tempfile.TemporaryDirectory(prefix="vg") as folder, contextlib.closing(Site(Path(folder))) as site:
        broker = Mosquitto(site)
        site.set(gate={"name": "Haustür", "mode": "challenge"}, challenge={"on_speech": False})
        site.set(mqtt={"host": "127.0.0.1", "port": broker.port, "member_switches": True})
        with contextlib.closing(HomeAssistant(python, Path(folder, "home"), broker.port)) as home:
            try_a_day(site, home)


main(sys.argv[1])
