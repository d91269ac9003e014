"""These are the steps of the trial. They run in the guest as root, over two boots, and are named for what they show."""

import http.client
import os
import re
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import evdev
from guest import (
    CONFIG,
    FILES,
    Events,
    closings,
    converse,
    documented,
    eventually,
    journal,
    pin_history,
    say,
    sh,
    start_room_noise,
    unit_property,
)

UNITS = ["voicegate", *(f"voicegate-{name}" for name in ("lock", "kiosk", "mqtt", "console", "sync", "reader"))]
LOCK = "voicegate-lock"
BOOT_FILE = Path("/boot/firmware/config.txt")
READER = Path("/dev/input/by-id/usb-Reader-event-kbd")
reader: evdev.UInput
"""The reader stays plugged in for as long as this holds it."""
ROWS = ("4072938165", "9528061374", "1850476392")
"""An enrolment asks for these. The steps cannot import them, since they start before the package is installed."""
PASSWORD = "correct-horse-battery"
# The trial uses mfcc, because the neural model is too slow under emulation. The card is really number 0: the wrong
# number in its name shows that a card is still found after it has been renumbered.
SETTINGS = '[voice]\nfrontend = "mfcc"\n\n[audio]\ndevice = "Loopback: PCM (hw:3,1)"\nchannel = 1\n'
HEADSET = """
pcm.headset { type asym
    capture.pcm { type dsnoop ipc_key 2 slave { pcm "hw:Loopback,1,2" rate 16000 channels 1 } }
    playback.pcm { type dmix ipc_key 3 slave { pcm "hw:Loopback,0,3" rate 48000 channels 2 } } }
"""


def install_the_package() -> None:
    sh(f"cp -a {FILES}/package/opt/voicegate /opt/")
    sh(documented("sudo ln -s /opt/voicegate/bin/voicegate /usr/local/bin/"))
    for path, text in {CONFIG: SETTINGS, BOOT_FILE: "[pi5]\narm_boost=1\n"}.items():
        path.parent.mkdir()
        path.write_text(text)


def each_direction_finds_its_rate() -> None:
    (own := Path("/root/.asoundrc")).write_text(HEADSET)
    rates = "[working_rate(find_device('headset', way), way, 1) for way in ('input', 'output')]"
    shown = sh(f'HOME=/root {sys.executable} -c "from voicegate.daemon.devices import *; print({rates})"')
    own.unlink()
    assert "[16000, 48000]" in shown


def the_installer_starts_the_gate_and_lock() -> None:
    install = documented("sudo voicegate service install --relay-pin 22")
    assert "--active-low" in sh(install, 2)
    assert "header pin 37 is GPIO 26" in sh("sudo voicegate service install --relay-pin 37 --active-low", 2)
    assert pin_history() == []
    sh(f"{install} --active-low")  # Active low is the harder case, because the pin starts out pulled down.
    assert "[all]\ngpio=22=op,dh,pu\n" in BOOT_FILE.read_text()
    Events().next("status", state="listening", mode="challenge", fault=None, loudspeaker="present")
    eventually(lambda: pin_history()[-1:] == ["driven high"])
    assert closings() == 0


def enrolment_at_the_running_gate() -> None:
    rows = {f"Step {number} of": list(row) for number, row in enumerate((*ROWS, ROWS[0] + ROWS[1]), 1)}
    cues = rows | {"Now a test": list("31415926")}
    assert "Test passed" in converse(documented("sudo voicegate enroll ada"), cues)


def doctor_hears_its_tone_and_pulses_the_relay() -> None:
    shown = converse(documented("sudo voicegate doctor --tone --pulse"), {"Say a few words": ["3", "7"]})
    for finding in ("channels .*listening to 1", "loudspeaker .*hears it", "relay .*held by the lock", "socket"):
        assert re.search(f"(?m)^ok +{finding}", shown), finding
    assert (closings(), pin_history()[-1]) == (1, "driven high")


def answer_a_code(events: Events, wrongly: bool = False) -> dict[str, object]:
    """Asks for a code, says it back either rightly or with every digit wrong, and returns the decision."""
    time.sleep(4)  # The gate may still be saying why it rejected the last answer.
    events.next("status")
    sh("sudo voicegate request")
    challenge = events.next("challenge")
    time.sleep(max(challenge["time"] + challenge["prompt_seconds"] - time.time(), 0) + 0.5)
    say(*(str((int(digit) + wrongly) % 10) for digit in challenge["code"]))
    print(decision := events.next("decision"))
    return decision


