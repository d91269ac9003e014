"""The neural front end: choosing it, fetching it, moving to it, and models that are not the calibrated one."""

import copy
import hashlib
import http.server
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

from tests.parts import assert_refused, free_port, voice
from voicegate.audio.fitted import fitted
from voicegate.config.file import load_settings
from voicegate.errors import ConfigError, ModelError
from voicegate.evaluation.trials import voiceprint_from
from voicegate.voice.frontend import PROBES, Identity
from voicegate.voice.neural.embedder import Embedder
from voicegate.voice.neural.frontend import Neural

ADA, BEN, STRANGER = voice("ada-try"), voice("ben-try"), voice("stranger-try")


def use(site, model):
    return site.set(voice={"frontend": None, "model": str(model)})


def holding(site, voiceprint, identity=None, name="ada"):
    with site.open() as gate:
        identity = identity or Identity("neural", fitted(PROBES)["right"])
        gate.membership.members(create=True).enrol(name, "new", identity, voiceprint, 15)
    return site


def speakers(site, *recordings):
    with site.open() as gate:
        return [gate.verify(recording).speaker for recording in recordings]


@pytest.fixture(scope="module")
def ada(speaker_model):
    return voiceprint_from(Neural(speaker_model), [voice("ada-enrol")])


@pytest.fixture(scope="module")
def miscomputed_model(speaker_model, tmp_path_factory):
    """As onnxruntime before 1.29 runs it: the mean of a last, short window is taken as if zeros filled it up."""
    model = onnx.load(speaker_model)
    graph, nodes = model.graph, []
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([0, 0, 0, 0, 0, 99]), "zeros"))
    for node in graph.node:
        if node.op_type == "AveragePool":
            nodes.append(onnx.helper.make_node("Pad", [node.input[0], "zeros"], [f"{node.name} padded"]))
            node = onnx.helper.make_node(
                "AveragePool", nodes[-1].output, node.output, kernel_shape=[100], strides=[100]
            )
        nodes.append(node)
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    onnx.save(model, path := tmp_path_factory.mktemp("old") / "old.onnx")
    return path


@pytest.fixture(scope="module")
def other_model(speaker_model, tmp_path_factory):
    """The same network with its output shuffled: as good, but not the same."""
    model = onnx.load(speaker_model)
    model.graph.node[-1].output[0] = "plain"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.random.default_rng(0).permutation(192), "order"))
    model.graph.node.append(onnx.helper.make_node("Gather", ["plain", "order"], ["embedding"], axis=1))
    onnx.save(model, path := tmp_path_factory.mktemp("other") / "other.onnx")
    return path


