"""The pinned versions follow pyproject.toml, and the tests run the package that they are meant to."""

import os
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import voicegate
from tests.parts import PROJECT

DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
EXTRAS = DECLARED["optional-dependencies"]
FOR_USERS = [*DECLARED["dependencies"], *EXTRAS["report"], *EXTRAS["relay"], *EXTRAS["mqtt"], EXTRAS["reader"][0]]


def version_in(requirement):
    return Version(next(iter(requirement.specifier)).version)


def pins(name, python):
    lines = [line for line in (PROJECT / name).read_text().splitlines() if not line.startswith("#")]
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    pinned = [each for each in map(Requirement, lines) if not each.marker or each.marker.evaluate(environment)]
    assert not any(each.url for each in pinned)
    return {each.name: version_in(each) for each in pinned}


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_every_dependency_has_a_pin_within_its_bounds(python):
    pinned = pins("constraints.txt", python)
    for wanted in map(Requirement, FOR_USERS):
        assert wanted.name in pinned and pinned[wanted.name] in wanted.specifier, f"{wanted}: run .ci/pin"


def test_the_lowest_pins_are_the_declared_bounds():
    pinned = pins(".ci/lowest.txt", "3.11")
    bounds = {wanted.name: version_in(wanted) for wanted in map(Requirement, FOR_USERS)}
    assert {name: pinned.get(name) for name in bounds} == bounds, "run .ci/pin"


def test_the_tests_and_their_processes_import_the_wheel_in_ci_and_the_checkout_elsewhere(site):
    home = Path(sysconfig.get_path("purelib")) if os.environ.get("VOICEGATE_WHEEL") else PROJECT
    ask = [sys.executable, "-c", "import voicegate; print(voicegate.__file__)"]
    in_a_child = subprocess.check_output(ask, env=site.env, cwd=PROJECT, text=True).strip()
    assert voicegate.__file__ == in_a_child == str(home / "voicegate/__init__.py")


def test_a_skip_of_any_kind_fails_in_ci(site):
    (site.folder / "test_one.py").write_text("import pytest\n@pytest.mark.skip\ndef test_one(): pass\n")
    (site.folder / "test_all.py").write_text("import pytest\npytest.importorskip('absent')\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--continue-on-collection-errors"]
    env = site.env | {"VOICEGATE_TEST_EVERYTHING": "1"}
    done = subprocess.run(command, env=env, cwd=site.folder, capture_output=True, text=True)
    assert (done.returncode, "2 errors" in done.stdout) == (1, True), done.stdout
