"""These tests cover what keeps a box running for years: its backups, `voicegate status`, and a follower on 0.2.0."""

import json
import os
import re
import subprocess
import time

import pytest
from paho.mqtt import publish

from tests.building_parts import start_building
from tests.parts import assert_refused, eventually, need, program
from voicegate.building import links
from voicegate.building.encryption import FollowerKeys
from voicegate.building.messages import Report
from voicegate.system.config_file import load_settings


def status(site):
    done = site.run("status", "--json")
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    failed = {f"{each['title']} {each['text'].partition(':')[0]}" for each in findings if each["mark"] == "FAIL"}
    assert done.returncode == bool(failed), done
    return failed


def test_an_encrypted_backup_opens_only_with_its_key(door, new_site):
    other = new_site()
    other.ok("backup-key", "wrong.key")
    assert "without it" in door.ok("backup-key", "backup.key")
    assert "SECRET" not in door.config.read_text() and (door.folder / "backup.key").stat().st_mode & 0o777 == 0o600
    backup = door.folder / "backup"
    assert "It is encrypted" in door.ok("backup", backup)
    assert b"SQLite" not in backup.read_bytes() and b"voiceprints" not in backup.read_bytes()
    (cut := door.folder / "cut").write_bytes(backup.read_bytes()[:-100])
    key = door.folder / "backup.key"
    assert_refused(other.run("restore", backup), "encrypted", "--key")
    for file, wrong in ((backup, "wrong.key"), (backup, other.config), (backup, backup), (cut, key)):
        assert_refused(other.run("restore", file, "--key", wrong), "does not open")
    assert other.names() == []
    other.ok("restore", backup, "--key", key)
    assert other.names() == ["ada", "ben"]


def test_rotation_keeps_the_newest_and_touches_nothing_else(door, gate):
    assert_refused(door.run("backup"), "[store] backups")
    assert_refused(door.set(store={"backups": "backups"}).run("backup"), "is missing; create it")
    (folder := door.folder / "backups").mkdir()
    kept = ["notes.txt", "voicegate-29990101T000000Z.db"]
    for name in (*kept, "voicegate-20010101T000000Z.db", "voicegate-20020101T000000Z.db.age"):
        (folder / name).write_text("old")
        os.utime(folder / name, (0, 0))
    assert any("backups" in each for each in status(door.set(store={"backups": "backups", "backups_kept": 2})))
    made = re.search(r"voicegate-\w+\.db", door.ok("backup"))[0]
    assert sorted(path.name for path in folder.iterdir()) == sorted([*kept, made])
    assert status(door) == {"gate front"}
    for name in door.names():
        gate.remove(name)
    time.sleep(1)
    door.ok("backup")
    assert len(list(folder.iterdir())) == 4


def test_the_installer_adds_and_removes_the_timer_and_the_reader(site):
    need(os.geteuid() == 0, "root, to own the service's files")
    (root := site.folder / "root").mkdir()
    install = ["service", "install", "--root", root]
    site.ok(*install, "--backups", "/srv/door backups", "--reader", "/dev/input/by-id/usb-reader-event-kbd")
    config, folder = root / "etc/voicegate/config.toml", root / "srv/door backups"
    assert str(load_settings(config).store.backups) == "/srv/door backups"
    assert folder.stat().st_mode & 0o777 == 0o700 and folder.stat().st_uid == (root / "var/lib/voicegate").stat().st_uid
    assert (root / "etc/systemd/system/timers.target.wants/voicegate-backup.timer").is_symlink()
    units = sorted(root.glob("etc/systemd/system/voicegate-*"))
    verified = subprocess.run(
        [program("systemd-analyze"), "verify", "--recursive-errors=no", *units], capture_output=True
    )
    assert (len(units), verified.returncode, verified.stderr) == (3, 0, b"")
    for wrong in ("/etc", "/", "/srv/a\nExecStart=b"):
        assert_refused(site.run(*install, "--backups", wrong), "folder")
    assert_refused(site.run(*install, "--reader", "/etc/passwd"), "no input device")
    config.write_text(re.sub(r"(?m)^(backups|device) = .*", "", config.read_text()))
    site.ok(*install)
    assert not list(root.glob("etc/systemd/**/voicegate-*")) and folder.is_dir()


@pytest.mark.slow
def test_status_fails_for_whichever_part_of_a_building_is_down(door, new_site):
    broker, back = start_building(door, new_site, "back")
    for site in (door, back):
        site.set(lock={"command": ["true"]})
    eventually(lambda: status(door) == {"gate front", "gate back"})
    assert re.search(r"front \(here\) +leads +down", door.ok("building", "status"))
    gates = [site.gate()[0] for site in (door, back)]
    eventually(lambda: status(door) == {"lock front", "lock back"})
    locks = [site.start("lock") for site in (door, back)]
    eventually(lambda: status(door) == status(back) == set())
    locks[1].kill()
    gates[0].kill()
    eventually(lambda: status(door) == {"gate front", "lock back"})
    broker.process.kill()
    eventually(lambda: {"sync front", "sync back"} <= status(door))


def test_a_follower_on_0_2_0_is_named(door, new_site):
    broker, back = start_building(door, new_site, "back")
    eventually(lambda: back.names() == ["ada", "ben"])
    back.sync.kill()
    with back.open() as gate:
        link = links.current(gate.store.database)
    # 0.2.0 seals a report with the same keys, but starts it with a 1 and does not cut it into parts.
    report = b"\x01" + FollowerKeys(link).seal_report(Report(b"nonce"))[1:]

    def is_named():
        publish.single(
            f"{link.invitation.topic}/{link.invitation.id}/up", report, hostname="127.0.0.1", port=broker.port
        )
        return re.search(r"FAIL +sync +back: .* runs voicegate 0\.2\.0", door.run("status").stdout)

    eventually(is_named)
    back.start("building", "sync")
    eventually(lambda: status(door) == {"gate front", "gate back"})
