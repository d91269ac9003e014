"""This module gives the steps access to the guest's shell and sound card, the gate's events and the relay's log."""

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import zmq

FILES = Path(__file__).parent
CONFIG = Path("/etc/voicegate/config.toml")
PAGE = (FILES / "install.md").read_text()
PLAY = ["aplay", "-q", "-f", "S16_LE", "-r", "16000", "-c", "1", "-t", "raw"]
# Whatever is played, by the gate or the visitor, is mixed into the loopback card and comes out of its other end.
ROOM = """
pcm.!default { type asym playback.pcm { type plug slave.pcm { type dmix ipc_key 1 ipc_perm 0666
    slave { pcm "hw:Loopback,0,0" rate 16000 channels 2 format S16_LE period_size 800 buffer_size 6400 } } } }
"""

Found = TypeVar("Found")


def sh(command: str, code: int = 0, typed: str = "") -> str:
    """Runs a shell command with `typed` as its input, asserts that it exits with `code`, and returns its output."""
    done = subprocess.run(command, shell=True, input=typed, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"$ {command}\n{done.stdout}", end="")
    assert done.returncode == code, f"it exited with {done.returncode}"
    return done.stdout


def documented(command: str) -> str:
    """Returns a command after asserting that docs/install.md shows it, so that the page and the trial stay alike."""
    assert re.search(rf"(?m)(^|`){re.escape(command)}(`| +#|$)", PAGE), f"docs/install.md does not say: {command}"
    return command


def eventually(condition: Callable[[], Found], seconds: float = 60) -> Found:
    """Waits until `condition` returns something true, and returns that."""
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.3)
    return found


def unit_property(name: str, key: str) -> str:
    """Returns one property of a systemd unit, such as its MainPID."""
    return subprocess.check_output(["systemctl", "show", "--value", "-p", key, name], text=True).strip()


def journal(name: str) -> str:
    """Returns what a unit has logged since the boot."""
    return subprocess.check_output(["journalctl", "-b", "-o", "cat", "-u", name], text=True)


def start_room_noise() -> None:
    """Plays a faint hiss into the sound card from now on.

    At each boot it starts before the gate, because the loopback card takes the format of whoever opens it first.
    """
    Path("/etc/asound.conf").write_text(ROOM)
    Path("/var/hiss").write_bytes(bytes(byte for noise in os.urandom(32_000) for byte in (noise % 16, 0)) * 30)
    Path("/etc/systemd/system/room.service").write_text(
        "[Unit]\nBefore=voicegate.service\n[Install]\nWantedBy=multi-user.target\n[Service]\nExecStartPost=sleep 2\n"
        f"ExecStart=sh -c 'while cat /var/hiss; do :; done | {' '.join(PLAY)}'\n"
    )
    sh("systemctl --quiet enable --now room")


def say(*clips: str) -> None:
    """Plays the visitor's clips into the microphone, with short pauses, and returns when they have ended."""
    sound = b"".join((FILES / f"{clip}.raw").read_bytes() + bytes(2400) for clip in clips)
    subprocess.run(PLAY, input=sound + bytes(16_000), check=True)


def converse(command: str, cues: dict[str, list[str]]) -> str:
    """Runs a command that must succeed, and says the clips when it prints their cue."""
    print(f"$ {command}")
    shown = ""
    with subprocess.Popen(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        voice = None
        for line in process.stdout or ():
            print(line, end="")
            shown += line
            for cue in filter(line.__contains__, cues):
                if voice:
                    voice.join()
                (voice := threading.Thread(target=say, args=cues[cue])).start()
        if voice:
            voice.join()
    assert process.returncode == 0, f"it exited with {process.returncode}"
    return shown


class Events:
    """This subscribes to the installed gate with plain pyzmq, as another program would."""

    def __init__(self) -> None:
        self._socket = zmq.Context.instance().socket(zmq.SUB)
        self._socket.subscribe("")
        self._socket.connect("ipc:///run/voicegate/events")

    def next(self, topic: str, **fields: object) -> dict[str, Any]:
        """Returns the next event on a topic that has the given fields, or fails after a minute."""
        give_up = time.monotonic() + 60
        while time.monotonic() < give_up and self._socket.poll(60_000):
            name, body = self._socket.recv_multipart()
            if name.decode() == topic and fields.items() <= (event := json.loads(body)).items():
                return dict(event)
        raise AssertionError(f"no {topic} with {fields}")


def pin_history() -> list[str]:
    """Returns each state of GPIO 22 since the boot, such as "driven high" or "pulled low", from the kernel's log."""
    return re.findall(r"relay_board: pin 22 (.*)", subprocess.check_output(["dmesg"], text=True))


def closings() -> int:
    """Counts how often the relay has closed since the boot. The trial's relay is active low."""
    return sum(state.endswith("low") for state in pin_history())
