"""What a network microphone costs in delay and in memory:  python -m benchmarks.doorbell SPEECH_DIR MODEL

A real daemon hears the same answers through a virtual microphone, and through mediamtx with each codec. It needs the
test extra, mediamtx, ffmpeg and PulseAudio.
"""

import contextlib
import gc
import select
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import parser
from fitting.output import Row, table
from fitting.populations import through
from tests.camera import CODECS, Camera
from tests.conftest import VirtualMicrophone
from tests.parts import Site, room_tone
from tests.test_own_digits import CODE, rows, said
from voicegate import Gate
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.client import request_attempt
from voicegate.daemon.network_microphone import NetworkMicrophone
from voicegate.daemon.sources import Chunk
from voicegate.recognition.digits.own.rows import ROWS

TRIES = 5
RECONNECTIONS = 200


@contextlib.contextmanager
def new_site(model: Path, channel: str = "") -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="vg") as folder, contextlib.closing(Site(Path(folder))) as site:
        site.set(gate={"mode": "challenge"}, challenge={"on_speech": False}, loudspeaker={"enabled": False})
        with site.set(voice={"frontend": "neural", "model": str(model)}).open() as gate:
            gate.enroll("amal", [through(channel, row, model) for row in rows("amal")], SAMPLE_RATE, digits=ROWS)
        yield site


def delays(site: Site, say: Callable[[Samples], object]) -> list[float]:
    """The time from the last digit to each accept. `say` must start the sound at once."""
    (_, subscriber), answer, found = site.gate(microphone=True, codes=[CODE]), said("amal", CODE, tail=0), []
    time.sleep(3)
    for _ in range(TRIES):
        request_attempt(site.endpoint)
        last_digit = time.time() + len(answer) / SAMPLE_RATE
        say(np.concatenate((answer, room_tone(1))))
        if (decision := subscriber.next("decision"))["speaker"]:
            found.append(decision["time"] - last_digit)
        time.sleep(1)
    return found


def delay_rows(model: Path) -> Iterator[Row]:
    with new_site(model) as site, contextlib.closing(VirtualMicrophone(site, SAMPLE_RATE)) as microphone:
        local = delays(site, microphone.say)
    yield "the virtual microphone", f"{len(local)}/{TRIES}", f"{np.median(local):.2f} s", ""
    for codec in CODECS:
        with new_site(model, "g711" * (codec == "g711")) as site, contextlib.closing(Camera(site, codec)) as camera:
            camera.server.expect("is publishing")
            found = delays(site.set(audio=camera.settings), camera.hear)
        yield (
            codec,
            f"{len(found)}/{TRIES}",
            f"{np.median(found):.2f} s",
            f"{np.median(found) - np.median(local):+.2f} s",
        )


def resources() -> Row:
    gc.collect()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return (
        f"{int(status['VmRSS'].split()[0]) / 1024:.1f} MB",
        len(list(Path("/proc/self/fd").iterdir())),
        int(status["Threads"]),
    )


def memory_rows(model: Path) -> Iterator[Row]:
    """Each connection is cut once it has given audio. The waits between them are left out, to save time."""
    with new_site(model) as site, contextlib.closing(Camera(site, "aac")) as camera:
        camera.server.expect("is publishing")
        relay = Relay(camera.port)
        source = camera.settings | {"source": camera.settings["source"].replace(str(camera.port), str(relay.port))}
        settings = Gate.open(settings={"audio": source, "store": {"dir": site.store}}).settings.audio
        with (
            mock.patch("voicegate.daemon.network_microphone.FIRST_RETRY", 0),
            NetworkMicrophone(settings) as microphone,
        ):
            for count in range(1, RECONNECTIONS + 11):
                while not (isinstance(microphone.read(), Chunk) and microphone.connections == count):
                    pass
                if (count - 10) % (RECONNECTIONS // 2) == 0:
                    yield count - 10, *resources()
                relay.cut()


class Relay:
    """This passes TCP connections on to the server, so that they can be cut without a restart of the server."""

    def __init__(self, port: int) -> None:
        self._listener, self._near = socket.create_server(("127.0.0.1", 0)), socket.socket()
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._work, args=[port], daemon=True).start()

    def _work(self, port: int) -> None:
        while True:
            self._near = self._listener.accept()[0]
            with self._near as near, socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                while data := (end := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if end is near else near).sendall(data)

    def cut(self) -> None:
        self._near.shutdown(socket.SHUT_RDWR)


def main() -> None:
    model = parser(__doc__).parse_args().model.resolve()
    table(["heard through", "accepted", "from the last digit to the decision", "later by"], delay_rows(model))
    table(["reconnections, after ten to warm up", "memory", "open files", "threads"], memory_rows(model))


if __name__ == "__main__":
    main()
