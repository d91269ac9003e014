"""Brings a building's followers up to a full roster through mosquitto, then makes single changes.

    python -m benchmarks.building MODEL

Every door is a process that runs what `voicegate building sync` runs, with a store of its own on disk. They are forked
from this one, and share the machine with each other and the broker. No gate runs beside them.
"""

import argparse
import contextlib
import getpass
import logging
import multiprocessing
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
from paho.mqtt import client as paho

from fitting.output import table
from voicegate import Gate
from voicegate.building import joining
from voicegate.building.contact import ask_sync
from voicegate.building.sync import run_sync
from voicegate.gate.models import model_at_hand
from voicegate.store import records
from voicegate.system.config_file import parse_settings
from voicegate.system.settings import Settings
from voicegate.tools.demo.show import VOICES


def open_door(folder: Path, name: str, frontend: str, model: Path) -> Gate:
    (folder / name).mkdir()
    text = f'[store]\ndir = "."\n[publish]\nendpoint = "ipc://run/events"\n[voice]\nfrontend = "{frontend}"\n'
    return Gate(parse_settings(text + f'model = "{model.absolute()}"', folder / name / "config.toml"))


def start_broker(folder: Path, stack: contextlib.ExitStack) -> tuple[subprocess.Popen[bytes], int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = folder / "mosquitto.conf"
    config.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\nallow_anonymous true\nlog_dest none\n")
    broker = subprocess.Popen([shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin"), "-c", config])
    stack.callback(broker.kill)
    return broker, port


def start_sync(settings: Settings, stack: contextlib.ExitStack) -> BaseProcess:
    process = multiprocessing.get_context("fork").Process(target=run_sync, args=[settings])
    process.start()
    stack.callback(process.join)
    stack.callback(process.kill)
    return process


def cpu_seconds(processes: Iterable[BaseProcess | subprocess.Popen[bytes]]) -> float:
    fields = (Path(f"/proc/{each.pid}/stat").read_text().rpartition(")")[2].split() for each in processes)
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def until_in_step(leader: Gate, followers: int) -> float:
    """Seconds until the leader has heard from every follower that it holds what the store holds now."""
    began = time.time()
    while time.time() < began + 900:
        contacts = live.contacts.values() if (live := ask_sync(leader.settings)) else []
        if sum(contact.in_step and contact.synced > began for contact in contacts) == followers:
            return time.time() - began
        time.sleep(0.1)
    raise SystemExit("The followers never caught up.")


def add_members(gate: Gate, names: Sequence[str]) -> None:
    """Each is a copy of one real voiceprint with its own noise: the right size, and no two alike."""
    store, noise = gate.store, np.random.default_rng(len(names))
    model, (real,) = model_at_hand(gate.settings).id, store.voiceprints("first")
    with store.database.transaction():
        for name in names:
            scaled = {key: (each * noise.normal(1, 0.01, each.shape)).astype(np.float32) for key, each in real.items()}
            store.enrol(name, "new", model, scaled, 20)


@contextlib.contextmanager
def answers_at(port: int) -> Iterator[list[int]]:
    """The size of each message to a follower."""
    sizes, client = [], paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: sizes.append(len(message.payload))
    client.connect("127.0.0.1", port)
    client.subscribe("+/building/+/+/down")
    client.loop_start()
    time.sleep(0.3)
    yield sizes
    client.disconnect()
    client.loop_stop()


def contents(gate: Gate) -> list[tuple[str, list[records.StoredVoiceprint]]]:
    database = gate.store.database
    return [(each.name, records.voiceprints_of(database, each.uid)) for each in gate.members()]


def measure(folder: Path, stack: contextlib.ExitStack, frontend: str, arguments: argparse.Namespace) -> dict[str, str]:
    count = arguments.followers
    broker, port = start_broker(folder, stack)
    with open_door(folder, "leader", frontend, arguments.model) as leader:
        leader.enroll("first", VOICES / "ada-enrol.ogg")
        doors = [leader.settings]
        for number in range(count):
            joining.invite(leader, f"door {number}", folder / f"{number}.invite", f"127.0.0.1:{port}")
            with open_door(folder, str(number), frontend, arguments.model) as follower:
                joining.join(follower, folder / f"{number}.invite")
                doors.append(follower.settings)
    processes = [start_sync(settings, stack) for settings in doors]
    leader = stack.enter_context(Gate(doors[0]))
    until_in_step(leader, count)

    add_members(leader, [f"member {number}" for number in range(arguments.members - 1)])
    parts = {"leader": processes[:1], "followers": processes[1:], "broker": [broker]}
    before = {name: cpu_seconds(part) for name, part in parts.items()}
    seconds = until_in_step(leader, count)
    cpu = ", ".join(f"{name} {cpu_seconds(part) - before[name]:.1f} s" for name, part in parts.items())
    wanted = contents(leader)
    for settings in doors[1:]:
        with Gate(settings) as follower:
            assert contents(follower) == wanted
    size = len(wanted[0][1][0].arrays)
    rows = {"one voiceprint": f"{size / 1000:.1f} kB", "all in step after": f"{seconds:.1f} s", "CPU time": cpu}

    for title, change in (
        ("nothing", lambda: None),
        ("a removal", lambda: leader.remove("member 0")),
        ("new hours", lambda: leader.allow("member 1", hours="Tue 06:00-09:00")),
        ("an enrolment", lambda: add_members(leader, ["last"])),
    ):
        with answers_at(port) as sizes:
            change()
            seconds = until_in_step(leader, count)
        rows[f"{title}: all in step after; largest message"] = f"{seconds:.1f} s; {max(sizes) / 1000:.1f} kB"

    processes[1].kill()
    processes[1].join()
    leader.remove("last")
    began = time.time()
    start_sync(doors[1], stack)
    with Gate(doors[1]) as follower:
        while follower.store.find("last"):
            time.sleep(0.02)
    rows["a removal, at a door that was off: gone after its start"] = f"{time.time() - began:.1f} s"

    leader.export(folder / "export")
    with open_door(folder, "peer", frontend, arguments.model) as peer:
        began = time.process_time()
        peer.import_members(folder / "export")
        rows["peer: CPU time of `import` at one door"] = f"{time.process_time() - began:.1f} s"
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the CAM++ ONNX file")
    parser.add_argument("--frontend", choices=["neural", "mfcc"], default="neural")
    parser.add_argument("--followers", type=int, default=50)
    parser.add_argument("--members", type=int, default=500)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        rows = measure(Path(folder), stack, arguments.frontend, arguments)
    print(
        f"{arguments.followers} followers, {arguments.members} members, {os.cpu_count()} cores, load {load:.1f} before"
    )
    table(["", f"`{arguments.frontend}`"], rows.items())


if __name__ == "__main__":
    main()
