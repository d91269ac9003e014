"""The neural front end: choosing it, fetching it, moving to it, and models that are not the calibrated one."""

import hashlib
import http.server
import json
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import onnx
import pytest

from tests.building_parts import Wire
from tests.parts import assert_refused, audio, free_port, voice
from tests.test_door import answer
from tests.test_store import execute, placed
from tests.web.consoles import Visitor, console_at
from voicegate.audio.utterance import utterances_in
from voicegate.building import building, follower
from voicegate.building.contact import SyncState
from voicegate.decision.lockout import Lockout
from voicegate.errors import ModelError
from voicegate.gate.moving import ANSWERS_TO_MOVE
from voicegate.gate.recorder import StoreRecorder
from voicegate.recognition.voice.calibration import Calibration
from voicegate.recognition.voice.model import CAMPPLUS, MFCC, ModelId
from voicegate.recognition.voice.neural.model import load_neural_model
from voicegate.store import arrays, models
from voicegate.system.config_file import load_settings
from voicegate.tools.doctor.findings import check
from voicegate.tools.doctor.voices import CHECKS
from voicegate.tools.evaluation.trials import voiceprints_from

ADA, BEN, STRANGER = voice("ada-try"), voice("ben-try"), voice("stranger-try")


def use(site, model):
    return site.set(voice={"frontend": None, "model": str(model)})


def holding(site, voiceprint, model=CAMPPLUS.id, name="ada"):
    with site.open() as gate:
        gate.door.members(create=True).enrol(name, "new", model, voiceprint, 15)
    return site


def speakers(site, *recordings):
    with site.open() as gate:
        return [gate.verify(recording).speaker for recording in recordings]


@pytest.fixture(scope="module")
def ada(speaker_model):
    return voiceprints_from(load_neural_model(speaker_model), [voice("ada-enrol")])[0]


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
    found = next(check("model", lambda: CHECKS["model"](load_settings(site.config))))
    assert (found.mark, "knows ada" in found.text, "voicegate model" in found.text) == ("note", True, True)
    with console_at(site) as url, Visitor(url) as owner:
        owner.sign_in()
        assert "Only the built-in mfcc front end knows ada" in owner.get("/").text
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
        done = site.run("model")
        assert (done.returncode, "hash check" in done.stderr) == (2, True)
        assert not list(site.folder.glob("voicegate/models/*/*"))
        pin = f"download.PINNED['sha256'] = '{hashlib.sha256(b'weights').hexdigest()}'"
        fetch = (
            f"from voicegate.recognition import download; {pin}; download.fetch_network(download.Path('{site.folder}'))"
        )
        subprocess.run([sys.executable, "-c", fetch], env=site.env, check=True)
        server.shutdown()
    assert [path.read_bytes() for path in site.folder.glob("campplus/*")] == [b"weights"]


def test_a_neural_store_stops_without_its_model_and_never_switches(site, speaker_model, other_model, ada):
    assert speakers(holding(use(site, speaker_model), ada), ADA, BEN) == ["ada", None]
    assert_refused(site.set(voice={"model": None}).run("run", "--input", ADA), "missing", "voicegate model")
    for model, words in {site.config: "ONNX", other_model: "another neural model"}.items():
        with pytest.raises(ModelError, match=words):
            speakers(use(site, model), ADA)
    assert_refused(site.set(voice={"model": None}).run("enroll", "ben", voice("ben-enrol")), "Cannot fetch")


def test_added_speech_becomes_a_further_codeword(site, speaker_model, ada):
    with holding(use(site, speaker_model), ada).open() as gate:
        gate.enroll("ada", ADA, add=True)
        assert (gate.member("ada").voiceprints, gate.door.roster().names) == (2, ["ada"])
    assert speakers(site, ADA, STRANGER, BEN) == ["ada", None, None]


@pytest.mark.slow
def test_members_move_to_neural_one_at_a_time_at_a_running_gate(door, speaker_model):
    gate, subscriber = use(door, speaker_model).gate()
    assert "Still to enrol with --neural: ben" in door.ok("enroll", "ada", voice("ada-enrol"), "--neural")
    assert_refused(door.run("migrate"), "ben")
    subscriber.next("status", frontend="neural", members=2)
    for recording, name in [(ADA, "ada"), (BEN, "ben"), (STRANGER, None)]:
        gate.hear(recording)
        assert subscriber.next("decision")["speaker"] == name
    assert [row["frontend"] for row in json.loads(door.ok("list", "--json"))] == ["neural", "mfcc"]
    assert "Now run `voicegate migrate`" in door.ok("enroll", "ben", voice("ben-enrol"), "--neural")
    door.ok("migrate")
    with door.open() as library:
        assert [member.models for member in library.members()] == [("campplus",)] * 2
    gate.hear(BEN)
    assert subscriber.next("decision")["speaker"] == "ben"


