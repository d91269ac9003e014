"""CPU, memory and delay, beside sherpa-onnx on the same stream:  python -m benchmarks.speed SPEECH_DIR MODEL

The CPU and memory of the hour are those of whole processes, start-up included.
"""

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

os.environ["OPENBLAS_NUM_THREADS"] = "1"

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
from voicegate.recognition.voice.roster import ModelGroup, Roster
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.tools.evaluation.corpus import find_speakers
from voicegate.tools.evaluation.trials import enrol_speakers

MEMBERS = 10
RUNS = 3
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
                time.sleep(0.01)
            resident.append(megabytes(process.pid, "VmRSS"))
        peak = megabytes(process.pid, "VmHWM")
        process.stdin.close()
        usage = os.wait4(process.pid, 0)[2]
        output.seek(0)
        return usage.ru_utime + usage.ru_stime, peak, max(resident) - resident[0], output.read()


def median_run(command: Command, pcm: bytes) -> tuple[float, float, float, str]:
    return sorted(run_on(command, pcm) for _ in range(RUNS))[RUNS // 2]


def install(folder: Path, model: SpeakerModel, prints: Voiceprints, network: Path) -> Command:
    with Database.open(folder / "store", create=True) as database:
        for name, (voiceprint,) in prints.items():
            Members(database).enrol(name, "new", model.id, voiceprint, 0)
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


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--microphone", type=Path, help="virtual-mic.sh; without it, idling is not measured")
    options.add_argument("--hours", type=int, default=24, help="of audio, for memory growth")
    arguments = options.parse_args()
    root, network = arguments.speech, arguments.model
    speakers = find_speakers(root / "office")
    members = speakers[::4][:MEMBERS]
    door = [each.name for each in members]
    attempts = alternate([(each.name, read_file(path)) for each in speakers for path in each.tests], door)
    hour = make_hour(root, attempts)
    attempt_seconds = np.mean([duration(said) for _, said in attempts])

    with tempfile.TemporaryDirectory() as scratch:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as installed, neither side compiles at start-up
        os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        sherpa, voiceprints = Sherpa(network), Path(scratch, "peer.npz")
        np.savez(voiceprints, **{each.name: sherpa.voiceprint(map(read_file, each.enrol)) for each in members})
        peer_cpu, peer_peak, _, output = median_run([*PYTHON, "benchmarks.peer", network, voiceprints], hour.pcm)
        peer_delays = delays(
            [(name, float(when)) for name, when in re.findall(r"accept (\S+) (\S+)", output)], hour.onsets
        )
        peer_delay = np.median(peer_delays)
        columns = {
            "sherpa-onnx": {
                "CPU for the hour": f"{peer_cpu:.1f} s",
                "start of speech to accept, median": f"{peer_delay:.2f} s",
                "members' attempts accepted, of 30": len(peer_delays),
                "peak memory": f"{peer_peak:.0f} MB",
            }
        }
        for title, model in shipped_models(network).items():
            everyone, _ = enrol_speakers(model, speakers, print)
            prints = {name: everyone[name] for name in door}
            command = install(Path(scratch, title.strip("`")), model, prints, network)
            cpu, peak, _, _ = median_run([*command, "--input", "-"], hour.pcm)
            ours = delays(list(accept_times(door_of(model, prints), hour.pcm)), hour.onsets)
            # Copies of strangers fill the large roster, and the strangers who try are enrolled nowhere.
            visitors = [("", read_file(path)) for path in sorted(root.glob("strangers/libri*/0.flac"))[:15]]
            fillers = cycle(everyone[name] for name in everyone if name not in door)
            four = {name: prints[name] for name in door[:4]}
            doors = [door_of(model, each) for each in (four, four | {str(n): next(fillers) for n in range(196)})]
            few, many = cpu_per_attempt(doors, visitors + [each for each in attempts if each[0] in four])
            (per_attempt,) = cpu_per_attempt([door_of(model, prints)], attempts)
            growth = run_on([*command, "--input", "-"], hour.pcm, arguments.hours)[2]
            columns[title] = {
                "CPU for the hour": f"{cpu:.1f} s ({cpu / peer_cpu:.2f}x)",
                "start of speech to accept, median": f"{np.median(ours):.2f} s ({np.median(ours) / peer_delay:.2f}x)",
                "members' attempts accepted, of 30": len(ours),
                "peak memory": f"{peak:.0f} MB ({peak / peer_peak:.2f}x)",
                "CPU per second of an attempt": f"{per_attempt / attempt_seconds:.4f} s",
                "CPU per attempt, 200 members against 4": f"{many / few:.2f}x",
                "idle, share of a core": f"{idle_share(command, arguments.microphone):.2%}"
                if arguments.microphone
                else "",
                f"memory growth over {arguments.hours} hours": f"{growth:.1f} MB",
            }
    table(["", *columns], [[row, *(column.get(row, "") for column in columns.values())] for row in columns["`mfcc`"]])


if __name__ == "__main__":
    main()
