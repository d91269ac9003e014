import ctypes.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["XDG_CACHE_HOME"] = f"{tempfile.gettempdir()}/voicegate-tests-{os.getuid()}"  # for the model's quicker copy

import hypothesis
import pytest

from tests.parts import PROJECT, SHARED, Site, audio, need, pcm, program, roster_of, voice
from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.tools.evaluation.trials import voiceprints_from

pytest_plugins = ["tests.broker", "tests.building_parts"]
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The tests that play speech in real time go first, so that the others run while those wait."""
    items.sort(key=lambda item: not item.get_closest_marker("real_time"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    """In CI no test may be left out, whichever way it asks to be."""
    if report.skipped and os.environ.get("VOICEGATE_TEST_EVERYTHING"):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The wheel that CI has installed, or else one built from the checkout."""
    if built := os.environ.get("VOICEGATE_WHEEL"):
        return Path(built)
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, PROJECT]
    subprocess.run(build, check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def speech():
    need((SHARED / "speech").is_dir(), "real speech in ../shared/speech")
    return SHARED / "speech"


@pytest.fixture(scope="session")
def speaker_model():
    need((SHARED / "models/campplus-test.onnx").is_file(), "the speaker model in ../shared/models")
    return SHARED / "models/campplus-test.onnx"


@pytest.fixture(scope="session")
def roster():
    frontend = MfccModel()
    return roster_of(frontend, {name: voiceprints_from(frontend, [voice(f"{name}-enrol")]) for name in ("ada", "ben")})


@pytest.fixture
def new_site():
    sites = []

    def make():
        sites.append(Site(Path(tempfile.mkdtemp(prefix="vg"))))  # pytest's own paths are too long for a socket
        return sites[-1]

    yield make
    for site in sites:
        site.close()
        shutil.rmtree(site.folder)


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture(scope="session")
def enrolled_store(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("s"))
    site.set(publish={"endpoint": "ipc:///nowhere/events"})
    with site.open() as gate:
        for name in ("ada", "ben"):
            gate.enroll(name, voice(f"{name}-enrol"))
    return site.store


@pytest.fixture
def door(site, enrolled_store):
    """A site where ada and ben are enrolled."""
    shutil.copytree(enrolled_store, site.store)
    return site


@pytest.fixture
def gate(door):
    """The library at that door."""
    with door.open() as opened:
        yield opened


class VirtualMicrophone:
    def __init__(self, site, rate):
        script = SHARED / "virtual-mic.sh"
        need(script.is_file(), "../shared/virtual-mic.sh")
        need(ctypes.util.find_library("portaudio"), "the package libportaudio2")
        need(list(Path("/usr/lib").glob("*/alsa-lib/*pcm_pulse.so")), "the package libasound2-plugins")
        program("pulseaudio")
        self._player = [program("paplay"), "-d", "mic", "--raw", "--rate=16000", "--channels=1", "--latency-msec=200"]
        hold = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
        self._holder = subprocess.Popen(
            ["bash", script, sys.executable, "-c", hold],
            env=site.env | {"MIC_RATE": str(rate)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.env = site.env = json.loads(self._holder.stdout.readline())
        self.server = int(self.env["MIC_PID"])

    def say(self, *items):
        subprocess.run(self._player, input=b"".join(pcm(audio(item)) for item in items), env=self.env, check=True)

    def close(self):
        self._holder.communicate()


@pytest.fixture
def microphone(site, request):
    device = VirtualMicrophone(site, getattr(request, "param", 16000))
    yield device
    device.close()


@pytest.fixture
def step_clock(site):
    """Moves the wall clock that Python reads, in every process that the site starts from now on."""
    offset = site.folder / "offset"
    offset.write_text("0")
    (site.folder / "sitecustomize.py").write_text(
        "import pathlib, time\nreal = time.time\n"
        f"time.time = lambda: real() + float(pathlib.Path('{offset}').read_text())"
    )
    site.env["PYTHONPATH"] += f":{site.folder}"

    def step(seconds):
        (partial := offset.with_suffix(".new")).write_text(str(seconds))
        partial.replace(offset)

    return step
