"""The neural front end: choosing it, fetching it, moving to it, and models that are not the calibrated one."""

import hashlib
import http.server
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

from tests.parts import assert_refused, free_port, voice

ADA, BEN, STRANGER = voice("ada-try"), voice("ben-try"), voice("stranger-try")


def use(site, model):
    return site.set(voice={"frontend": None, "model": str(model)})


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


def test_a_neural_store_stops_without_its_model_and_never_switches(site, speaker_model, other_model):
    assert "neural" in use(site, speaker_model).ok("enroll", "ada", voice("ada-enrol"))
    assert [line["speaker"] for line in site.verify(ADA, BEN)] == ["ada", None]
    assert_refused(site.set(voice={"model": None}).run("run", "--input", ADA), "missing", "voicegate model")
    assert_refused(use(site, site.config).run("run", "--input", ADA), "ONNX")
    assert_refused(use(site, other_model).run("run", "--input", ADA), "another neural model")
    assert_refused(site.set(voice={"frontend": "mfcc"}).run("run", "--input", ADA), "belongs to the neural")


def test_added_speech_becomes_a_further_codeword(site, speaker_model):
    use(site, speaker_model).ok("enroll", "ada", voice("ada-enrol"))
    site.ok("enroll", "ada", ADA, ADA, "--add")
    assert [line["speaker"] for line in site.verify(ADA, STRANGER, BEN)] == ["ada", None, None]


def test_moving_to_neural_loses_nothing_until_it_is_complete(door, speaker_model):
    gate, subscriber = use(door, speaker_model).gate()
    assert "Still to enrol with --neural: ben" in door.ok("enroll", "ada", voice("ada-enrol"), "--neural")
    assert_refused(door.run("migrate"), "ben")
    gate.hear(BEN)
    assert subscriber.next("decision")["speaker"] == "ben"
    door.ok("enroll", "ben", voice("ben-enrol"), "--neural")
    assert subscriber.next("status")["frontend"] == "mfcc"
    door.ok("migrate")
    subscriber.next("status", frontend="neural")
    gate.hear(ADA)
    assert subscriber.next("decision")["speaker"] == "ada"
    assert "neural" in door.ok("list")
    assert [line["speaker"] for line in door.verify(ADA, BEN)] == ["ada", "ben"]


def test_another_model_accepts_nobody_until_it_is_tuned(site, other_model, speech):
    assert "tune" in use(site, other_model).run("enroll", "mblw", *speech.glob("office/mblw/enroll/*")).stderr
    attempts = [speech / "office/mblw/test/00.flac", speech / "office/mcfl/test/00.flac"]
    assert_refused(site.run("verify", *attempts), "tune")
    assert_refused(site.run("run", "--input", attempts[0]), "tune")
    (site.folder / "recordings").mkdir()
    for name in ("mblw", "mcfl", "fcaw", "fejs", "marh", "mdxs"):
        (site.folder / "recordings" / name).symlink_to(speech / "office" / name)
    site.ok("tune", "recordings", "--write")
    assert [line["speaker"] for line in site.verify(*attempts)] == ["mblw", None]


def test_an_import_from_another_front_end_or_model_is_refused_by_name(door, new_site, speaker_model, other_model):
    neural, other = use(new_site(), speaker_model), use(new_site(), other_model)
    for site in (neural, other):
        site.ok("enroll", "eve", voice("ada-enrol"))
        site.ok("export", "eve.vg")
    for target, source, words in [(door, neural, ["neural", "mfcc", "eve"]), (neural, other, ["another neural model"])]:
        before = (target.store / "voicegate.db").read_bytes()
        assert_refused(target.run("import", source.folder / "eve.vg", "--replace"), *words)
        assert (target.store / "voicegate.db").read_bytes() == before
