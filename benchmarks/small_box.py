"""The daemon in challenge mode, slowed down:  python -m benchmarks.small_box SPEECH_DIR MODEL

It listens to a virtual microphone at 48 kHz, which also hears its prompt. It is stopped for 19 times the CPU time that
it uses, and cannot save up idle time.
"""

import contextlib
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.common import parser
from fitting.output import table
from tests.conftest import VirtualMicrophone
from tests.parts import Process, Site, audio, room_tone
from voicegate.client import request_attempt
from voicegate.tools.evaluation.corpus import find_speakers

SLOWER = 20
CODE, ANSWER = "6558740", "spoken-digits/cen7-fcaw-b.flac"
LOOPED = (
    "pcm.!default { type asym capture.pcm { type pulse device mic.monitor }\nplayback.pcm { type pulse device mic } }"
)


def cpu_of(process: Process) -> float:
    total = 0
    for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # the thread has ended
            total += int(path.read_text().split()[0])
    return total / 1e9


def throttle(process: Process, done: threading.Event) -> None:
    used = cpu_of(process)
    while not done.is_set():
        began, before = time.monotonic(), used
        time.sleep(0.003)
        used = cpu_of(process)
        if (owed := (used - before) * SLOWER - (time.monotonic() - began)) > 0:
            process.pause()
            time.sleep(owed)
            process.resume()


def main() -> None:
    arguments = parser(__doc__).parse_args()
    said, rows = audio(arguments.speech / ANSWER), []
    with contextlib.ExitStack() as stack:
        site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        site.set(gate={"mode": "challenge"}, voice={"frontend": "neural", "model": str(arguments.model.resolve())})
        with site.open() as library:
            for speaker in find_speakers(arguments.speech / "office")[:30]:
                library.enroll(speaker.name, list(speaker.enrol))
        microphone = stack.enter_context(contextlib.closing(VirtualMicrophone(site, 48_000)))
        Path(site.env["ALSA_CONFIG_PATH"]).write_text(LOOPED)
        subscriber = stack.enter_context(contextlib.closing(site)).subscribe()
        # With an option before -m it starts afresh, and not as a fork that shares the tests' memory.
        gate = site.spawn(sys.executable, "-s", "-m", "tests.gate_with_codes", site.config, "microphone", CODE)
        subscriber.next("status")
        slowing = threading.Thread(target=throttle, args=(gate, done := threading.Event()))
        slowing.start()
        stack.callback(lambda: (done.set(), slowing.join()))
        for _ in range(5):
            time.sleep(1)
            request_attempt(site.endpoint)
            microphone.say(room_tone(3.2), said * 0.1 / said.std())
            ended, decision = time.time(), subscriber.next("decision")
            rows.append([decision["reason"], f"{decision['time'] - ended:.1f} s"])
        peak = Path(f"/proc/{gate.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    table(["decision", "after the answer"], rows)
    print(f"\nPeak memory: {int(peak) / 1024:.0f} MB")


if __name__ == "__main__":
    main()
