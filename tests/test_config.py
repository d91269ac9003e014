"""These tests cover the config file, the command line's usage errors, and what is imported at the start."""

import re
import subprocess
import sys
import tomllib

import pytest

from tests.parts import PROJECT, assert_refused
from voicegate.system.config_file import as_table, load_settings
from voicegate.system.settings import Settings


def test_the_shipped_file_lists_every_key_with_its_default(monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert load_settings(PROJECT / "config.toml") == Settings()
    shown = tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", (PROJECT / "config.toml").read_text()))
    defaults = {name: keys for name, keys in as_table(Settings()).items() if name != "gates"}
    assert {name: set(keys) for name, keys in shown.items()} == {name: set(keys) for name, keys in defaults.items()}
    for section, keys in defaults.items():
        for key, default in keys.items():
            if default is not None and key not in ("dir", "models", "endpoint"):
                assert shown[section][key] == default


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[decision]\ntreshold = 3", ["treshold", "[decision] threshold"]),
        ("[decison]\nthreshold = 3", ["decison", "[decision]"]),
        ("[gate]\nthreshold = 3", ["[decision] threshold"]),
        ("mode = 'listen'", ["[gate] mode"]),
        ("[gate]\nmode = 'open'", ["open", '"listen" or "challenge"']),
        ("gate = 3", ["section"]),
        ("[decision]\nthreshold = nan", ["threshold"]),
        ("[decision]\nfalse_accept_rate = 5", ["false_accept_rate"]),
        ("[challenge]\ndigits = 4", ["digits", "5"]),
        ("[publish]\nendpoint = 'udp://x'", ["endpoint", "ipc://"]),
        (f"[publish]\nendpoint = 'ipc:///{'x' * 120}'", ["bytes"]),
        ("[gate\n", ["line 1"]),
    ],
)
def test_a_bad_file_is_refused_by_name(site, text, words):
    site.config.write_text(text)
    assert_refused(site.run("config"), *words)


def test_config_shows_values_and_their_source_from_a_windows_file(site):
    site.config.write_bytes(b"\xef\xbb\xbf[gate]\r\nname = 'back'\r\n[voice]\r\nfrontend = 'MFCC'\r\n")
    shown = site.ok("config")
    assert str(site.config) in shown
    assert re.search(r'\[gate\] name +"back" +file', shown)
    assert re.search(r'\[gate\] mode +"listen" +default', shown)


def test_a_usage_error_is_one_line(site):
    assert_refused(site.run("enrol", "ada"), "enrol", "enroll")
    assert_refused(site.run("verify"), "Missing")


def imported_by(*arguments):
    """Returns the top-level packages that Python imports when it is run with these arguments."""
    trace = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in trace.stderr.splitlines()}


def test_the_client_loads_no_heavy_library():
    heavy = {"numpy", "sounddevice", "av", "soxr", "webrtcvad", "onnxruntime", "msgspec", "click", "rich"}
    assert imported_by("-c", "import voicegate.client") & (heavy | {"zmq"}) == {"zmq"}


def test_help_lists_the_commands_and_connects_to_no_sound_server(site):
    assert "sounddevice" not in imported_by("-m", "voicegate", "--help")
    assert {"enroll", "allow", "service"} <= set(site.ok("--help").split())


@pytest.mark.parametrize(
    "arguments", ["--config FILE list", "list --config FILE", "keys --config FILE list", "keys list --config=FILE"]
)
def test_the_config_may_be_named_before_or_after_the_command(site, arguments):
    command = [sys.executable, "-m", "voicegate", *arguments.replace("FILE", "absent.toml").split()]
    site.env["VOICEGATE_CONFIG"] = str(site.config)
    assert_refused(subprocess.run(command, env=site.env, capture_output=True, text=True), "absent.toml")
