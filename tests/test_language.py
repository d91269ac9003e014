"""The gate speaks the household's language, or the owner's recordings, and takes none of those voices for an answer."""

import subprocess

import numpy as np
import pytest
import soundfile

from fitting.populations import through
from scripts.update_translations import write_template
from tests.parts import assert_refused, program, room_tone, voice
from tests.test_own_digits import CODE, people, rows, said
from voicegate import VoicegateError
from voicegate.audio.voice_activity import BLOCK
from voicegate.client import Decision, Status
from voicegate.daemon import recorded_prompts
from voicegate.daemon.echo import LATEST_ECHO
from voicegate.daemon.gate_voice import GateVoice
from voicegate.daemon.prompts import PHRASES, Prompts, shipped_prompts
from voicegate.gate.session import DaemonHooks, Session
from voicegate.recognition.digits.own.rows import ROWS
from voicegate.system.language import CATALOGUES
from voicegate.web.kiosk.screen import Screen

LANGUAGES = ["de", "es", "fr"]


def test_every_text_is_translated_and_compiled(tmp_path):
    program("xgettext")
    write_template(template := tmp_path / "texts.pot")
    for language in LANGUAGES:
        catalogue = CATALOGUES / language / "LC_MESSAGES/voicegate.po"
        subprocess.run(["msgcmp", catalogue, template], check=True)
        compiled = subprocess.check_output(["msgfmt", "--check-format", "-o", "-", catalogue])
        assert compiled == catalogue.with_suffix(".mo").read_bytes(), "run python -m scripts.update_translations"


def test_the_kiosk_and_the_enrolment_speak_german(site):
    screen = Screen(language="de")
    screen.update(Status(mode="challenge", members=1))
    screen.update(Decision(decision="reject", speaker=None, reason="locked_out", retry_after=90))
    assert (screen.content().title, screen.content().detail) == ("Zu viele Versuche", "Bitte 2 Minuten warten")
    with site.set(gate={"language": "de_AT"}).open() as gate:
        step = next(gate.begin_enrolment("ada").listen([room_tone(0.1)])).step
    assert (step.heading, step.instruction[:23]) == ("Schritt 1 von 6.", "Lesen Sie diese Ziffern")
    assert_refused(site.set(gate={"language": "Dutch"}).run("list"), '"de" or "es"')


class Doorbell:
    """It plays each sound back into its own microphone, 2 s late and through G.711."""

    is_remote = is_present = True

    def __init__(self):
        self.heard, self.position = room_tone(60), 0

    def add(self, samples, delay):
        self.heard[self.position + int(16000 * delay) :][: len(samples)] += samples

    def play(self, samples):
        self.add(0.4 * through("g711", samples, None), 2)


def run_doorbell(gate, language, recorded=None, answer=None):
    """Returns the reasons of the decisions, and how many codes were drawn."""
    doorbell, events = Doorbell(), []
    speaker = GateVoice(doorbell, language, recorded)
    session = Session(
        gate.door, 16000, lambda: CODE, DaemonHooks(say_code=speaker.say_code, is_prompt=speaker.echo.is_prompt)
    )
    seconds = (events := session.request())[0].prompt_seconds
    if answer is not None:
        doorbell.add(answer, seconds - 0.6)
    for doorbell.position in range(0, int((seconds + 12) * 16000), BLOCK):
        hears_itself = speaker.echo.is_audible
        new = session.hear(speaker.echo.clean(doorbell.heard[doorbell.position :][:BLOCK]), hears_itself)
        if new and not session.open_code:
            speaker.give_feedback(new)
        events += new
    return [each.reason for each in events if each.topic == "decision"], sum(it.topic == "challenge" for it in events)


@pytest.fixture
def arabic_door(site, speech):
    with site.set(gate={"mode": "challenge"}, challenge={"seconds": 7}).open() as gate:
        gate.enroll("amal", rows("amal"), 16000, digits=ROWS)
    return site


def arabic_prompts(name):
    takes = people()[name].takes
    words = {str(digit): takes[digit][4] for digit in range(10)}
    phrases = {key: np.concatenate([takes[at][5], takes[at - 3][6]]) for at, key in enumerate(list(PHRASES)[:8])}
    clips = phrases | {"say": takes[1][7], "again": takes[2][7]} | words
    return Prompts({key: recorded_prompts.as_clip(key, clips[key]) for key in PHRASES})


@pytest.mark.parametrize("language", ["en", *LANGUAGES, "recorded"])
@pytest.mark.slow
def test_a_prompt_that_comes_back_late_is_no_answer_no_failure_and_no_greeting(arabic_door, language):
    voices = ("en", arabic_prompts("stranger")) if language == "recorded" else (language, None)
    with arabic_door.open() as gate:
        assert run_doorbell(gate, *voices) == (["timeout"], 1)
        assert run_doorbell(gate, *voices, answer=said("amal", CODE)) == (["match"], 1)


def test_prompts_are_recorded_one_by_one_and_never_in_a_members_voice(arabic_door):
    def record(prompts):
        spoken = [part for clip in prompts.clips.values() for part in (clip / 3, np.zeros(24_000, np.float32))]
        heard, asked = np.concatenate([np.zeros(8000, np.float32), *spoken]), []
        chunks = [heard + room_tone(len(heard) / 16000 + 1)[: len(heard)]]
        return recorded_prompts.from_microphone(chunks, roster, lambda text, _: asked.append(text)), asked

    with arabic_door.open() as gate:
        roster = gate.door.roster()
        recorded, asked = record(shipped_prompts("fr"))
        assert asked == list(PHRASES.values())
        assert all(
            abs(len(recorded.clips[key]) - len(clip)) < 3000 for key, clip in shipped_prompts("fr").clips.items()
        )
        with pytest.raises(VoicegateError, match="sounds like 'amal'"):
            recorded_prompts.save(gate.settings, record(arabic_prompts("amal"))[0], roster)
        assert recorded_prompts.load(gate.settings) is None


def test_recorded_prompts_are_spoken_until_their_speaker_becomes_a_member(site, speech):
    (folder := site.folder / "recordings").mkdir()
    for key, clip in list(arabic_prompts("amal").clips.items())[1:]:
        soundfile.write(folder / f"{key.upper()}.flac", np.pad(clip, 8000), 16000)
    assert_refused(site.run("prompts", "record", "--folder", folder), "no recording of wrong_code")
    soundfile.write(folder / "wrong_code.wav", arabic_prompts("amal").clips["wrong_code"], 16000)
    site.ok("prompts", "record", "--folder", folder)
    site.set(gate={"mode": "challenge"}, loudspeaker={"command": ["true"]})
    with site.open() as gate:
        gate.enroll("ben", voice("ben-enrol"))
        _, subscriber = site.gate(codes=[CODE])
        site.ok("request")
        recorded = subscriber.next("challenge")["prompt_seconds"]
        gate.enroll("amal", rows("amal"), 16000, digits=ROWS)
    assert "'amal'" in subscriber.next("alert", alert="prompts_unsafe")["detail"]
    assert "sound like 'amal'" in site.run("doctor").stdout
    site.ok("request", "--claim", "amal")
    shipped = subscriber.next("challenge")["prompt_seconds"]
    assert (
        shipped == pytest.approx(len(shipped_prompts().code(CODE).samples) / 16000 + LATEST_ECHO, abs=0.01) != recorded
    )
    assert "erased" in site.ok("prompts", "reset")
