"""These tests check that audio as people have it gives the clean file's decision, and that the rest gets one clear
line.
"""

import http.server
import io
import os
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import PROJECT, audio, program, room_tone, voice
from voicegate import AudioError, EnrolmentError, Gate
from voicegate.audio import files
from voicegate.audio.files import is_recording, low_rate_note, read_file
from voicegate.audio.resample import Resampler
from voicegate.audio.utterance import BlockSplitter
from voicegate.system.config_file import load_settings
from voicegate.tools.evaluation.corpus import find_speakers

PICTURE = "-f lavfi -i color=s=16x16:r=1:d=1"
FORMS = {
    "memo.m4a": "ffmpeg -i a.flac memo.m4a",
    "browser.webm": "ffmpeg -i a.flac -f webm - > browser.webm",
    "no-length.mp3": "ffmpeg -i a.flac -ar 44100 -q:a 2 -f mp3 - | cat > no-length.mp3",
    "no-length.flac": "ffmpeg -i a.flac -f flac - | cat > no-length.flac",
    "cut-off.wav": "sox a.flac b.wav; (head -c 40 b.wav; head -c 4 /dev/zero; tail -c +45 b.wav) > cut-off.wav",
    "offset.wav": "sox -R a.flac offset.wav vol 0.1 dcshift 0.2",
    "opposed.wav": "sox -R a.flac opposed.wav remix 1 1i",
    "all.WAV": "sox -R a.flac -b 24 -t wav all.WAV rate 44100 remix 0 1i 1 vol 0.3 dcshift -0.1",
    "ten.wav": "sox -R a.flac -e float ten.wav rate 96000 channels 10",
    "a b:c%d.ogg": "sox -R a.flac c.ogg rate 22050; mv c.ogg 'a b:c%d.ogg'",
    "misnamed.txt": "cp a.flac misnamed.txt",
    "video.mp4": f"ffmpeg {PICTURE} -i a.flac -c:v mpeg4 video.mp4",
    "cover.mp3": f"ffmpeg -i a.flac {PICTURE} -map 0 -map 1 -c:v png -b:a 64k cover.mp3",
    "latin-1.wav": "ffmpeg -i a.flac -metadata title=Jos$'\\xe9' latin-1.wav",
    "memo.qta": "ffmpeg -i a.flac -f mov -c:a aac memo.qta",
    "joined.mp3": "cat cover.mp3 no-length.mp3 > joined.mp3",
}


def shell(folder, *commands):
    program("sox")
    quiet = f'ffmpeg() {{ {program("ffmpeg")} -nostdin -v error "$@"; }}'
    subprocess.run(["bash", "-ec", "\n".join((quiet, *commands))], cwd=folder, check=True)


def wav(samples, rate=16000, subtype="FLOAT"):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format="WAV")
    return file


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    (folder / "config.toml").write_text('[voice]\nfrontend = "mfcc"\n')
    soundfile.write(folder / "a.flac", audio(voice("ben-try")), 16000)
    shell(folder, *FORMS.values())
    return folder


@pytest.fixture(scope="module")
def gate(folder):
    with Gate(load_settings(folder / "config.toml"), in_memory=True) as gate:
        for name in ("ada", "ben"):
            gate.enroll(name, voice(f"{name}-enrol"))
        yield gate


@pytest.mark.parametrize("name", FORMS)
def test_every_ordinary_file_is_read_whole_and_gives_the_clean_decision(gate, folder, name):
    copies = 2 if name == "joined.mp3" else 1
    assert len(read_file(folder / name)) == pytest.approx(copies * len(read_file(folder / "a.flac")), abs=copies * 2400)
    assert gate.verify(folder / name).speaker == "ben"
    assert gate.verify(io.BytesIO((folder / name).read_bytes())).speaker == "ben"
    assert gate.verify(folder / name, claim="ada").reason == "no_match"


