"""The package as users install it, and the systemd services."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.parts import PROJECT, assert_refused, need, program, voice
from voicegate.config.file import load_settings


@pytest.fixture
def root(site, models):
    program("systemd-analyze")
    (site.folder / "root/usr/local/share").mkdir(parents=True)
    shutil.copytree(models, site.folder / "root/usr/local/share/voicegate")
    return site.folder / "root"


def snapshot(root):
    return {path: path.read_bytes() for path in (root / "etc").rglob("*") if path.is_file()}


def test_install_twice_then_uninstall_keeps_the_voiceprints(site, root):
    need(os.geteuid() == 0, "root, to own the service's files")
    install = ["service", "install", "--root", root, "--relay-pin", 17, "--active-low", "--kiosk", "--mqtt"]
    assert "Would: Write" in site.ok(*install, "--dry-run")
    assert not (root / "etc").exists()
    site.ok(*install)
    config = root / "etc/voicegate/config.toml"
    assert (load_settings(config).gate.mode, load_settings(config).lock.pin) == ("challenge", 17)
    config.write_text(config.read_text() + "# my note\n")
    before = snapshot(root)
    site.ok("service", "install", "--root", root)
    assert snapshot(root) == before
    site.ok("service", "install", "--root", root, "--hands-free")
    assert load_settings(config).gate.mode == "listen"

    units = sorted(root.glob("etc/systemd/system/*.service"))
    assert len(units) == len(list(root.glob("etc/systemd/system/multi-user.target.wants/*"))) == 4
    for unit in units:
        verified = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True)
        assert (verified.returncode, verified.stderr) == (0, b"")
        security = subprocess.check_output(["systemd-analyze", "security", "--offline=true", unit], text=True)
        assert float(re.search(r"exposure level for \S+ ([\d.]+)", security)[1]) <= 2.0
    assert re.search(r"(?m)^ExecStopPost=.* lock --release$", units[1].read_text())

    store = root / "var/lib/voicegate"
    site.set(store={"dir": str(store)}).ok("enroll", "ada", voice("ada-enrol"))
    assert {path.stat().st_uid for path in store.iterdir()} == {store.stat().st_uid} != {0}
    site.ok("service", "uninstall", "--root", root)
    assert not list(root.glob("etc/systemd/**/*.service"))
    assert site.names() == ["ada"]


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    listed = subprocess.check_output([program("systemd-analyze"), "syscall-filter", name], text=True).splitlines()[1:]
    return {call for line in map(str.strip, listed) if line and line[0] != "#" for call in system_calls(line)}


def test_the_unit_allows_every_system_call_that_the_gate_needs(door, microphone):
    needless = {"fchown", "mbind"}  # SQLite makes the one only as root, and OpenBLAS ignores a refusal of the other
    allowed = set()
    unit = (PROJECT / "systemd/voicegate.service").read_text()
    for denied, names in re.findall(r"(?m)^SystemCallFilter=(~?)(.*)", unit):
        calls = {call for name in names.split() for call in system_calls(name)}
        allowed = allowed - calls if denied else allowed | calls
    subscriber = door.subscribe()
    gate = door.spawn(program("strace"), "-fo", door.folder / "trace", *door.command("run")).expect("Ready")
    microphone.say(voice("ada-try"))
    subscriber.next("decision")
    os.kill(int((door.folder / "trace").read_text().split()[0]), signal.SIGTERM)
    assert gate.finished() == 0
    assert set(re.findall(r"(?m)^\d+ +(\w+)\(", (door.folder / "trace").read_text())) - needless <= allowed


def test_a_refused_install_changes_nothing(site):
    program("systemd-analyze")
    (root := site.folder / "root").mkdir()
    assert_refused(site.run("service", "install", "--root", root, "--lock"), "--relay-pin")
    assert_refused(site.run("service", "install", "--root", root), "digit recogniser")
    assert not list(root.iterdir())


def test_a_relay_without_its_polarity_is_refused_everywhere(site):
    program("systemd-analyze")
    assert_refused(site.run("service", "install", "--root", site.folder, "--relay-pin", 17), "--active-low")
    assert_refused(site.set(lock={"pin": 17}).run("lock"), "active_high", "To find out")
    assert re.search(r"FAIL +relay .*active_high", site.run("doctor").stdout)


def test_doctor_names_a_missing_model_and_a_corrupt_store(door):
    done = door.set(gate={"mode": "challenge"}, audio={"device": "no such microphone"}).run("doctor")
    assert done.returncode == 1
    assert re.search(r"FAIL +(microphone|PortAudio) ", done.stdout)
    assert re.search(r"FAIL +recogniser .*voicegate model", done.stdout)
    (door.store / "voicegate.db").write_bytes(b"x" * 5000)
    assert re.search(r"FAIL +store .*restore", door.run("doctor").stdout)
