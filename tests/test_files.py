"""Audio as people really have it gives the clean file's decision, and anything else gets one clear line."""

import io
import os
import select
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import audio, program, room_tone, voice
from voicegate import AudioError, EnrolmentError, Gate
from voicegate.audio import files
from voicegate.audio.files import low_rate_note, read_file
from voicegate.audio.resample import Resampler
from voicegate.audio.utterance import Blocker
from voicegate.config.file import load_settings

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
    resampler, blocker = Resampler(rate), Blocker()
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
        (Path(__file__).parent.parent / "docs/watch.png", None, "no sound track"),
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
    monkeypatch.setattr("voicegate.audio.vad.VoiceDetector.push", lambda *_: pytest.fail("it was judged"))
    for name in ("no-length.flac", "no-length.mp3", "browser.webm", "cut-off.wav"):
        with pytest.raises(AudioError, match="longer than"):
            gate.verify(folder / name)


def test_a_file_that_was_cut_short_is_read_as_far_as_it_goes(folder):
    whole = len(read_file(folder / "a.flac"))
    for name in ("a.flac", "offset.wav", "no-length.mp3", "browser.webm"):
        data = (folder / name).read_bytes()
        assert 0.5 * whole < len(read_file(io.BytesIO(data[: len(data) * 4 // 5]))) < whole
    with pytest.raises(AudioError, match="damaged"):  # its index comes last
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


def test_a_playlist_opens_no_other_file_and_no_address(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in ("no-length.mp3", f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"):
            for name, text in {
                "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{target}\n#EXT-X-ENDLIST\n",
                "list.wav": f"ffconcat version 1.0\nfile '{target}'\n",
            }.items():
                (folder / name).write_text(text)
                with pytest.raises(AudioError, match="not audio"):
                    read_file(folder / name)
        assert not select.select([server], [], [], 0)[0]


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