@pytest.mark.parametrize(
    "change",
    [
        lambda speech: (speech.astype(np.float64), 16000),
        lambda speech: ((speech * 32767).astype(">i2"), 16000),
        lambda speech: (np.stack([soxr.resample(speech, 16000, 48000)] * 2), 48000.0),
        lambda speech: (soxr.resample(np.stack([speech, -speech], axis=1), 16000, 44100), np.int64(44100)),
        lambda speech: (speech * 0.1 + 0.2, 16000),
    ],
)
def test_arrays_enrol_verify_and_stream_alike(gate, change):
    gate.enroll("ben", *change(audio(voice("ben-enrol"))), replace=True)
    try:
        samples, rate = change(np.concatenate((audio(voice("ben-try")), room_tone(1.5))))
        assert gate.verify(samples, rate).speaker == gate.verify(voice("ben-try")).speaker == "ben"
        assert not gate.verify(*change(audio(voice("stranger-try")))).accepted
        session = gate.session(rate)
        events = [
            event for part in np.array_split(samples, 37, np.argmax(samples.shape)) for event in session.feed(part)
        ]
        assert [event.speaker for event in events if event.topic == "decision"] == ["ben"]
    finally:
        gate.enroll("ben", voice("ben-enrol"), replace=True)


def blocks_of(frames, rate, cuts=()):
    resampler, blocker = Resampler(rate), BlockSplitter()
    chunks = [*map(resampler.convert, np.split(frames, cuts)), resampler.finish()]
    return np.concatenate([block for chunk in chunks for block in blocker.cut(chunk)])


@given(st.lists(st.integers(0, 30_000), max_size=8).map(sorted), st.sampled_from([16000, 44100]))
def test_the_repairs_do_not_depend_on_chunking(cuts, rate):
    sound = np.random.default_rng(0).normal(0, 0.01, 30_000).astype(np.float32)
    frames = np.stack([sound + 0.2, -sound], axis=1)
    blocks = blocks_of(frames, rate, cuts)
    assert np.array_equal(blocks, blocks_of(frames, rate))
    assert abs(blocks.mean()) < 0.002 < blocks.std()


def test_clean_audio_is_untouched_and_a_muted_microphone_stays_silent():
    speech = audio(voice("ada-enrol"))[:160_000]
    assert np.array_equal(blocks_of(speech[:, None], 16000), speech)
    assert np.array_equal(blocks_of(np.stack([speech, -speech], axis=1), 16000), speech)
    muted = np.concatenate((speech + 0.2, np.zeros(3200, np.float32)))
    assert not blocks_of(muted[:, None], 16000)[-3200:].any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda speech: speech[:48000], "Too little speech"),
        (lambda speech: speech * 0, "silent"),
        (lambda speech: speech * 0 + 0.2, "silent"),
        (lambda speech: speech[:0], "silent"),
        (lambda speech: np.clip(speech * 30, -1, 1), "clipped"),
        (lambda speech: np.clip(speech + 0.9, -1, 1), "clipped"),
        (lambda speech: np.clip(speech[:, None] * [30, -30], -1, 1), "clipped"),
        (lambda speech: np.random.default_rng(0).normal(0, 0.1, len(speech)), "no speech"),
        (lambda speech: np.sin(np.arange(300_000) * 0.2) * (np.arange(300_000) % 8000 < 5000) / 5, "no speech"),
        (lambda speech: speech * np.nan, "not valid numbers"),
    ],
)
def test_bad_recordings_are_refused_with_their_cause(gate, change, cause):
    with pytest.raises((AudioError, EnrolmentError), match=cause):
        gate.enroll("eve", wav(change(audio(voice("ada-enrol")))))
    assert len(gate.members()) == 2


