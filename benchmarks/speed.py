"""CPU, memory and delay, beside sherpa-onnx on the same stream:  python -m benchmarks.speed SPEECH_DIR MODEL

The CPU and memory of the hour are those of whole processes, start-up included.
"""

import argparse
import fcntl
import os
import re
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import parser, shipped_models
from benchmarks.peer import Sherpa
from benchmarks.stream import make_hour
from fitting.output import table
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples, duration
from voicegate.decision.rules import Rules
from voicegate.gate.door import FixedDoor
from voicegate.gate.session import Session
from voicegate.protocol.events import Decision
from voicegate.recognition.voice.model import SpeakerModel, Voiceprint
from voicegate.recognition.voice.neural import fast_copy
from voicegate.recognition.voice.roster import ModelGroup, Roster
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.tools.evaluation.corpus import Speaker, find_speakers
from voicegate.tools.evaluation.trials import enrol_speakers

MEMBERS = 10
RUNS = 3
SETS = ("office", "learners", "children")
ROWS = ("CPU for the hour", "start of speech to accept, median", "members' attempts accepted, of 30", "peak memory")
PYTHON = [sys.executable, "-m"]

Command = Sequence[object]
Voiceprints = Mapping[str, list[Voiceprint]]
Attempts = Sequence[tuple[str, Samples]]


