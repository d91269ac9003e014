"""A threshold that was meant for another model is refused wherever it would be used."""

import signal

import numpy as np
import pytest

from tests.parts import assert_refused, voice
from voicegate.errors import ModelError
from voicegate.system.config_file import load_settings
from voicegate.tools.doctor import voices
from voicegate.tools.doctor.findings import check
from voicegate.tools.evaluation.advice import advise

WRONG_SCALE = "is on the wrong scale"


def doctor_on_the_model(site):
    return next(check("model", lambda: voices.CHECKS["model"](load_settings(site.config))))


def test_a_cosine_is_not_read_as_a_score_by_any_command(door):
    (door.folder / "r/ada").mkdir(parents=True)
    (door.folder / "r/ada/1.ogg").symlink_to(voice("ada-enrol"))
    door.set(decision={"threshold": 0.6})
    for command in (["run", "--input", voice("ada-try")], ["verify", voice("ada-try")], ["evaluate", "r"]):
        assert_refused(door.run(*command), "threshold = 0.6", WRONG_SCALE, "take the key out")
    finding = doctor_on_the_model(door)
    assert (finding.mark, WRONG_SCALE in finding.text) == ("FAIL", True)
    door.ok("disable", "ada")  # the owner can still shut someone out


@pytest.mark.parametrize("threshold", [-3, 0, 0.6, 1])
def test_the_library_refuses_it_every_time(door, threshold):
    with door.set(decision={"threshold": threshold}).open() as gate:
        for use in [gate.session, lambda: gate.verify(voice("ada-try"))] * 2:
            with pytest.raises(ModelError, match=WRONG_SCALE):
                use()


def test_it_is_refused_before_anyone_is_enrolled(site):
    site.set(decision={"threshold": 0.6}, voice={"frontend": None})
    assert_refused(site.run("run", "--input", voice("ada-try")), WRONG_SCALE)
    assert doctor_on_the_model(site).mark == "FAIL"


def test_a_reload_keeps_the_old_threshold(door):
    gate, subscriber = door.set(decision={"threshold": 3.5}).gate()
    door.set(decision={"threshold": 0.6})
    gate.send_signal(signal.SIGHUP)
    assert WRONG_SCALE in subscriber.next("alert", alert="bad_config")["detail"]
    gate.hear(voice("ada-try"))
    assert subscriber.next("decision")["threshold"] == 3.5


def test_tune_advises_only_what_the_gate_takes():
    low = np.random.default_rng(0).normal(-4, 0.5, 20_000)
    assert advise(low, 20_000, 1, 0.01, 2.0).threshold == 1.001
