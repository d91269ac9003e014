"""The demo enrols two voices in a temporary store, and shows what a subscriber to the real daemon receives."""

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
"""This folder holds the synthetic recordings, which `fitting.synthesise_audio` makes."""
# The demo uses the mfcc front end, because that needs no download.
_CONFIG = """
[store]
dir = "store"
[voice]
frontend = "mfcc"
[publish]
endpoint = "ipc://events"
[gate]
name = "demo"
"""


def run_demo() -> None:
    """Plays two members and a stranger to a daemon through its standard input, and prints each decision."""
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
            _wait_for_event(subscriber, "status", gate)
            print("The gate is running, and a subscriber is connected over ZeroMQ.")
            for voice in ("ada", "ben", "stranger"):
                print(f"\n{voice} speaks:", flush=True)
                # Two seconds of silence follow the speech, because an attempt ends at a pause.
                samples = np.pad(read_file(VOICES / f"{voice}-try.ogg"), (0, 2 * SAMPLE_RATE))
                gate.stdin.write((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
                gate.stdin.flush()
                event = _wait_for_event(subscriber, "decision", gate).payload
                print(f"  {event['decision'].upper()} {event['speaker'] or event['reason']}")
                print(f"  {json.dumps(event)}")
            gate.communicate()
    print("\nNow your own voice: `voicegate enroll NAME`, then `voicegate run`.")


def _enrol(config: Path) -> None:
    with Gate.open(config) as gate:
        for name in ("ada", "ben"):
            enrolled = gate.enroll(name, VOICES / f"{name}-enrol.ogg")
            print(f"Enrolled {name} from {enrolled.speech_seconds:.0f} s of speech.")


def _wait_for_event(subscriber: Client, topic: str, gate: subprocess.Popen[bytes]) -> Event:
    """Returns the next event on a topic. If the daemon exits or sends none, the error quotes what it printed."""
    for _ in range(200):
        event = subscriber.receive(0.25)
        if isinstance(event, Event) and event.topic == topic:
            return event
        if gate.poll() is not None:
            break
    gate.kill()
    raise VoicegateError(f"The demo's gate sent no {topic}. It said: {gate.communicate()[1].decode(errors='replace')}")
