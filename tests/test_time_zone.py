"""Running processes follow the system's time zone. Each gets an /etc of its own, in a private mount namespace."""

import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.parts import free_port, need, program, voice
from tests.web.consoles import Visitor, set_quick_password

ZONES = Path("/usr/share/zoneinfo/Etc")


class System:
    def __init__(self, site):
        need((ZONES / "GMT-12").is_file(), "the package tzdata")
        self._unshare = [program("unshare"), "--map-root-user", "--mount"]
        need(subprocess.run([*self._unshare, "true"], check=False).returncode == 0, "user namespaces")
        self._site, self._etc = site, site.folder / "etc"
        self._etc.mkdir()
        site.env.pop("TZ", None)
        self.set_zone("UTC")

    def set_zone(self, name):
        """Replaces the link, as `timedatectl set-timezone` does."""
        (self._etc / "new").symlink_to(ZONES / name)
        (self._etc / "new").replace(self._etc / "localtime")

    def start(self, *command):
        return self._site.spawn(*self._unshare, "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', self._etc, *command)


@pytest.fixture
def system(door, gate):
    """Ada's hours are the two around now in UTC."""
    now, hour = datetime.now(UTC), timedelta(hours=1)
    gate.allow("ada", hours=f"{now - hour:%H:%M}-{now + hour:%H:%M}")
    return System(door)


def test_a_running_gate_judges_hours_by_the_new_zone(door, system):
    subscriber = door.subscribe()
    daemon = system.start(*door.command("run", "--input", "-")).expect("Ready")
    subscriber.next("status")
    for zone, reason in [("UTC", "match"), ("GMT-12", "outside_hours"), ("UTC", "match")]:
        system.set_zone(zone)
        daemon.hear(voice("ada-try"))
        assert subscriber.next("decision")["reason"] == reason


def test_a_running_console_shows_the_log_and_the_members_by_the_new_zone(door, gate, system):
    set_quick_password(door.set(console={"port": (port := free_port())}))
    system.start(*door.command("console")).expect("Ready")
    changed = gate.log()[-1].time
    with Visitor(f"http://127.0.0.1:{port}") as caretaker:
        caretaker.sign_in()
        for zone, hours in [("UTC", 0), ("GMT-12", 12)]:
            system.set_zone(zone)
            assert time.strftime("%H:%M:%S", time.gmtime(changed + 3600 * hours)) in caretaker.get("/log").text
            assert ("Outside hours" in caretaker.get("/members").text) == bool(hours)


def test_a_program_that_keeps_the_library_open_follows_it_as_does_the_sync(door, system):
    script = f"""
import sys
from voicegate import Gate
from voicegate.building.contact import utc_offset
with Gate.open({str(door.config)!r}) as gate:
    for line in sys.stdin:
        print(eval(line), flush=True)
"""
    library = system.start(sys.executable, "-c", script)
    for zone, question, answer in [
        ("UTC", "gate.member('ada').barred", "None"),
        ("GMT-12", "gate.member('ada').barred", "outside_hours"),
        ("GMT-2", "utc_offset()", "7200"),
    ]:
        system.set_zone(zone)
        library.stdin.write(f"{question}\n".encode())
        library.stdin.flush()
        library.expect(answer)
