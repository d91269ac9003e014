"""Times all that people call, at a small door and at the largest:  python -m benchmarks.calls SPEECH_DIR MODEL

The small door has 4 members and 50,000 entries in its log, and the large one 500 and 500,000. Its further members are
copies of other speakers' voiceprints, each with its own noise.
"""

import contextlib
import itertools
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import httpx
import numpy as np

from benchmarks.answers import Said, Stage
from benchmarks.challenge import attempt
from benchmarks.common import parser
from benchmarks.own_digits import PLAINLY, People
from fitting.output import table
from fitting.own_digits import digit_speakers
from voicegate import Gate
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples, duration
from voicegate.store import audit
from voicegate.system.settings import Settings, VoiceSettings
from voicegate.tools.evaluation.corpus import Speaker, find_speakers
from voicegate.web.console.app import serve_console
from voicegate.web.console.password import set_password
from voicegate.web.console.state import Console

SIZES = {"4 members, 50,000 entries": (4, 50_000), "500 members, 500,000 entries": (500, 500_000)}
PASSED = ("match", "second_code")
PASSWORD = "only for this benchmark"
# A child's peak memory counts that of the process which starts it, so a small process does that.
LAUNCHER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
Rows = Iterator[tuple[str, str]]


def run(arguments: Sequence[object], folder: Path, repeats: int = 1, code: int | None = 0) -> tuple[float, float]:
    """Returns the least CPU time of a Python process, and its peak memory in MB."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    results = [tuple(map(float, subprocess.check_output(command, cwd=folder).split())) for _ in range(repeats)]
    assert all(code in (None, result[0]) for result in results), (arguments, results)
    return min(result[1:] for result in results)


def cpu_of(call: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return min(times)


def make_door(folder: Path, network: Path, people: People, names: Sequence[str], members: int, entries: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "config.toml").write_text(
        f'[store]\ndir = "store"\nlog_entries = {entries}\n[voice]\nmodel = "{network.absolute()}"\n'
        f'[gate]\nmode = "challenge"\n[publish]\nendpoint = "ipc://run/events"\n[console]\nport = {port}\n'
    )
    everyone, noise = people.door(list(people.speakers)), np.random.default_rng(0)
    model, others = everyone.door.roster().groups[0].model.id, [name for name in people.speakers if name not in names]
    with Gate.open(folder / "config.toml") as gate, (store := gate.door.members(create=True)).database.transaction():
        for number, like in enumerate(itertools.islice(itertools.chain(names, itertools.cycle(others)), members)):
            real, spread = everyone.store.voiceprints(like)[0], 0.01 * (like not in names)
            copy = {key: (each * noise.normal(1, spread, each.shape)).astype(each.dtype) for key, each in real.items()}
            store.enrol(like if like in names else f"member {number}", "new", model, copy, 20)
        visitors, began = itertools.cycle(member.name for member in gate.members()), time.time() - 60 * entries
        accepts = (audit.Entry(began + 60 * at, "accept", next(visitors), "match", 6.2, True) for at in range(entries))
        audit.extend(store.database, accepts)
        set_password(gate, PASSWORD)


def make_oversized_export(folder: Path) -> None:
    """Copies the members of an export until it has 5,000, which no gate would write."""
    shutil.copy(folder / "export", folder / "oversized")
    with contextlib.closing(sqlite3.connect(folder / "oversized")) as file, file:
        while (count := file.execute("SELECT count(*) FROM members").fetchone()[0]) < 5000:
            columns = "digest, model, speech_seconds, arrays"
            file.execute(f"INSERT INTO members SELECT uid || {count}, key || ' {count}', name, record FROM members")
            file.execute(
                f"INSERT INTO voiceprints (member, {columns}) SELECT member || {count}, {columns} FROM voiceprints"
            )


def commands(folder: Path, name: str, speaker: Speaker) -> Rows:
    start = ["-m", "voicegate", "--config", "config.toml"]
    for first in (
        "list",
        "log",
        "request",
        "run",
        "enroll",
        "status",
        "restore",
    ):  # These runs compile what the later ones import.
        run([*start, first, "--help"], folder)
    unit, _ = run(["-c", "import numpy"], folder, 5)
    yield "`import numpy`", f"{unit:.2f} s"

    def timed(*arguments: object, title: str = "", repeats: int = 1, code: int | None = 0) -> tuple[str, str]:
        seconds, peak = run([*start, *arguments], folder, repeats, code)
        return title or f"`{arguments[0]}`", f"{seconds:.2f} s ({seconds / unit:.1f}x), {peak:.0f} MB"

    yield timed("--help", repeats=5)
    yield timed("list", repeats=5)
    yield timed("log", "--since", "1d", title="`log --since 1d`", repeats=5)
    gate = subprocess.Popen(
        [sys.executable, *start, "run", "--input", "-"],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    with gate:
        gate.stderr.readline()
        yield timed("status")
        yield timed("request", repeats=3)
    yield timed("log", "--name", name, title="`log --name`")
    yield timed("log", "--csv", title="`log --csv`")
    yield timed("allow", name, "--until", "2999-01-01")
    yield timed("disable", name)
    yield timed("enable", name)
    yield timed("rename", name, "someone")
    (folder / "sheet.csv").write_bytes(
        subprocess.check_output([sys.executable, *start, "list", "--csv"], cwd=folder).replace(
            b",,,,,", b",,2998-01-01,,,"
        )
    )
    yield timed("allow", "--csv", "sheet.csv", title="`allow --csv`")
    yield timed("data", "someone")
    yield timed("enroll", "someone", *speaker.enrol, "--replace")
    yield timed("verify", speaker.tests[0], code=None)
    yield timed("evaluate", speaker.tests[0].parents[3] / "chapters", title="`evaluate` of `chapters`")
    yield timed("backup", "backup")
    yield timed("restore", "backup", "--replace")
    yield timed("export", "export")
    yield timed("import", "export", "--replace")
    make_oversized_export(folder)
    yield timed("import", "oversized", title="`import` of 5,000 members, which is refused", code=2)
    yield timed("erase", "someone", "--yes")


def library(folder: Path, speaker: Speaker) -> Rows:
    config, tests = folder / "config.toml", speaker.tests
    yield "`Gate.open`", f"{1000 * cpu_of(lambda: Gate.open(config).close()):.0f} ms"
    with Gate.open(config) as gate:
        yield "the first `verify`", f"{1000 * cpu_of(lambda: gate.verify(tests[0]), 1):.0f} ms"
        yield "a later `verify`", f"{1000 * cpu_of(lambda: gate.verify(tests[0])):.0f} ms"
        files, name = speaker.enrol, gate.members()[-1].name
        yield "`Gate.enroll`", f"{1000 * cpu_of(lambda: gate.enroll(name, files, replace=True), 1):.0f} ms"
    with Gate.open(
        settings={"store": {"dir": folder / "store"}, "voice": {"model": gate.settings.voice.model}}
    ) as gate:
        minute = np.random.default_rng(0).normal(0, 4e-4, 60 * SAMPLE_RATE).astype(np.float32)
        for second, path in zip((5, 25, 45), tests, strict=False):
            said = read_file(path)
            minute[second * SAMPLE_RATE :][: len(said)] += said
        for title, size in {"10 ms": 160, "100 ms": 1600, "1 s": SAMPLE_RATE, "a minute": len(minute)}.items():
            session, chunks = gate.session(), minute.reshape(-1, size)
            seconds = cpu_of(lambda session=session, chunks=chunks: list(map(session.feed, chunks)))
            yield f"`feed` of a minute with three attempts, in chunks of {title}", f"{1000 * seconds:.0f} ms"


def pages(folder: Path) -> Rows:
    with Gate.open(folder / "config.toml") as gate:
        console, uid = Console(gate.settings), gate.members()[0].uid
        with (
            serve_console(console) as url,
            httpx.Client(base_url=url, headers={"Origin": url[:-1]}, timeout=120) as owner,
        ):
            (follower := threading.Thread(target=console.monitor.follow, args=[gate, console.streams])).start()
            owner.post("/sign-in", data={"password": PASSWORD})
            for path in (
                "/",
                "/members",
                "/member?id=",
                "/data?id=",
                "/enrol",
                "/sheet",
                "/log",
                "/log?name=1",
                "/log.csv",
            ):
                seconds = cpu_of(lambda path=path: owner.get(path + uid * path.endswith("=")).raise_for_status(), 2)
                yield f"the console's `{path.removesuffix('?id=')}`", f"{1000 * seconds:.0f} ms"
        follower.join()


def challenge(folder: Path, answers: Sequence[tuple[Said, Samples]]) -> Rows:
    """Members with digit codebooks answer a code each."""
    with Gate.open(folder / "config.toml") as gate:
        _, *results = (attempt(gate, [(said.code, sound.copy)])[0] for said, sound in [answers[0], *answers])
    pairs = [(said, result) for (said, _), result in zip(answers, results, strict=True)]
    delays = [
        each.seconds + each.cpu[-1] - Stage.LEAD - duration(said.samples)
        for said, each in pairs
        if each.reason in PASSED
    ]
    cpu = sum(sum(each.cpu) for each in results) / sum(each.seconds for each in results)
    yield "own digits: CPU for each second of an answer", f"{1000 * cpu:.0f} ms"
    yield "own digits: from the last digit to the decision, median", f"{np.median(delays):.2f} s"
    yield (
        "own digits: in on the first code",
        f"{sum(each.speaker == said.speaker for said, each in pairs)}/{len(pairs)}",
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", default=["challenge", "pages", "library", "commands"])
    arguments = options.parse_args()
    root, network = arguments.speech, arguments.model
    people = People(
        Settings(voice=VoiceSettings("neural", network)),
        [*digit_speakers(root, "arabic"), *digit_speakers(root, "english")],
    )
    names, stage = list(people.speakers)[:4], Stage(root)
    answers = [(said, stage.manners()[PLAINLY](said)) for said in people.answers(names, 6, stage.rng)]
    speaker, columns = find_speakers(root / "learners")[0], []
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as installed, no command compiles at its start
    for members, entries in SIZES.values():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
            make_door(folder := Path(scratch), network, people, names, members, entries)
            parts = {
                "challenge": challenge(folder, answers),
                "pages": pages(folder),
                "library": library(folder, speaker),
                "commands": commands(folder, names[0], speaker),
            }
            columns.append({title: value for part in arguments.only for title, value in parts[part]})
    table(["CPU time", *SIZES], [[row, *(column[row] for column in columns)] for row in columns[0]])


if __name__ == "__main__":
    main()
