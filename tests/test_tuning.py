"""These tests cover `evaluate`, `tune`, `verify --plot` and the statistics behind them."""

import itertools
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import assert_refused, audio, voice
from voicegate import Gate
from voicegate.errors import VoicegateError
from voicegate.tools.evaluation.advice import advise
from voicegate.tools.evaluation.corpus import find_speakers
from voicegate.tools.evaluation.evaluate import evaluate
from voicegate.tools.evaluation.statistics import equal_error, fit_tail, rate_of
from voicegate.tools.evaluation.summary import summarise
from voicegate.tools.evaluation.tune import tune


@pytest.fixture
def recordings(door):
    """This holds one plain folder for each speaker, with awkward names and a hidden file, as someone might save it."""
    for speaker, folder in {"ada": "Ada", "ben": "<b>$x_^$", "stranger": "visitor"}.items():
        (door.folder / "r" / folder).mkdir(parents=True)
        (door.folder / "r" / folder / "._junk.wav").write_text("from a Mac")
        for path in voice("x").parent.glob(f"{speaker}-*"):
            shutil.copy(path, door.folder / "r" / folder / path.name.upper())
    return door.folder / "r"


def test_evaluate_a_plain_folder_into_a_self_contained_report(door, recordings):
    done = door.run("evaluate", recordings, "--json")
    result = json.loads(done.stdout)
    assert "'visitor' counts only as a stranger" in done.stderr
    assert (result["members_in"]["count"], result["members_in"]["trials"]) == (2, 2)
    assert (result["strangers_in"]["count"], result["strangers_in"]["trials"], result["equal_error"]) == (0, 1, 0)
    page = (door.folder / "voicegate-report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 3
    assert re.findall("<h2>(.*?)<", page)[:3] == ["Who gets in", "Who has trouble, and why", "What to change"]
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert_refused(door.run("evaluate", door.store), "no recordings")


def test_evaluate_measures_everyone_as_the_gate_judges_and_says_why_they_fail(gate, tmp_path, speech):
    folders = sorted((speech / "office").iterdir())[:7]
    for folder in folders[:6]:
        (tmp_path / folder.name).symlink_to(folder)
    shutil.copytree(folders[6] / "test", tmp_path / "Strangers/courier")
    shutil.copytree(folders[6] / "enroll", tmp_path / "mumbler/enroll")
    soundfile.write(tmp_path / "mumbler/hi.wav", audio(voice("ada-try"))[:11_000], 16_000)
    before = (gate.settings.store.dir / "voicegate.db").read_bytes()
    evaluation = evaluate(gate, tmp_path, strangers=[f"{folders[5].name.upper()}/"])
    summary = summarise(evaluation)

    members = [folder.name for folder in folders[:5]] + ["mumbler"]
    assert [door.names for door in evaluation.doors] == [members[:4], members[2:]]
    assert summary.members_in.trials == 1 + sum(len(list(folder.glob("test/*"))) for folder in folders[:5])
    assert summary.members_in.low < summary.members_in.share < summary.members_in.high
    assert {row.speaker for row in summary.speakers if row.got_in is None} == {folders[5].name, "Strangers"}
    assert summary.troubled[-1].got_in < 0.9
    assert "in 0 of 1 time: too little speech (1)" in [row.trouble for row in summary.troubled]
    assert "neural" in summary.advice[0]
    assert any(line.startswith("For mumbler: Say a whole sentence") for line in summary.advice)
    assert (gate.settings.store.dir / "voicegate.db").read_bytes() == before
    with pytest.raises(VoicegateError, match="correct --strangers"):
        evaluate(gate, tmp_path, strangers=["nobody"])

    with Gate(gate.settings, in_memory=True) as real:
        for folder in folders[:4]:
            real.enroll(folder.name, sorted(folder.glob("enroll/*")))
        streamed = [real.examine(path).verdict for folder in folders[:4] for path in sorted(folder.glob("test/*"))]
    replayed = [trial.verdict for trial in evaluation.trials if trial.is_member][: len(streamed)]
    assert [replace(verdict, score=pytest.approx(verdict.score, abs=1e-3)) for verdict in replayed] == streamed


def test_tune_admits_thin_data_and_keeps_comments(door, recordings):
    # That folder holds ben's voice under another name, so it would count as a stranger who always gets in.
    shutil.rmtree(recordings / "<b>$x_^$")
    door.config.write_text(door.config.read_text() + "\n# my note\n[decision]\nthreshold = 0.5\n")
    assert "too little data" in door.ok("tune", recordings)
    assert "threshold = 0.5" in door.config.read_text()
    door.ok("tune", recordings, "--write")
    assert "# my note" in door.config.read_text()
    assert door.verify(voice("ada-try"))[0]["threshold"] > 3


@pytest.mark.slow
def test_tune_shows_who_gets_in_at_several_rates(door, recordings):
    with door.set(decision={"false_accept_rate": 0.002}).open() as gate:
        rows = tune(gate, recordings).trade_offs
        files = [
            path
            for speaker in find_speakers(recordings)
            for path in (speaker if gate.store.find(speaker.name) else speaker.split()).tests
        ]
        accepted = sum(gate.verify(path).accepted for path in files)
    assert [row.rate for row in rows] == [0.03, 0.01, 0.003, 0.002, 0.001, 0.0001]
    assert rows[3].members_in.sum() + rows[3].strangers_in.sum() == accepted > 0
    for lax, strict in itertools.pairwise(rows):
        assert (lax.members_in >= strict.members_in).all() and (lax.strangers_in >= strict.strangers_in).all()
    assert "strangers in" in door.ok("tune", recordings)


def test_verify_draws_the_evidence(door):
    door.ok("verify", voice("ada-try"), "--plot", "evidence.svg")
    assert "Accepted as ada" in (door.folder / "evidence.svg").read_text()


@given(scores=st.lists(st.floats(-5, 9, width=32), min_size=1, max_size=300))
def test_thin_data_never_loosens_the_gate_and_shuts_out_every_stranger_seen(scores):
    advice = advise(np.array(scores), len(scores), 4, 0.001, 3.6)
    assert advice.supported_rate > 0.001
    assert max(3.6 - 1e-9, *scores) < (advice.threshold or 3.6)


def test_statistics_on_known_distributions():
    rng = np.random.default_rng(0)
    assert equal_error(rng.normal(2, 1, 20_000), rng.normal(0, 1, 20_000)) == pytest.approx(0.1587, abs=0.01)
    assert fit_tail(rng.exponential(1, 200_000))[1] == pytest.approx(np.log(10), rel=0.1)
    spread = rate_of((f"s{index % 10}", index // 10 % 2 == 0) for index in range(200))
    clustered = rate_of((f"s{index % 10}", index % 2 == 0) for index in range(200))
    assert clustered.low < spread.low < 0.5 < spread.high < clustered.high
    assert rate_of([("a", False)] * 10).high > 0.2


def test_the_report_names_who_could_not_enrol_the_threshold_the_mode_and_each_wrong_file(door, recordings):
    shutil.copy(voice("ada-try"), recordings / "visitor" / "really ada.ogg")
    door.set(gate={"mode": "challenge"})
    result = json.loads(door.ok("evaluate", recordings, "--json"))
    page = (door.folder / "voicegate-report.html").read_text()
    assert list(result["not_enrolled"]) == ["visitor"] and "visitor</strong> could not be enrolled" in page
    assert "Nobody: every" not in page and "Nothing, on these" not in page
    assert [(each["file"], each["accepted_as"]) for each in result["wrong_accepts"]] == [
        ("visitor/really ada.ogg", "Ada")
    ]
    for text in (
        "visitor/really ada.ogg",
        "2 from 2 recordings",
        "in listen mode",
        "is in challenge mode",
        "allow 1 in 1,000",
    ):
        assert text in page

    shown = door.set(decision={"threshold": 50}).ok("evaluate", recordings)
    for text in (shown, (door.folder / "voicegate-report.html").read_text()):
        assert "threshold = 50 decides" in text and "passed without [decision] threshold" in text
        assert "The settings allow" not in text and "kiosk" not in text