def megabytes(pid: int, field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def run_on(command: Command, pcm: bytes, hours: int = 1) -> tuple[float, float, float, str]:
    """Gives CPU seconds, peak memory, memory growth after the first hour, and the output."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=output, stderr=output)
        resident = []
        for _ in range(hours):
            process.stdin.write(pcm)
            process.stdin.flush()
            while int.from_bytes(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)), sys.byteorder):
                if process.poll() is not None:
                    raise SystemExit(f"{command} has failed; the peer needs sherpa-onnx and silero-vad.")
                time.sleep(0.01)
            resident.append(megabytes(process.pid, "VmRSS"))
        peak = megabytes(process.pid, "VmHWM")
        process.stdin.close()
        usage = os.wait4(process.pid, 0)[2]
        output.seek(0)
        return usage.ru_utime + usage.ru_stime, peak, max(resident) - resident[0], output.read()


def median_run(command: Command, pcm: bytes, runs: int) -> tuple[float, float, float, str]:
    return sorted(run_on(command, pcm) for _ in range(runs))[runs // 2]


def install(folder: Path, model: SpeakerModel, prints: Voiceprints, network: Path) -> Command:
    with Database.open(folder / "store", create=True) as database:
        for name, voiceprints in prints.items():
            for number, voiceprint in enumerate(voiceprints):
                Members(database).enrol(name, "add" if number else "new", model.id, voiceprint, 0)
    (folder / "config.toml").write_text(
        f'[store]\ndir = "store"\n[voice]\nmodel = "{network.absolute()}"\n[publish]\nendpoint = "ipc://events"\n'
    )
    return [*PYTHON, "voicegate", "--config", folder / "config.toml", "run"]


def door_of(model: SpeakerModel, prints: Voiceprints) -> FixedDoor:
    return FixedDoor(Roster([ModelGroup.of_voiceprints(model, prints)]), Rules())


def accept_times(door: FixedDoor, pcm: bytes) -> Iterator[tuple[str, float]]:
    """The place in the stream plus the time that the deciding block took."""
    session = Session(door, SAMPLE_RATE)
    for index, block in enumerate(np.frombuffer(pcm, "<i2").reshape(-1, 1600), 1):
        began = time.process_time()
        for event in session.hear(block / np.float32(32768)):
            if isinstance(event, Decision) and event.accepted:
                yield event.speaker, index / 10 + time.process_time() - began


def delays(accepts: Sequence[tuple[str, float]], onsets: Iterable[tuple[float, str]]) -> list[float]:
    after = [[when - start for name, when in accepts if name == who and 0 < when - start < 20] for start, who in onsets]
    return [min(found) for found in after if found]


def cpu_per_attempt(doors: Sequence[FixedDoor], attempts: Attempts) -> list[float]:
    best = [np.inf] * len(doors)
    for _ in range(RUNS):
        for index, door in enumerate(doors):
            began = time.process_time()
            for _, samples in attempts:
                Session(door, SAMPLE_RATE).hear(np.pad(samples, (0, 20_000)))
            best[index] = min(best[index], (time.process_time() - began) / len(attempts))
    return best


def idle_share(command: Command, script: Path, seconds: int = 60) -> float:
    """Of one core, with a quiet room playing into the virtual microphone."""
    shell = f"""
        "$@" & gate=$!
        paplay -d mic --raw --rate=16000 --channels=1 --latency-msec=1000 <&3 & player=$!
        used() {{ cat /proc/$gate/task/*/schedstat | awk '{{ sum += $1 }} END {{ printf "%.0f\\n", sum }}'; }}
        sleep 5; used; sleep {seconds}; used; kill $gate $player; wait"""
    with tempfile.NamedTemporaryFile() as room:
        room.write(np.random.default_rng(0).normal(0, 13, 16000 * (seconds + 10)).astype("<i2").tobytes())
        room.flush()
        held = ["bash", script, "bash", "-c", f"exec 3<{room.name}; {shell}", "-", *map(str, command)]
        before, after = map(int, subprocess.run(held, capture_output=True, check=True).stdout.split())
    return (after - before) / 1e9 / seconds


def alternate(said: Attempts, door: Sequence[str]) -> Attempts:
    """Sixty attempts, by members and strangers in turn."""
    theirs = cycle(each for each in said if each[0] in door)
    others = cycle(each for each in said[::-1] if each[0] not in door)
    return [next(source) for source in islice(cycle([theirs, others]), 60)]


class Figures(NamedTuple):
    """These are one system's results on one hour."""

    cpu: float
    delay: float
    accepted: int
    peak: float

    def against(self, peer: "Figures") -> "Figures":
        """Returns the ratios to the peer's figures. The count of accepts stays a count."""
        return Figures(self.cpu / peer.cpu, self.delay / peer.delay, self.accepted, self.peak / peer.peak)


class Draw:
    """A draw is ten members of a set, and an hour in which they and the set's other speakers come to their door."""

    def __init__(self, root: Path, speakers: Sequence[Speaker], members: Sequence[Speaker], scratch: str) -> None:
        self.members, self.names, self._scratch = members, [each.name for each in members], scratch
        said = [(each.name, read_file(path)) for each in speakers for path in each.tests]
        self.attempts = alternate(said, self.names)
        self.hour = make_hour(root, self.attempts)

    def of_peer(self, network: Path, runs: int) -> Figures:
        sherpa, voiceprints = Sherpa(network), Path(self._scratch, "peer.npz")
        np.savez(voiceprints, **{each.name: sherpa.voiceprint(map(read_file, each.enrol)) for each in self.members})
        cpu, peak, _, output = median_run([*PYTHON, "benchmarks.peer", network, voiceprints], self.hour.pcm, runs)
        accepts = [(name, float(when)) for name, when in re.findall(r"accept (\S+) (\S+)", output)]
        times = delays(accepts, self.hour.onsets)
        return Figures(cpu, np.median(times), len(times), peak)

    def of_gate(self, model: SpeakerModel, prints: Voiceprints, network: Path, runs: int) -> tuple[Figures, Command]:
        command = install(Path(tempfile.mkdtemp(dir=self._scratch)), model, prints, network)
        run_on([*command, "--input", "-"], bytes(3200))  # A box's first start also makes the model's quicker copy.
        cpu, peak, _, _ = median_run([*command, "--input", "-"], self.hour.pcm, runs)
        times = delays(list(accept_times(door_of(model, prints), self.hour.pcm)), self.hour.onsets)
        return Figures(cpu, np.median(times), len(times), peak), command


def first_table(arguments: argparse.Namespace, scratch: str) -> None:
    """Compares both front ends with the peer, at a door of every fourth speaker of `office`."""
    root, network = arguments.speech, arguments.model
    speakers = find_speakers(root / "office")
    draw = Draw(root, speakers, speakers[::4][:MEMBERS], scratch)
    peer = draw.of_peer(network, RUNS)
    cells = f"{peer.cpu:.1f} s", f"{peer.delay:.2f} s", peer.accepted, f"{peer.peak:.0f} MB"
    columns = {"sherpa-onnx": dict(zip(ROWS, cells, strict=True))}
    for title, model in shipped_models(network).items():
        everyone, _ = enrol_speakers(model, speakers, print)
        prints = {name: everyone[name] for name in draw.names}
        ours, command = draw.of_gate(model, prints, network, RUNS)
        # Copies of strangers fill the large roster, and the strangers who try are enrolled nowhere.
        visitors = [("", read_file(path)) for path in sorted(root.glob("strangers/libri*/0.flac"))[:15]]
        fillers = cycle(everyone[name] for name in everyone if name not in prints)
        four = {name: prints[name] for name in draw.names[:4]}
        doors = [door_of(model, each) for each in (four, four | {str(n): next(fillers) for n in range(196)})]
        few, many = cpu_per_attempt(doors, visitors + [each for each in draw.attempts if each[0] in four])
        (per_attempt,) = cpu_per_attempt([door_of(model, prints)], draw.attempts)
        attempt_seconds = np.mean([duration(said) for _, said in draw.attempts])
        growth = run_on([*command, "--input", "-"], draw.hour.pcm, arguments.hours)[2]
        ratio = ours.against(peer)
        cells = (
            f"{ours.cpu:.1f} s ({ratio.cpu:.2f}x)",
            f"{ours.delay:.2f} s ({ratio.delay:.2f}x)",
            ours.accepted,
            f"{ours.peak:.0f} MB ({ratio.peak:.2f}x)",
        )
        columns[title] = dict(zip(ROWS, cells, strict=True)) | {
            "CPU per second of an attempt": f"{per_attempt / attempt_seconds:.4f} s",
            "CPU per attempt, 200 members against 4": f"{many / few:.2f}x",
            "idle, share of a core": f"{idle_share(command, arguments.microphone):.2%}" if arguments.microphone else "",
            f"memory growth over {arguments.hours} hours": f"{growth:.1f} MB",
        }
    table(["", *columns], [[row, *(column.get(row, "") for column in columns.values())] for row in columns["`mfcc`"]])


def table_of_draws(arguments: argparse.Namespace, scratch: str) -> None:
    """Gives, for each set, the median and the worst of `neural`'s figures over seeded draws of its members."""
    root, network, rows = arguments.speech, arguments.model, []
    model = shipped_models(network)["`neural`"]
    for name in (name for name in SETS if (root / name).is_dir()):
        speakers, ratios, peers = find_speakers(root / name), [], []
        for seed in range(arguments.draws):
            order = [speakers[at] for at in np.random.default_rng(seed).permutation(len(speakers))]
            draw = Draw(root, order, order[:MEMBERS], scratch)
            peers.append(peer := draw.of_peer(network, 1))
            ours, _ = draw.of_gate(model, enrol_speakers(model, draw.members, print)[0], network, 1)
            ratios.append(ours.against(peer))
        cpu, delay, accepted, peak = zip(*ratios, strict=True)
        times = [f"{np.median(each):.2f}x; {max(each):.2f}x" for each in (cpu, delay, peak)]
        counts = [f"{np.median(each):.0f}; {min(each)}" for each in (accepted, [each.accepted for each in peers])]
        rows.append([f"`{name}`", *times, *counts])
    table(["median; worst draw", "CPU", "time to accept", "memory", "accepted, of 30", "by sherpa-onnx"], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--microphone", type=Path, help="virtual-mic.sh; without it, idling is not measured")
    options.add_argument("--hours", type=int, default=24, help="of audio, for memory growth")
    options.add_argument("--draws", type=int, default=0, help="of members from each set, for a second table")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as installed, neither side compiles at start-up
        os.environ |= {"PYTHONPYCACHEPREFIX": f"{scratch}/bytecode", "XDG_CACHE_HOME": scratch}
        fast_copy.make(arguments.model)
        first_table(arguments, scratch)
        if arguments.draws:
            table_of_draws(arguments, scratch)


if __name__ == "__main__":
    main()
