"""Enrols two voices in a throwaway store, and shows what a subscriber to the real daemon receives."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE
from voicegate.client import Client, Event
from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate

VOICES = Path(__file__).with_name("voices")
_CONFIG = '[store]\ndir = "store"\n[voice]\nfrontend = "mfcc"\n'
_CONFIG += '[publish]\nendpoint = "ipc://events"\n[gate]\nname = "demo"\n'


def run_demo() -> None:
    print("The voices in this demo are synthetic. Nothing is recorded, downloaded or kept.\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.toml").write_text(_CONFIG)
        _enrol(folder / "config.toml")
        command = [sys.executable, "-m", "voicegate", "--config", f"{folder}/config.toml", "run", "--input", "-"]
        with (
            Client(f"ipc://{folder}/events") as subscriber,
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as gate,
        ):
            assert gate.stdin
            _await(subscriber, "status", gate)
            print("The gate is running, and a subscriber is connected over ZeroMQ.")
            for voice in ("ada", "ben", "stranger"):
                print(f"\n{voice} speaks:", flush=True)
                samples = np.pad(read_file(VOICES / f"{voice}-try.ogg"), (0, 2 * SAMPLE_RATE))
                gate.stdin.write((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
                gate.stdin.flush()
                event = _await(subscriber, "decision", gate).payload
                print(f"  {event['decision'].upper()} {event['speaker'] or event['reason']}")
                print(f"  {json.dumps(event)}")
            gate.communicate()
    print("\nNow your own voice: `voicegate enroll NAME`, then `voicegate run`.")


def _enrol(config: Path) -> None:
    with Gate.open(config) as gate:
        for name in ("ada", "ben"):
            enrolled = gate.enroll(name, VOICES / f"{name}-enrol.ogg")
            print(f"Enrolled {name} from {enrolled.speech_seconds:.0f} s of speech.")


def _await(subscriber: Client, topic: str, gate: subprocess.Popen[bytes]) -> Event:
    for _ in range(200):
        event = subscriber.receive(0.25)
        if isinstance(event, Event) and event.topic == topic:
            return event
        if gate.poll() is not None:
            break
    gate.kill()
    raise VoicegateError(f"The demo's gate sent no {topic}. It said: {gate.communicate()[1].decode(errors='replace')}")