def test_a_missing_model_shuts_out_only_those_who_have_no_other(door, speaker_model, ada):
    with use(door, speaker_model).open() as gate:
        gate.enroll("ben", voice("ben-enrol"), replace=True)
        gate.store.enrol("ada", "new", CAMPPLUS.id, ada, 15, for_move=True)
    gate, subscriber = door.set(voice={"model": None}).gate()
    subscriber.during(0.2)
    assert any("ben cannot get in" in event.get("detail", "") for event in subscriber.events)
    assert speakers(door, ADA, BEN) == ["ada", None]


def test_clear_live_accepts_make_a_members_neural_voiceprint(door, speaker_model):
    with use(door, speaker_model).open() as gate:
        recorder, (sentence,) = StoreRecorder(gate.door), utterances_in(audio(voice("ada-enrol")))
        parts = [np.concatenate([block.samples for block in sentence.blocks[at : at + 30]]) for at in range(0, 120, 12)]

        def hear(verdict):
            with recorder.writing():
                recorder.keep(verdict, Lockout(lambda: 0.0))
            recorder.catch_up()

        clear = [answer(gate, part) for part in parts]
        assert all(verdict.speaker == "ada" for verdict in clear)
        for verdict in clear:  # neither a recording in listen mode nor a barred member's answer counts
            hear(replace(verdict, answered=False))
            hear(replace(verdict, reason="disabled"))
        for verdict in clear[: ANSWERS_TO_MOVE - 1]:
            hear(verdict)
        assert gate.member("ada").models == ("mfcc",)
        gate.store.enrol(
            "ada", "replace", MFCC.id, gate.store.voiceprints("ada")[0], 15
        )  # it may be another person now
        for count, verdict in enumerate(clear[:ANSWERS_TO_MOVE], 1):
            hear(verdict)
            assert gate.member("ada").frontend == ("neural" if count == ANSWERS_TO_MOVE else "mfcc")
        assert [gate.verify(each).speaker for each in (ADA, BEN, STRANGER)] == ["ada", "ben", None]
        assert "moved" in gate.log(name="ada", outcome="change")[-1].what
        assert gate.store.database.query("SELECT * FROM drafts") == []


def test_a_follower_without_the_model_goes_on_with_the_old_voiceprints(door, new_site, speaker_model, ada, monkeypatch):
    monkeypatch.setattr(follower, "_RETRY_MODEL_EVERY", 0)
    wire = Wire(use(door, speaker_model), new_site)
    back = wire.add("back", voice={"frontend": None, "model": "later.onnx"})
    wire.leader.gate.store.enrol("ada", "new", CAMPPLUS.id, ada, 15, for_move=True)
    assert wire.state(back) == "in_step" and "is missing" in back.side.contacts(False)[""].problem
    assert (back.gate.member("ada").models, back.gate.verify(ADA).speaker) == (("mfcc",), "ada")
    (back.site.folder / "later.onnx").symlink_to(speaker_model)
    assert [wire.state(back) for _ in range(2)] == ["in_step"] * 2 and back.side.contacts(False)[""].problem is None
    assert (back.gate.member("ada").models, back.gate.verify(ADA).speaker) == (("campplus", "mfcc"), "ada")


def test_a_building_that_is_moving_leaves_no_door_without_its_members(door, new_site, speaker_model, monkeypatch):
    monkeypatch.setattr(follower, "_RETRY_MODEL_EVERY", 0)
    wire = Wire(use(door, speaker_model), new_site)
    leader, back = wire.leader, wire.add("back", voice={"frontend": None, "model": "later.onnx"})
    monkeypatch.setattr(building, "ask_sync", lambda _: SyncState(contacts=leader.side.contacts(False)))
    leader.gate.remove("ben")
    assert leader.gate.enroll("ben", voice("ben-enrol")).frontend == "neural"
    leader.gate.enroll("ada", voice("ada-enrol"), replace=True)
    assert [member.models for member in leader.gate.members()] == [("campplus", "mfcc")] * 2
    assert wire.state(back) == "in_step" and speakers(back.site, ADA, BEN) == ["ada", "ben"]
    with pytest.raises(ModelError, match=r"back.* cannot use"):
        leader.building.require_model_at_followers("neural")
    (back.site.folder / "later.onnx").symlink_to(speaker_model)
    wire.settle(back), wire.settle(back)
    leader.site.ok("migrate")
    assert wire.state(back) == "in_step" and speakers(back.site, ADA, BEN) == ["ada", "ben"]
    leader.gate.enroll("ada", voice("ada-enrol"), replace=True)
    assert leader.gate.member("ada").models == back.gate.member("ada").models == ("campplus",)


