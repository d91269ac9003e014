"""These tests cover the installer and the systemd units. scripts/try_install runs them under a real systemd."""

import os
import pty
import re
import subprocess

import pytest

from tests.parts import assert_refused, need, program, voice
from voicegate.system.config_file import load_settings
from voicegate.system.settings import LockSettings
from voicegate.tools.doctor.lock import examine_lock


@pytest.fixture
def root(site):
    """This is an empty folder to install into with `--root`."""
    program("systemd-analyze")
    (site.folder / "root").mkdir()
    return site.folder / "root"


def snapshot(root):
    return {path: path.read_bytes() for path in (root / "etc").rglob("*") if path.is_file()}


def test_install_twice_then_uninstall_keeps_the_voiceprints(site, root):
    need(os.geteuid() == 0, "root, to own the service's files")
    install = ["service", "install", "--root", root, "--relay-pin", 22, "--active-low", "--kiosk", "--mqtt"]
    install += ["--console", "--building"]
    assert "Would: Write" in site.ok(*install, "--dry-run")
    assert not (root / "etc").exists()
    assert "fit 4.7 kΩ between its IN and 3.3 V" in site.ok(*install)
    config = root / "etc/voicegate/config.toml"
    assert (load_settings(config).gate.mode, load_settings(config).lock.pin) == ("challenge", 22)
    config.write_text(config.read_text() + "# my note\n")
    before = snapshot(root)
    site.ok("service", "install", "--root", root)
    assert snapshot(root) == before
    site.ok("service", "install", "--root", root, "--hands-free")
    assert load_settings(config).gate.mode == "listen"

    units = sorted(root.glob("etc/systemd/system/*.service"))
    assert len(units) == len(list(root.glob("etc/systemd/system/multi-user.target.wants/*"))) == 6
    verified = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], capture_output=True)
    assert (verified.returncode, verified.stderr) == (0, b"")
    for unit in units:
        security = subprocess.check_output(["systemd-analyze", "security", "--offline=true", unit], text=True)
        assert float(re.search(r"exposure level for \S+ ([\d.]+)", security)[1]) <= 2.0
    assert re.search(r"(?m)^ExecStopPost=.* lock --release$", units[2].read_text())
    assert 'GROUP="gpio"' in (root / "etc/udev/rules.d/60-voicegate.rules").read_text()

    store = root / "var/lib/voicegate"
    site.set(store={"dir": str(store)}).ok("enroll", "ada", voice("ada-enrol"))
    assert {path.stat().st_uid for path in store.iterdir()} == {store.stat().st_uid} != {0}
    site.ok("service", "uninstall", "--root", root)
    assert not list(root.glob("etc/systemd/**/*.service"))
    assert site.names() == ["ada"]


def test_a_refused_install_changes_nothing(site, root):
    assert_refused(site.run("service", "install", "--root", root, "--lock"), "--relay-pin")
    assert not list(root.iterdir())
    (root / "etc/voicegate").mkdir(parents=True)
    (root / "etc/voicegate/config.toml").write_text('[voice]\nfrontend = "neural"\n')
    before = snapshot(root)
    assert_refused(site.run("service", "install", "--root", root), "speaker model")
    assert snapshot(root) == before


def test_a_relay_without_its_polarity_is_refused_everywhere(site):
    program("systemd-analyze")
    assert_refused(site.run("service", "install", "--root", site.folder, "--relay-pin", 22), "--active-low")
    for release in ([], ["--release"]):
        assert_refused(site.set(lock={"pin": 22}).run("lock", *release), "active_high", "To find out")
    (finding,) = examine_lock(LockSettings(pin=22), pulse=True)
    assert (finding.mark, "active_high" in finding.text) == ("FAIL", True)


@pytest.fixture
def pi(site):
    """This is the root of a Raspberry Pi in listen mode, whose config from 0.1.0 names a pin but no polarity."""
    program("systemd-analyze")
    for name, text in {
        "boot/firmware/config.txt": "[pi4]\narm_boost=1",
        "boot/config.txt": "The file has moved.",
        "etc/voicegate/config.toml": '[gate]\nmode = "listen"\n[voice]\nfrontend = "mfcc"\n[lock]\npin = 22\n',
    }.items():
        (site.folder / "pi" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / "pi" / name).write_text(text)
    return site.folder / "pi"


def test_an_upgrade_asks_for_the_polarity_and_a_new_pin_needs_it_again(site, pi):
    install, boot = ["service", "install", "--root", pi], pi / "boot/firmware/config.txt"
    assert_refused(site.run(*install), "--active-low")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\nyes\nLow\n")
    asked = subprocess.run(site.command(*install), env=site.env, stdin=terminal, capture_output=True, timeout=60)
    for end in (keyboard, terminal):
        os.close(end)
    assert (asked.returncode, b"Which level closes the relay on pin 22" in asked.stdout) == (0, True)
    assert load_settings(pi / "etc/voicegate/config.toml").lock.active_high is False
    assert re.fullmatch(r"\[pi4]\narm_boost=1\n#.*\n\[all]\ngpio=22=op,dh,pu\n#.*\n", boot.read_text())

    site.ok(*install, "--relay-pin", 22)
    for other in (["--relay-pin", 27], ["--relay-chip", "expander"]):
        assert_refused(site.run(*install, *other), "--active-low")
    site.ok(*install, "--relay-pin", 27, "--active-high")
    site.ok("service", "uninstall", "--root", pi)
    assert re.findall("gpio=.*", boot.read_text()) == ["gpio=22=ip,pu", "gpio=27=op,dl,pd"]
    assert (pi / "boot/config.txt").read_text() == "The file has moved."