def the_right_code_opens_the_lock_and_a_wrong_one_does_not() -> None:
    events, before = Events(), closings()
    assert answer_a_code(events, wrongly=True)["reason"] == "wrong_code"
    assert closings() == before
    assert any(answer_a_code(events)["speaker"] == "ada" for _ in range(2))  # Spliced digits may be misread once.
    eventually(lambda: "Unlocked for a member" in journal(LOCK))
    assert (closings(), pin_history()[-1]) == (before + 1, "driven high")


def a_kill_in_mid_pulse_opens_the_relay_even_with_a_broken_config() -> None:
    before, process, config = closings(), int(unit_property(LOCK, "MainPID")), CONFIG.read_text()
    os.kill(process, signal.SIGUSR1)
    eventually(lambda: pin_history()[-1] == "driven low")
    CONFIG.write_text("[")
    try:
        seen = len(pin_history())
        os.kill(process, signal.SIGKILL)
        eventually(lambda: "driven high" in pin_history()[seen:])
    finally:
        CONFIG.write_text(config)
    eventually(lambda: unit_property(LOCK, "ActiveState") == "active")
    assert closings() == before + 1


def a_lock_that_is_stopped_in_mid_pulse_does_not_hold_the_relay() -> None:
    process = int(unit_property(LOCK, "MainPID"))
    os.kill(process, signal.SIGUSR1)
    eventually(lambda: pin_history()[-1] == "driven low")
    os.kill(process, signal.SIGSTOP)
    try:
        eventually(lambda: pin_history()[-1] == "driven high", 10)  # This is too soon for the watchdog to help.
    finally:
        os.kill(process, signal.SIGCONT)


def the_watchdog_restarts_a_frozen_gate_and_reload_keeps_it() -> None:
    events, frozen = Events(), int(unit_property("voicegate", "MainPID"))
    boot = events.next("status")["boot"]
    sh("sudo systemctl reload voicegate")
    assert [events.next("status")["boot"] for _ in range(3)] == [boot] * 3
    os.kill(frozen, signal.SIGSTOP)
    eventually(lambda: events.next("status")["boot"] != boot)
    assert "watchdog" in journal("voicegate").lower()


def plug_in_a_reader() -> evdev.UInput:
    """Makes a keyboard with the kernel's uinput, and links it where udev would link a USB one."""
    sh("modprobe uinput")
    reader = evdev.UInput(name="reader")
    READER.parent.mkdir(exist_ok=True)
    READER.unlink(missing_ok=True)
    READER.symlink_to(reader.device.path)
    return reader


def show_badge(reader: evdev.UInput, number: str) -> None:
    for key in (*number, "ENTER"):
        for is_down in (1, 0):
            reader.write(evdev.ecodes.EV_KEY, evdev.ecodes.ecodes[f"KEY_{key}"], is_down)
            reader.syn()


def a_badge_asks_for_a_code_and_its_keys_reach_nobody_else() -> None:
    global reader
    reader, events = plug_in_a_reader(), Events()
    sh("sudo voicegate allow ada --badge 0004211337")
    assert str(READER) in sh(documented("voicegate reader --list"))
    sh(f"sudo voicegate service install --reader {READER}")
    events.next("status", reader="present")
    show_badge(reader, "999")
    events.next("decision", reason="unknown_badge")
    assert reader.device.read_one() is None
    reader.close()
    events.next("status", reader="absent")
    reader = plug_in_a_reader()
    events.next("status", reader="present")
    show_badge(reader, "0004211337")
    events.next("challenge", claim="ada")
    assert not any(word in journal("voicegate*") for word in ("4211337", " ada"))


def the_timer_makes_an_encrypted_backup_that_restores() -> None:
    sh(documented("sudo voicegate backup-key backup.key"))
    sh(documented("sudo voicegate service install --backups /var/backups/voicegate"))
    assert "voicegate-backup.timer" in sh("systemctl list-timers")
    sh("systemctl start voicegate-backup")
    (backup,) = Path("/var/backups/voicegate").glob("*.db.age")
    sh(f"sudo voicegate restore {backup} --replace --key backup.key")
    Events().next("status", lock="present", reader="present")
    sh(documented("sudo voicegate status"))


def a_further_gate_runs_from_the_template() -> None:
    config = CONFIG.read_text()
    CONFIG.write_text(f'{config}\n[gates.back]\nsource = "rtsp://127.0.0.1:1/none"\n')
    try:
        sh("sudo voicegate service install")
        eventually(lambda: "stream_lost" in journal("voicegate@back"), 180)
        assert re.search(r"FAIL +gate +back: stream_lost", sh("sudo voicegate status", 1))
    finally:
        CONFIG.write_text(config)
    sh("sudo voicegate service install")
    assert unit_property("voicegate@back", "ActiveState") == "inactive"


