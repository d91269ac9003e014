"""These tests check what the gate and its commands load and hold. How long they take is left to `benchmarks/`."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import assert_refused, audio, pcm, room_tone, roster_of, voice
from tests.test_store import execute
from voicegate.audio.utterance import utterances_in
from voicegate.gate.log import as_csv, read_log
from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.recognition.voice.neural import fast_copy
from voicegate.recognition.voice.neural.embedder import BANDS, Embedder
from voicegate.recognition.voice.neural.model import CamPlusPlus, load_neural_model
from voicegate.store import arrays, audit
from voicegate.tools.evaluation.trials import voiceprints_from


@pytest.fixture
def cache(site, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", folder := str(site.folder / "cache"))
    site.env["XDG_CACHE_HOME"] = folder
    return Path(folder, "voicegate")


def packages_loaded_by(site, *arguments):
    command = [sys.executable, "-X", "importtime", *site.command(*arguments)[1:]]
    done = subprocess.run(command, env=site.env, input="", capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_nothing_is_imported_while_the_first_visitor_waits(door):
    command = [sys.executable, "-X", "importtime", *door.command("run", "--input", "-")[1:]]
    said = pcm(np.concatenate([audio(voice("ada-try")), room_tone(1.3)]))
    output = subprocess.run(command, env=door.env, input=said, capture_output=True, check=True).stderr.decode()
    listening = output.partition("Ready:")[2]
    assert "accept ada" in listening
    assert "import time:" not in listening


@pytest.mark.slow
def test_the_first_start_makes_a_copy_of_the_model_that_gives_the_same_embeddings(site, speaker_model, cache):
    site.set(voice={"frontend": None, "model": str(speaker_model)}).ok("enroll", "ada", voice("ada-enrol"))
    (before,) = site.verify(voice("ada-try"))
    loaded = packages_loaded_by(site, "run", "--input", "-")
    assert "onnxruntime" in loaded and not loaded & {"onnx", "av", "scipy", "huggingface_hub", "starlette"}
    original, copy = Embedder(speaker_model), Embedder(fast_copy.path_for(speaker_model))
    for frames in (20, 199, 201, 400, 1234):
        banks = np.random.default_rng(frames).normal(0, 3, (frames, BANDS)).astype(np.float32)
        assert copy.output(banks) == pytest.approx(original.output(banks), abs=1e-3)
    (after,) = site.verify(voice("ada-try"))
    assert (after["speaker"], after["score"]) == ("ada", pytest.approx(before["score"], abs=0.002))


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda weights: weights[:1000], lambda weights: bytes(len(weights))])
def test_a_damaged_copy_is_deleted_and_the_original_is_used(speaker_model, cache, damage):
    fast_copy.make(speaker_model)
    (weights,) = cache.glob("*/*.weights")
    weights.write_bytes(damage(weights.read_bytes()))
    assert isinstance(load_neural_model(speaker_model), CamPlusPlus)
    assert list(cache.iterdir()) == []


def test_a_file_that_cannot_be_rewritten_leaves_no_copy(site, cache):
    (other := site.folder / "other.onnx").write_text("no network")
    fast_copy.make(other)
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["log"]])
def test_a_command_that_hears_nothing_loads_no_audio_library(door, arguments):
    loaded = packages_loaded_by(door, *arguments)
    assert "click" in loaded and not loaded & {"av", "onnxruntime", "scipy", "soxr", "sounddevice", "webrtcvad"}


def test_the_log_is_written_out_without_being_held_whole(gate):
    database, peaks = gate.store.database, []
    for began, count in ((1.7e9, 4000), (1.71e9, 16_000)):
        with database.transaction():
            audit.extend(database, (audit.Entry(began + at, "accept", "ada", "match") for at in range(count)))
        tracemalloc.start()
        lines = sum(1 for _ in as_csv(read_log(database, "door")))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert lines > 20_000 and peaks[1] < 2 * peaks[0]


def test_an_export_with_too_many_members_is_refused_before_its_records_are_read(door):
    door.ok("export", export := door.folder / "export")
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4998)"
    execute(export, f"{numbers} INSERT INTO members SELECT i, i, i, 'unreadable' FROM n")
    assert_refused(door.run("import", export), "5000 members", "export fewer")


def test_a_quantised_codebook_is_a_third_of_the_size_and_scores_the_same():
    model = MfccModel()
    exact = {name: voiceprints_from(model, [voice(f"{name}-enrol")]) for name in ("ada", "ben")}
    stored = {name: [arrays.unpack(arrays.pack(each))] for name, (each,) in exact.items()}
    assert 3 * len(arrays.pack(exact["ada"][0])) < sum(each.nbytes for each in exact["ada"][0].values())
    groups = [roster_of(model, each).groups[0] for each in (exact, stored)]
    for name in ("ada-try", "ben-try", "stranger-try"):
        utterance = next(utterances_in(audio(voice(name))))
        one, other = (group.scores(group.scorer.compare(group.scorer.begin()(utterance))) for group in groups)
        assert other == pytest.approx(one, abs=0.01)


@given(st.integers(0, 2**32), st.integers(1, 2000))
def test_a_stored_array_is_within_half_a_step_of_each_row(seed, rows):
    rng = np.random.default_rng(seed)
    array = (rng.normal(size=(rows, 45)) * rng.choice([0, 1e-30, 1, 1e6], (rows, 1))).astype(np.float32)
    ((name, stored),) = arrays.unpack(arrays.pack({"values": array})).items()
    assert name == "values" and (abs(stored - array) <= abs(array).max(axis=1, keepdims=True) / 253).all()