def test_the_brokers_password_is_kept_from_everyone_but_the_bridge_and_the_sync(site, pi):
    need(os.geteuid() == 0, "root, to own the service's files")
    config, password = pi / "etc/voicegate/config.toml", pi / "etc/voicegate/password"
    config.write_text(config.read_text() + 'active_high = true\n[mqtt]\nusername = "a"\npassword_file = "password"\n')
    password.write_text("secret")
    site.ok("service", "install", "--root", pi, "--building")
    assert password.stat().st_mode & 0o777 == 0o640
    assert f"voicegate-mqtt:x:{password.stat().st_gid}:" in (pi / "etc/group").read_text()
    assert "SupplementaryGroups=voicegate-mqtt" in (pi / "etc/systemd/system/voicegate-sync.service").read_text()


@pytest.mark.parametrize(
    ("pin", "words"), [(37, "header pin 37 is GPIO 26"), (0, "HAT"), (2, "pull-up"), (10, "`dtparam=spi=on`")]
)
def test_an_unsafe_pin_is_refused_as_an_option_and_in_the_config(site, pi, pin, words):
    install, boot = ["service", "install", "--root", pi], pi / "boot/firmware/config.txt"
    boot.write_text("dtparam=spi=on\n")
    before = snapshot(pi)
    assert_refused(site.run(*install, "--relay-pin", pin, "--active-high"), words)
    assert snapshot(pi) == before
    (pi / "etc/voicegate/config.toml").write_text(f"[lock]\npin = {pin}\nactive_high = true\n")
    assert_refused(site.run(*install), words)
    assert boot.read_text() == "dtparam=spi=on\n"
    if pin != 10:  # The lock reads this machine's config.txt, so it cannot see that SPI is on under the other root.
        assert_refused(site.set(lock={"pin": pin, "active_high": True}).run("lock"), words)


def test_an_earlier_install_keeps_its_safe_pin_and_doctors_remedy_reverses_it(site, pi):
    install, boot = ["service", "install", "--root", pi], pi / "boot/firmware/config.txt"
    config = pi / "etc/voicegate/config.toml"
    config.write_text(config.read_text().replace("22", "17") + "active_high = false\n")
    block = "# voicegate: keeps the relay open during boot\n[all]\ngpio=37=ip,pu\ngpio=17=op,dh,pu\n# voicegate: end\n"
    boot.write_text(block)
    assert "closes when the Pi's 3.3 V goes off" in site.ok(*install, "--lock")
    assert boot.read_text() == block.replace("gpio=37=ip,pu\n", "")
    assert "3.3 V" not in site.ok(*install, "--active-high")
    assert (load_settings(config).lock.active_high, re.findall("gpio=.*", boot.read_text())) == (
        True,
        ["gpio=17=op,dl,pd"],
    )
    assert "GPIO 22, which is pin 15 of the header" in site.ok(*install, "--relay-pin", 22, "--active-high")


def test_the_gate_gets_the_network_only_for_a_doorbell_and_each_further_one_gets_its_services(site, root):
    need(os.geteuid() == 0, "root, to own the service's files")
    site.ok("service", "install", "--root", root, "--mqtt")
    units, config = root / "etc/systemd/system", root / "etc/voicegate/config.toml"
    closed = "\nRestrictAddressFamilies=AF_UNIX AF_NETLINK\n"
    assert closed in (units / "voicegate.service").read_text()
    (password := config.with_name("password")).write_text("secret")
    plain = config.read_text()
    config.write_text(f'{plain}[gates.back-door]\nsource = "rtsp://me@cam/a"\npassword_file = "password"\n')
    site.ok("service", "install", "--root", root)
    assert (
        closed in (units / "voicegate.service").read_text(),
        closed in (units / "voicegate@.service").read_text(),
    ) == (True, False)
    assert f"voicegate:x:{password.stat().st_uid}:" in (root / "etc/passwd").read_text()
    assert password.stat().st_mode & 0o777 == 0o400
    enabled = sorted(link.name for link in units.glob("*.wants/*@*"))
    assert enabled == [rf"voicegate{kind}@back\x2ddoor.service" for kind in ("-mqtt", "")]
    verified = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", *units.glob("*@.service")], capture_output=True
    )
    assert (verified.returncode, verified.stderr) == (0, b"")
    config.write_text(plain.replace("[audio]\n", '[audio]\nsource = "rtsp://cam/a"\n'))
    site.ok("service", "install", "--root", root)
    assert (closed in (units / "voicegate.service").read_text(), list(units.glob("*.wants/*@*"))) == (False, [])
