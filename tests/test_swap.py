"""These tests show that audio stays out of swap without the memory controller, and that doctor says if it does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.parts import PROJECT, free_port, need, program, voice
from tests.web.consoles import Visitor, set_quick_password
from voicegate.system.config_file import load_settings
from voicegate.tools.doctor.services import examine_swap

HEADINGS = "Filename Type Size Used Priority\n"
WITH_A_LIMIT = ["setpriv", "--bounding-set=-ipc_lock,-sys_resource", "prlimit", "--memlock=65536"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """This folder stands in for the /proc and /sys of a machine that has swap and no memory controller."""
    need(os.geteuid() == 0, "root, to lock memory")
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/swaps").write_text(HEADINGS + "/var/swap file 524284 0 -2\n")
    monkeypatch.setattr("voicegate.system.memory.ROOT", tmp_path)
    return tmp_path


def start_both(door, machine, wrapper=()):
    """Starts a real gate and console, links their status files into `machine`, and gives both some audio."""
    set_quick_password(door.set(console={"port": (port := free_port())}))
    subscriber = door.subscribe()
    gate = door.spawn(*wrapper, *door.command("run", "--input", "-"))
    console = door.spawn(*wrapper, *door.command("console"))
    for process in (gate.expect("Ready"), console.expect("Ready")):
        (machine / f"proc/{process.pid}").mkdir()
        (machine / f"proc/{process.pid}/status").symlink_to(f"/proc/{process.pid}/status")
        (machine / f"proc/{process.pid}/cgroup").write_text("0::/system.slice/voicegate.service\n")
    subscriber.next("status")
    gate.hear(voice("ada-try"))
    assert subscriber.next("decision")["speaker"] == "ada"
    with Visitor(f"http://127.0.0.1:{port}") as visitor:
        visitor.sign_in()
        memo = {"recording": ("memo.ogg", voice("stranger-try").read_bytes())}
        assert "Too little speech" in visitor.submit("/enrol", memo, name="cy", source="upload", consent="on").text
    return gate, console


def findings(door):
    return [f"{finding.mark} {finding.text}" for finding in examine_swap(load_settings(door.config))]


def test_the_gate_and_console_lock_all_that_they_write_and_load_nothing_ahead(door, machine):
    for process in start_both(door, machine):
        flags = [
            set(line.split()) for line in re.findall("VmFlags:(.*)", Path(f"/proc/{process.pid}/smaps").read_text())
        ]
        writable = [mapping for mapping in flags if "wr" in mapping]
        assert len(writable) > 50
        assert all({"lo", "lf"} <= mapping for mapping in writable)  # These flags mean "locked" and "on first use".
        assert re.search(r"core file size +0 +0", Path(f"/proc/{process.pid}/limits").read_text())
    assert findings(door) == [
        f"ok the {name}'s memory is locked, so its audio stays out of swap" for name in ("gate", "console")
    ]


def test_under_a_low_limit_both_work_and_doctor_says_what_protects_them(door, machine):
    program("setpriv")
    assert findings(door) == ["note This machine swaps, and no running gate was found to check."]
    start_both(door, machine, WITH_A_LIMIT)
    assert [text.partition(",")[0] for text in findings(door)] == [
        f"note The {name}'s audio can reach swap" for name in ("gate", "console")
    ]
    (group := machine / "sys/fs/cgroup/system.slice/voicegate.service").mkdir(parents=True)
    for limit, mark in [("max", "note"), ("0", "ok")]:
        (group / "memory.swap.max").write_text(f"{limit}\n")
        assert [text.split()[0] for text in findings(door)] == [mark, mark]
    (machine / "proc/swaps").write_text(HEADINGS)
    assert findings(door) == ["ok this machine has none, so no audio can reach it"]


def test_a_limit_that_would_be_reached_later_is_not_used():
    """Under a high but finite limit, the kernel would grant the lock and fail a later allocation.

    A test may not be allowed to raise its limit, so a function that grants any limit but zero stands in for the kernel.
    """
    need(os.geteuid() == 0, "root, to drop a capability")
    script = """
import resource
from voicegate.system import memory
memory._lock_all = lambda: resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] > 0
print(memory.keep_memory_off_disk(), resource.getrlimit(resource.RLIMIT_MEMLOCK))
"""
    shown = subprocess.check_output([*WITH_A_LIMIT, sys.executable, "-c", script], cwd=PROJECT, text=True)
    assert shown == "False (65536, 65536)\n"


def system_calls(name):
    """Returns the system calls that a name in SystemCallFilter stands for. A name with @ is a group of them."""
    if not name.startswith("@"):
        return {name}
    listed = subprocess.check_output([program("systemd-analyze"), "syscall-filter", name], text=True).splitlines()[1:]
    return {call for line in map(str.strip, listed) if line and line[0] != "#" for call in system_calls(line)}


@pytest.mark.parametrize(
    ("unit", "setting", "calls"),
    [
        ("voicegate", "LimitMEMLOCK=infinity", {"mlockall", "prlimit64"}),
        ("voicegate-console", "LimitMEMLOCK=infinity", {"mlockall", "prlimit64"}),
        ("voicegate-lock", "KillMode=mixed", {"clone", "pipe2", "setpgid", "poll", "ppoll", "kill", "wait4"}),
    ],
)
def test_the_sandbox_allows_the_memory_lock_and_the_relays_guard(unit, setting, calls):
    lines, allowed = (PROJECT / f"systemd/{unit}.service").read_text().splitlines(), set()
    for names in (line.partition("=")[2] for line in lines if line.startswith("SystemCallFilter=")):
        named = {call for name in names.lstrip("~").split() for call in system_calls(name)}
        allowed = allowed - named if names.startswith("~") else allowed | named
    assert (setting in lines, calls - allowed, "swapon" in allowed) == (True, set(), False)