def test_a_new_store_takes_mfcc_and_says_so_when_the_hub_is_out_of_reach(site):
    site.env |= {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    assert_refused(site.set(voice={"frontend": "neural"}).run("enroll", "ada", voice("ada-enrol")), "Cannot fetch")
    assert (
        "Using the built-in mfcc" in site.set(voice={"frontend": None}).run("enroll", "ada", voice("ada-enrol")).stderr
    )
    assert site.run("enroll", "ben", voice("ben-enrol")).stderr == ""
    assert site.verify(ADA)[0]["speaker"] == "ada"


def test_a_download_is_kept_only_if_its_hash_is_right(site):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for header in {"ETag": '"e"', "X-Repo-Commit": self.path.split("/")[4], "Content-Length": 7}.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.env |= {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        done = site.run("model", "speaker")
        assert (done.returncode, "hash check" in done.stderr) == (2, True)
        assert not list(site.folder.glob("voicegate/models/*/*"))
        pinned = f"PinnedModel('m', 'm', 'a/b', '{'0' * 40}', {{'m.onnx': '{hashlib.sha256(b'weights').hexdigest()}'}})"
        fetch = f"from voicegate.models.hub import *; {pinned}.fetch(Path('{site.folder}'))"
        subprocess.run([sys.executable, "-c", fetch], env=site.env, check=True)
        server.shutdown()
    assert (site.folder / "m/m.onnx").read_bytes() == b"weights"


def test_a_neural_store_stops_without_its_model_and_never_switches(site, speaker_model, other_model, ada):
    assert speakers(holding(use(site, speaker_model), ada), ADA, BEN) == ["ada", None]
    assert_refused(site.set(voice={"model": None}).run("run", "--input", ADA), "missing", "voicegate model")
    for model, words in {site.config: "ONNX", other_model: "another neural model"}.items():
        with pytest.raises(ModelError, match=words):
            speakers(use(site, model), ADA)
    with pytest.raises(ConfigError, match="belongs to the neural"):
        speakers(site.set(voice={"frontend": "mfcc"}), ADA)


def test_added_speech_becomes_a_further_codeword(site, speaker_model, ada):
    with holding(use(site, speaker_model), ada).open() as gate:
        gate.enroll("ada", ADA, add=True)
        assert list(gate.membership.refresh().voices.owners) == [0, 0]
    assert speakers(site, ADA, STRANGER, BEN) == ["ada", None, None]


def test_moving_to_neural_loses_nothing_until_it_is_complete(door, speaker_model):
    gate, subscriber = use(door, speaker_model).gate()
    assert "Still to enrol with --neural: ben" in door.ok("enroll", "ada", voice("ada-enrol"), "--neural")
    assert_refused(door.run("migrate"), "ben")
    gate.hear(BEN)
    assert subscriber.next("decision")["speaker"] == "ben"
    with door.open() as library:
        enrolling = library.begin_enrolment("ben", for_migration=True)
        enrolling.add(voice("ben-enrol"))
        enrolling.finish()
    assert subscriber.next("status")["frontend"] == "mfcc"
    door.ok("migrate")
    subscriber.next("status", frontend="neural")
    gate.hear(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    assert "neural" in door.ok("list")
    assert speakers(door, BEN) == ["ben"]


def test_another_model_accepts_nobody_until_it_is_tuned(site, other_model, speech):
    with use(site, other_model).open() as gate:
        assert "tune" in gate.enroll("mblw", sorted(speech.glob("office/mblw/enroll/*"))).notes[-1]
    attempts = [speech / "office/mblw/test/00.flac", speech / "office/mcfl/test/00.flac"]
    with pytest.raises(ModelError, match="tune"):
        speakers(site, *attempts)
    (site.folder / "recordings").mkdir()
    for name in ("mblw", "mcfl", "fcaw", "fejs", "marh", "mdxs"):
        (site.folder / "recordings" / name).symlink_to(speech / "office" / name)
    site.ok("tune", "recordings", "--write")
    assert speakers(site, *attempts) == ["mblw", None]
    for threshold in (3.6, 0):  # a score from the calibrated model, and a cosine that half of all strangers reach
        with pytest.raises(ModelError, match="takes a cosine"):
            speakers(site.set(decision={"threshold": threshold}), *attempts)
    assert_refused(site.run("evaluate", "recordings"), "takes a cosine")


def test_an_import_from_another_front_end_or_model_is_refused_by_name(door, new_site, speaker_model, ada):
    neural = holding(use(new_site(), speaker_model), ada, name="eve")
    other = holding(new_site(), ada, Identity("neural", fitted(PROBES)["right"][::-1]), name="eve")
    for target, source, words in [(door, neural, ["neural", "mfcc", "eve"]), (neural, other, ["another neural model"])]:
        with source.open() as gate:
            gate.export(source.folder / "eve.vg")
        before = (target.store / "voicegate.db").read_bytes()
        assert_refused(target.run("import", source.folder / "eve.vg", "--replace"), *words)
        assert (target.store / "voicegate.db").read_bytes() == before


def test_a_runtime_that_computes_wrongly_is_refused_and_what_it_enrolled_still_works(
    site, speaker_model, miscomputed_model
):
    with pytest.raises(ModelError, match="computes the speaker model wrongly"):
        Neural(miscomputed_model)
    old = copy.copy(Neural(speaker_model))
    old.embedder = Embedder(miscomputed_model)
    old.identity = Identity("neural", old.embedder.probe)
    holding(use(site, speaker_model), voiceprint_from(old, [voice("ada-enrol")]), old.identity)
    assert speakers(site, ADA, STRANGER) == ["ada", None]

    # Under that runtime the model went unrecognised, so `tune` wrote a cosine, which must stay one.
    with site.set(decision={"threshold": 0.6}).open() as gate:
        gate.enroll("ben", voice("ben-enrol"))
        gate.remove("ada")
        assert 0.6 < gate.verify(BEN).score <= 1
        assert gate.verify(STRANGER).speaker is None
        for threshold, is_cosine in [(3.6, False), (0.6, True), (None, False)]:  # as on SIGHUP
            gate.membership.retune(load_settings(site.set(decision={"threshold": threshold}).config))
            assert (gate.verify(BEN).score <= 1, gate.verify(BEN).speaker) == (is_cosine, "ben")