def fetch(port: int, path: str, form: str | None = None, cookie: str = "") -> http.client.HTTPResponse | None:
    """Gets a page or posts a form on loopback. Returns None if nothing listens there yet."""
    headers = {"Origin": f"http://127.0.0.1:{port}", "Content-Type": "application/x-www-form-urlencoded"}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST" if form else "GET", path, form, headers | {"Cookie": cookie})
        return connection.getresponse()
    except ConnectionError:
        return None


def the_other_services_install() -> None:
    before = closings()
    sh(documented("sudo voicegate console password"), typed=PASSWORD + "\n")
    sh(documented("sudo voicegate service install --console --kiosk --mqtt --building"))
    the_services_answer()
    assert closings() == before


def is_locked(process: int) -> bool:
    """Whether a process has locked its memory against swap."""
    sizes = dict(re.findall(r"(Vm\w+):\s+(\d+)", Path(f"/proc/{process}/status").read_text()))
    return int(sizes["VmLck"]) >= int(sizes["VmData"])


def the_services_answer() -> None:
    signed_in = eventually(lambda: fetch(8471, "/sign-in", f"password={PASSWORD}"), 120)
    assert signed_in and signed_in.status == 303
    members = fetch(8471, "/members", cookie=signed_in.headers["Set-Cookie"].partition(";")[0])
    assert members and b"ada" in members.read()
    kiosk = eventually(lambda: fetch(8470, "/"))
    assert kiosk and kiosk.status == 200
    Events().next("status", state="listening", members=1, fault=None)
    eventually(lambda: "online" in sh("mosquitto_sub -t voicegate/front/availability -C 1 -W 60"))
    time.sleep(5)
    assert [unit_property(name, "SubState") for name in UNITS] == ["running"] * len(UNITS)
    for name in ("voicegate", "voicegate-console"):
        assert is_locked(int(unit_property(name, "MainPID"))), f"{name} has not locked its memory"
    assert not any("Traceback" in journal(name) for name in UNITS)


def everything_comes_back_after_a_reboot() -> None:
    global reader
    reader = plug_in_a_reader()
    Events().next("status", reader="present")
    the_services_answer()
    assert (closings(), pin_history()[-1]) == (0, "driven high")


def uninstalling_keeps_the_members_and_the_relay_open() -> None:
    sh(documented("sudo voicegate service uninstall"))
    assert {unit_property(name, "ActiveState") for name in UNITS} <= {"inactive", "failed"}
    assert "ada" in sh("sudo voicegate list")
    assert (closings(), pin_history()[-1]) == (0, "pulled high")


def run_steps(steps: list[Callable[[], None]]) -> bool:
    """Runs the steps and returns whether all passed. It goes on after a failure, because a new run takes minutes."""
    failed = False
    for step in steps:
        try:
            step()
            mark = "ok"
        except Exception:
            traceback.print_exc(file=sys.stdout)
            sh("journalctl -b --no-pager -o short-monotonic -n 40 -u 'voicegate*' || true")
            mark, failed = "FAILED", True
        print(f"=== {mark}: {step.__name__.replace('_', ' ')} ({time.monotonic():.0f} s)")
    return not failed


def main() -> None:
    """Runs this boot's steps. The guest's trial.service reboots if this exits with 0, and powers off otherwise."""
    first_boot = Path("/root/first-boot")
    if not first_boot.exists():
        start_room_noise()
        steps = [
            install_the_package,
            each_direction_finds_its_rate,
            the_installer_starts_the_gate_and_lock,
            enrolment_at_the_running_gate,
            doctor_hears_its_tone_and_pulses_the_relay,
            the_right_code_opens_the_lock_and_a_wrong_one_does_not,
            a_lock_that_is_stopped_in_mid_pulse_does_not_hold_the_relay,
            a_kill_in_mid_pulse_opens_the_relay_even_with_a_broken_config,
            the_watchdog_restarts_a_frozen_gate_and_reload_keeps_it,
            a_badge_asks_for_a_code_and_its_keys_reach_nobody_else,
            the_timer_makes_an_encrypted_backup_that_restores,
            a_further_gate_runs_from_the_template,
            the_other_services_install,
        ]
        first_boot.touch()
        sys.exit(not run_steps(steps))
    if run_steps([everything_comes_back_after_a_reboot, uninstalling_keeps_the_members_and_the_relay_open]):
        print("ALL STEPS PASSED")
    sys.exit(1)


main()