def test_a_follower_takes_each_new_calibration_from_its_leader(site, new_site, other_model):
    model = load_neural_model(other_model)
    wire = Wire(holding(use(site, other_model), voiceprints_from(model, [voice("ada-enrol")])[0], model.id), new_site)
    models.save_calibration(wire.leader.database, model.id, Calibration.linear(0.0, 0.06))
    back = wire.add("back", voice={"frontend": None, "model": str(other_model)})
    assert speakers(back.site, ADA) == ["ada"]
    models.save_calibration(wire.leader.database, model.id, Calibration.linear(1.0, 0.06))
    wire.settle(back)
    assert back.gate.verify(ADA).score == wire.leader.gate.verify(ADA).score and speakers(back.site, ADA) == [None]


@pytest.mark.slow
def test_another_model_accepts_nobody_until_it_is_tuned(site, other_model, speaker_model, speech):
    with use(site, other_model).open() as gate:
        assert "tune" in gate.enroll("mblw", sorted(speech.glob("office/mblw/enroll/*"))).notes[-1]
    attempts = [speech / "office/mblw/test/00.flac", speech / "office/mcfl/test/00.flac"]
    with pytest.raises(ModelError, match="tune"):
        speakers(site, *attempts)
    (site.folder / "recordings").mkdir()
    for name in {"mblw", "mcfl", *sorted(folder.name for folder in (speech / "office").iterdir())[:12]}:
        (site.folder / "recordings" / name).symlink_to(speech / "office" / name)
    site.ok("tune", "recordings", "--write")
    assert speakers(site, *attempts) == ["mblw", None]
    assert site.verify(attempts[0])[0]["threshold"] >= 3
    with pytest.raises(ModelError, match="wrong scale"):
        speakers(site.set(decision={"threshold": 0.6}), *attempts)

    # From this model to the shipped one, with both in use meanwhile.
    site.set(decision={"threshold": None}).ok("enroll", "mcfl", *sorted(speech.glob("office/mcfl/enroll/*")))
    site.set(voice={"model": str(speaker_model), "previous_model": str(other_model)})
    site.ok("enroll", "mblw", *sorted(speech.glob("office/mblw/enroll/*")), "--neural")
    with site.open() as gate:
        assert [group.names for group in gate.door.roster().groups] == [["mblw"], ["mcfl"]]
    assert speakers(site, *attempts) == ["mblw", "mcfl"]


def test_an_import_needs_its_model_and_may_then_join_another_kind(door, new_site, speaker_model, ada):
    neural = holding(use(new_site(), speaker_model), ada, name="eve")
    other = holding(new_site(), ada, ModelId.of_unknown("neural", CAMPPLUS.id.probe[::-1]), name="eve")
    for target, source, words in [(door, neural, ["eve", "missing"]), (neural, other, ["another neural model"])]:
        with source.open() as gate:
            gate.export(source.folder / "eve.vg")
        before = (target.store / "voicegate.db").read_bytes()
        assert_refused(target.run("import", source.folder / "eve.vg", "--replace"), *words)
        assert (target.store / "voicegate.db").read_bytes() == before
    door.ok("remove", "ada")
    use(door, speaker_model).ok("import", neural.folder / "eve.vg")
    assert speakers(door, ADA, BEN) == ["eve", "ben"]


@pytest.mark.parametrize("staged", [0, 1])
def test_what_was_enrolled_under_a_runtime_that_computes_wrongly_still_works(
    site, speaker_model, miscomputed_model, staged
):
    old = load_neural_model(miscomputed_model)
    assert not old.calibration.is_fitted
    blob = arrays.pack(voiceprints_from(old, [voice("ada-enrol")])[0] | {"probe": old.id.probe})
    execute(
        placed(site, 2),
        f"DELETE FROM voiceprints WHERE NOT {staged}",
        f"INSERT INTO voiceprints VALUES (NULL, 'ada', {staged}, 'neural', 15, x'{blob.hex()}')",
    )
    assert speakers(use(site, speaker_model), ADA, STRANGER) == ["ada", None]
    with site.open() as gate:
        assert gate.member("ada").models == ("campplus", "mfcc")[: 1 + staged]