@pytest.mark.parametrize(
    ("recording", "rate", "cause"),
    [
        (np.zeros(100), None, "sample rate"),
        (np.zeros(100), float("nan"), "8 to 384 kHz"),
        (np.zeros(100), 4000, "8 to 384 kHz"),
        (np.zeros(100, np.uint8), 16000, "uint8"),
        (np.full(100, 3000.0), 16000, "between -1 and 1"),
        (np.zeros((2, 2, 2)), 16000, "frames by channels"),
        (np.zeros((100, 100)), 16000, "channels"),
        (np.broadcast_to(np.int16(0), 10**10), 16000, "longer than 10 minutes"),
        ([0.0, 0.1], 16000, "numpy array"),
        (b"RIFF", None, "not bytes"),
        (None, None, "not NoneType"),
        (io.StringIO("hello"), None, "'rb'"),
        (io.BytesIO(), None, "not audio"),
        (wav(np.zeros(100), 4000), None, "4000 Hz"),
        ("nowhere.wav", None, "nowhere.wav: No such file"),
        ("a\0.wav", None, "null"),
        (Path(__file__), None, "not audio"),
        (Path(__file__).parent, None, "directory"),
        (PROJECT / "docs/watch.png", None, "not audio"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_what_is_not_audio_is_refused(gate, recording, rate, cause, capfd):
    for use in (lambda: gate.verify(recording, rate), lambda: gate.enroll("eve", recording, rate)):
        with pytest.raises(AudioError, match=cause):
            use()
    assert capfd.readouterr() == ("", "")


def test_a_long_file_is_refused_before_it_is_judged_even_with_no_length(gate, folder, monkeypatch):
    assert files.LONGEST == 600
    monkeypatch.setattr(files, "LONGEST", 1)
    monkeypatch.setattr("voicegate.audio.recordings.LONGEST", 1)
    monkeypatch.setattr(
        "voicegate.audio.voice_activity.VoiceActivityDetector.push", lambda *_: pytest.fail("it was judged")
    )
    for name in ("no-length.flac", "no-length.mp3", "browser.webm", "cut-off.wav"):
        with pytest.raises(AudioError, match="longer than"):
            gate.verify(folder / name)


def test_a_file_that_was_cut_short_is_read_as_far_as_it_goes(folder):
    whole = len(read_file(folder / "a.flac"))
    for name in ("a.flac", "offset.wav", "no-length.mp3", "browser.webm"):
        data = (folder / name).read_bytes()
        assert 0.5 * whole < len(read_file(io.BytesIO(data[: len(data) * 4 // 5]))) < whole
    # An M4A's index comes last, so nothing can be read without its end.
    with pytest.raises(AudioError, match="damaged"):
        read_file(io.BytesIO((folder / "memo.m4a").read_bytes()[:10_000]))


@pytest.mark.parametrize("name", ["a.flac", "memo.m4a", "browser.webm", "cover.mp3", "latin-1.wav", "a b:c%d.ogg"])
def test_damage_gives_samples_or_one_line_and_prints_nothing(folder, name, capfd):
    random, data = np.random.default_rng(0), np.fromfile(folder / name, np.uint8)
    for reach in (64, 64, 64, 64, 600, 600, len(data), len(data)):
        damaged = data.copy()
        damaged[random.integers(0, reach, 1 + reach // 100)] = random.integers(0, 256)
        try:
            assert np.isfinite(read_file(io.BytesIO(damaged.tobytes()))).all()
        except AudioError as error:
            assert "\n" not in str(error)
    assert capfd.readouterr() == ("", "")


def seconds_in(data):
    return len(read_file(io.BytesIO(data))) / 16000


@pytest.mark.parametrize("container", ["amr", "3gp"])
def test_the_coded_pauses_of_an_amr_memo_are_not_damage_and_keep_their_length(gate, tmp_path, container):
    soundfile.write(tmp_path / "a.flac", speech := audio(voice("ben-enrol")), 16000)
    shell(tmp_path, "sox -R a.flac -r 8000 -C 7 -t amr-nb a.amr pad 5 30", "ffmpeg -i a.amr -c copy a.3gp")
    assert (tmp_path / "a.amr").stat().st_size < 32 * 50 * 30, "the pauses should be coded"
    memo = tmp_path / f"a.{container}"
    assert seconds_in(memo.read_bytes()) == pytest.approx(len(speech) / 16000 + 35, abs=0.1)
    with Gate(gate.settings, in_memory=True) as other:
        clean = other.enroll("clean", speech, 16000).speech_seconds
        assert other.enroll("ben", memo).speech_seconds == pytest.approx(clean, rel=0.15)


def id3_tag(picture):
    frame = b"\0image/png\0\3\0" + picture
    content = b"APIC" + len(frame).to_bytes(4) + bytes(2) + frame
    return b"ID3\3\0\0" + bytes(len(content) >> shift & 127 for shift in (21, 14, 7, 0)) + content


def ape_tag(content):
    start = b"APETAGEX" + b"".join(number.to_bytes(4, "little") for number in (2000, len(content) + 32, 1))
    return start + b"\0\0\0\xa0" + bytes(8) + content + start + b"\0\0\0\x80" + bytes(8)


COVER = np.random.default_rng(0).bytes(300_000)  # a compressed picture looks like noise


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (id3_tag(COVER[:2000]), b""),
        (id3_tag(COVER), b""),
        (id3_tag(COVER), b"TAG" + bytes(125)),
        (b"", ape_tag(COVER)),
    ],
    ids=["small cover", "cover", "cover and ID3v1", "cover in an APE tag"],
)
def test_the_tags_between_joined_mp3s_are_not_damage(gate, folder, before, after):
    one = (folder / "no-length.mp3").read_bytes()
    joined = (before + one + after) * 4
    assert seconds_in(joined) == pytest.approx(4 * seconds_in(one), abs=0.3)
    assert gate.verify(io.BytesIO(joined)).speaker == "ben"


@pytest.fixture(scope="module")
def memos(tmp_path_factory):
    """Returns a folder with 21 s of ben in several formats."""
    folder = tmp_path_factory.mktemp("memos")
    soundfile.write(folder / "a.flac", audio(voice("ben-enrol")), 16000)
    shell(folder, "ffmpeg -i a.flac a.m4a a.mp3 a.aac a.ogg")
    return folder


def overwritten(path, starts, share):
    data, random = bytearray(path.read_bytes()), np.random.default_rng(0)
    size = int(len(data) * share)
    for start in (int(len(data) * each) for each in starts):
        data[start : start + size] = random.bytes(size)
    return bytes(data)


@pytest.mark.parametrize("name", ["a.m4a", "a.mp3", "a.aac", "a.flac", "a.ogg"])
def test_a_file_that_has_lost_half_its_audio_is_refused_with_the_amount(memos, name):
    with pytest.raises(AudioError, match=r"damaged: about \d+ s") as refusal:
        seconds_in(overwritten(memos / name, [0.25], 0.5))
    # FFmpeg's AAC reader skips most of the damage without an error, so the amount is not known.
    if name != "a.aac":
        assert 10 <= int(str(refusal.value).split("about ")[1].split()[0]) <= 12


@pytest.mark.parametrize(("name", "faults"), [("a.m4a", 5), ("a.mp3", 5), ("a.aac", 5), ("a.flac", 1), ("a.ogg", 1)])
def test_small_faults_are_passed_over(gate, memos, name, faults):
    data = overwritten(memos / name, np.linspace(0.2, 0.8, faults), 0.004)
    assert 19 < seconds_in(data) < 21.5
    assert gate.verify(io.BytesIO(data)).speaker == "ben"


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_padding_after_the_sound_is_not_damage(folder, filler):
    data = (folder / "no-length.mp3").read_bytes()
    assert seconds_in(data + filler * 200_000) == pytest.approx(seconds_in(data), abs=0.1)


def test_a_track_that_cannot_be_decoded_gives_way_to_one_that_can(gate, folder):
    shell(
        folder,
        "ffmpeg -i a.flac -map 0 -map 0 -c:a:0 pcm_s24be -ac:a:0 4 -c:a:1 aac -f mov two.qta",
        "ffmpeg -i a.flac -c:a pcm_s24be -f mov one.bin",
        f"ffmpeg {PICTURE} -c:v mpeg4 -f mp4 silent.bin",
    )
    for path in (folder / "two.qta", folder / "one.bin"):
        path.write_bytes(path.read_bytes().replace(b"in24", b"zzzz"))
    assert gate.verify(folder / "two.qta").speaker == "ben"
    for name, cause in {"one.bin": "codec that cannot be decoded", "silent.bin": "no sound track"}.items():
        with pytest.raises(AudioError, match=cause):
            read_file(folder / name)
    assert is_recording(folder / "one.bin")
    assert not is_recording(folder / "silent.bin")


@pytest.fixture
def web(folder):
    """Serves the folder on loopback. Yields the server's address, and the list of paths that it is asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def log_message(self, *_):
            asked.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


MANIFESTS = {
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n",
    "list.ffconcat": "ffconcat version 1.0\nfile '{}'\n",
    "list.mpd": """<?xml version="1.0"?>
        <MPD xmlns="urn:mpeg:dash:schema:mpd:2011" profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"
            type="static" mediaPresentationDuration="PT4S">
          <Period><AdaptationSet contentType="audio" mimeType="audio/mp4">
            <Representation id="0" bandwidth="64000"><BaseURL>{}</BaseURL></Representation>
          </AdaptationSet></Period>
        </MPD>""",
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_opens_no_other_file_and_no_address(folder, web, monkeypatch, name):
    monkeypatch.chdir(folder)
    address, asked = web
    for target in (f"{address}/memo.m4a", "memo.m4a", folder / "memo.m4a", f"file:{folder}/memo.m4a"):
        (folder / name).write_text(MANIFESTS[name].format(target))
        upload = io.BytesIO((folder / name).read_bytes())
        upload.name = name
        for manifest in (folder / name, upload):
            with pytest.raises(AudioError, match="not audio"):
                read_file(manifest)
        assert not is_recording(folder / name)
        assert asked == []


def add_other_files(folder):
    shutil.copy(PROJECT / "docs/watch.png", folder / "photo.png")
    # Text in UTF-16 starts with the same bytes as an MP3 frame.
    (folder / "notes.txt").write_text("Signed the form.\n" * 500, "utf-16")
    (folder / "empty").touch()
    os.mkfifo(folder / "pipe")


def test_content_decides_what_a_folder_of_people_enrols(site, memos):
    (people := site.folder / "people").joinpath("ada").mkdir(parents=True)
    shutil.copy(voice("ada-enrol"), people / "ada/New Recording")
    shutil.copy(memos / "a.m4a", people / "ben.bin")
    (people / "cy.qta").write_bytes((memos / "a.m4a").read_bytes()[:10_000])
    for place in (people, people / "ada"):
        add_other_files(place)

    done = site.run("enroll", "--folder", people)
    assert done.stdout.endswith("2 enrolled, 4 skipped, 1 failed.\n")
    assert [each["speaker"] for each in site.verify(voice("ada-try"), voice("ben-try"))] == ["ada", "ben"]
    assert "cy.qta is damaged" in done.stderr
    for name in ("photo.png", "notes.txt", "empty", "pipe"):
        assert f"Skipped '{name}': not a recording." in done.stdout
        assert f"ada: Left out '{name}': not a recording." in done.stderr


@pytest.mark.slow
def test_content_decides_what_is_evaluated(site, folder):
    root = site.folder / "recordings"
    for name, recording in {
        "ada/enroll/first": voice("ada-enrol"),
        "ada/test/1.dat": voice("ada-try"),
        "ada/.trash/1.ogg": voice("ben-try"),
        "ben/enroll/1.ogg": voice("ben-enrol"),
        "ben/old.wav/1.qta": folder / "memo.qta",
    }.items():
        (root / name).parent.mkdir(parents=True)
        shutil.copy(recording, root / name)
    add_other_files(root / "ada/enroll")
    add_other_files(root / "ben")
    assert [(each.enrol, each.tests) for each in find_speakers(root)] == [
        ([root / "ada/enroll/first"], [root / "ada/test/1.dat"]),
        ([root / "ben/enroll/1.ogg"], [root / "ben/old.wav/1.qta"]),
    ]
    evaluated, tuned = site.run("evaluate", root), site.run("tune", root)
    assert "2 attempts by 2 speakers" in evaluated.stdout
    for done in (evaluated, tuned):
        assert "Left out what is not a recording: 'ada/enroll/empty', 'ada/enroll/notes.txt'," in done.stderr
        assert "'ben/empty' and 3 more." in done.stderr

    (root / "ben/2.wav").touch()
    done = site.run("evaluate", root)
    assert done.returncode == 2
    assert "2.wav is damaged or not audio" in done.stderr


def test_a_pipe_is_read(gate, folder):
    os.mkfifo(pipe := folder / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[(folder / "browser.webm").read_bytes()], daemon=True).start()
    assert gate.verify(pipe).speaker == "ben"
    assert low_rate_note(pipe) is None


def test_a_low_rate_is_named_as_a_cause(gate):
    phone = wav(soxr.resample(audio(voice("ben-enrol")), 16000, 8000), 8000)
    phone.name = "phone.wav"
    with Gate(gate.settings, in_memory=True) as other:
        assert "phone.wav is sampled at only 8000 Hz" in other.enroll("ben", phone).notes[0]
