"""The real parts that tests put together: a site with its processes, and a plain pyzmq subscriber."""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import tomlkit
import zmq

from tests.forked import Forked
from voicegate import Gate
from voicegate.audio.files import read_file
from voicegate.recognition.voice.roster import ModelGroup, Roster
from voicegate.tools.demo.show import VOICES

PROJECT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("VOICEGATE_SHARED", PROJECT.parent / "shared"))
SCHEMA = json.loads((PROJECT / "docs/events.schema.json").read_text())
PATIENCE = 40


@functools.cache
def validator(topic):
    return jsonschema.Draft202012Validator({"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{topic}"})


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("VOICEGATE_TEST_EVERYTHING") else pytest.skip)(f"left out: needs {what}")
    return present


def program(name):
    return need(shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin"), f"the program {name}")


def voice(name):
    """A bundled synthetic recording, such as ada-enrol or stranger-try."""
    return VOICES / f"{name}.ogg"


def roster_of(model, voiceprints):
    return Roster([ModelGroup.of_voiceprints(model, voiceprints)])


def room_tone(seconds):
    return np.random.default_rng(0).normal(0, 2e-4, int(16000 * seconds)).astype(np.float32)


_decoded = functools.lru_cache(64)(read_file)


def audio(item):
    return _decoded(item).copy() if isinstance(item, Path) else item


def pcm(samples):
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=PATIENCE):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return result


def assert_refused(done, *words):
    """One clear line, no traceback, and exit 2."""
    assert done.returncode == 2, done
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for word in words:
        assert word in done.stderr


def can_fork(command, env):
    """A `sitecustomize` or a time zone takes a fresh interpreter."""
    return command[:2] == [sys.executable, "-m"] and env["PYTHONPATH"] == str(PROJECT) and "TZ" not in env


class Process:
    """A running program, with its output so far. Otherwise it is used like a `subprocess.Popen`."""

    def __init__(self, command, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._child = Forked(command, env) if can_fork(command, env) else subprocess.Popen(command, env=env, **pipes)
        self.output, self._writing = "", threading.Lock()
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    def __getattr__(self, name):
        return getattr(self._child, name)

    def _collect(self):
        for line in self.stdout:
            self.output += line.decode()

    def expect(self, text, times=1):
        eventually(lambda: self.output.count(text) >= times or not self._reader.is_alive())
        assert self.output.count(text) >= times, self.output
        return self

    def hear(self, *items, pause=1.3):
        with self._writing:
            self.stdin.write(pcm(np.concatenate([*map(audio, items), room_tone(pause)])))
            self.stdin.flush()

    def keep_fed(self):
        """Sends a little room tone every second, so that the gate does not take its pipe for stalled."""

        def feed():
            with contextlib.suppress(OSError, ValueError):
                while not time.sleep(1):
                    self.hear(pause=0.1)

        threading.Thread(target=feed, daemon=True).start()

    def finished(self):
        code = self.wait(PATIENCE)
        self._reader.join(5)
        assert "Traceback" not in self.output, self.output
        return code

    def pause(self):
        self.send_signal(signal.SIGSTOP)

    def resume(self):
        self.send_signal(signal.SIGCONT)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


class Subscriber:
    """Plain pyzmq. It checks every event against the published schema."""

    def __init__(self, endpoint, keys=None):
        self.events = []
        self.socket = zmq.Context.instance().socket(zmq.SUB)
        self.socket.linger = 0
        if keys:
            self.socket.curve_serverkey = keys["gate_public"].encode()
            self.socket.curve_publickey = keys["public"].encode()
            self.socket.curve_secretkey = keys["secret"].encode()
        self.socket.subscribe("")
        self.socket.connect(endpoint)

    def _receive(self, give_up):
        while self.socket.poll(max(give_up - time.monotonic(), 0) * 1000):
            topic, body = self.socket.recv_multipart()
            event = json.loads(body)
            validator(topic.decode()).validate(event)
            self.events.append(event | {"topic": topic.decode()})
            yield self.events[-1]

    def next(self, topic, **fields):
        for event in self._receive(time.monotonic() + PATIENCE):
            if (fields | {"topic": topic}).items() <= event.items():
                return event
        raise AssertionError(f"no {topic} {fields} in {self.events[-10:]}")

    def during(self, seconds, topic=None):
        return [event for event in self._receive(time.monotonic() + seconds) if topic in (None, event["topic"])]

    def accepts(self):
        self.during(0.2)
        return [event["speaker"] for event in self.events if event.get("decision") == "accept"]


class Site:
    """A folder with its own config, store and sockets, that reaches no model hub."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "config.toml"
        self.store = folder / "store"
        self.endpoint = f"ipc://{folder}/run/events"
        homes = dict.fromkeys(["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "HF_HOME"], str(folder))
        self.env = os.environ | homes | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(PROJECT)}
        self._settings = {}
        self._processes, self._subscribers = [], []
        self.set(store={"dir": "store"}, voice={"frontend": "mfcc"}, publish={"endpoint": self.endpoint})

    def set(self, **sections):
        for name, values in sections.items():
            merged = self._settings.get(name, {}) | values
            self._settings[name] = {key: value for key, value in merged.items() if value is not None}
        self.endpoint = self._settings["publish"]["endpoint"]
        self.config.write_text(tomlkit.dumps(self._settings))
        return self

    def command(self, *arguments):
        return [sys.executable, "-m", "voicegate", "--config", str(self.config), *map(str, arguments)]

    def run(self, *arguments, stdin=None):
        """`stdin` is text to type."""
        command = self.command(*arguments)
        if stdin is None and can_fork(command, self.env):
            self._processes.append(child := Forked(command, self.env, self.folder, merged=False))
            child.stdin.close()
            with ThreadPoolExecutor() as readers, child.stdout, child.stderr:
                said = [readers.submit(pipe.read) for pipe in (child.stdout, child.stderr)]
                try:
                    code = child.wait(240)
                finally:
                    child.kill()
                return subprocess.CompletedProcess(command, code, *(each.result().decode() for each in said))
        return subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, input=stdin or "", timeout=240
        )

    def open(self):
        """The library on this site, in the test's own process."""
        return Gate.open(self.config)

    def ok(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done
        return done.stdout

    def verify(self, *arguments):
        return [json.loads(line) for line in self.run("verify", "--json", *arguments).stdout.splitlines()]

    def names(self):
        with self.open() as gate:
            return [member.name for member in gate.members()]

    def spawn(self, *command):
        self._processes.append(Process(list(map(str, command)), self.env))
        return self._processes[-1]

    def start(self, *arguments):
        return self.spawn(*self.command(*arguments))

    def subscribe(self, keys=None, endpoint=None):
        self._subscribers.append(Subscriber(endpoint or self.endpoint, keys))
        return self._subscribers[-1]

    def gate(self, *, microphone=False, codes=(), keep_fed=True):
        """A running daemon, and a subscriber that has heard from it."""
        subscriber = self.subscribe()
        if codes:
            source = "microphone" if microphone else "-"
            process = self.spawn(sys.executable, "-m", "tests.gate_with_codes", self.config, source, *codes)
        else:
            process = self.start("run", *([] if microphone else ["--input", "-"]))
        process.expect("Ready")
        if keep_fed and not microphone:
            process.keep_fed()
        subscriber.next("status")
        return process, subscriber

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            with contextlib.suppress(BrokenPipeError):  # audio that the process never read
                process.stdin.close()
        for subscriber in self._subscribers:
            subscriber.socket.close()
