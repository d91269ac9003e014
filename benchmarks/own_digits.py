"""Who gets through a challenge in their own language:  python -m benchmarks.own_digits SPEECH_DIR MODEL

Members enrol three rows through the library, and answer through its session with other takes of the same digits. The
fit used `arabic`. The door of other languages has the speakers of `persian` and `english`, who are in no fit.
"""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args
from unittest import mock

import numpy as np
from scipy.signal import istft, stft

from benchmarks.answers import Said, Stage, at_level
from benchmarks.challenge import answer, attacks, attempt, speed
from benchmarks.common import parser, share
from fitting.output import Row, table
from fitting.own_digits import DigitSpeaker, digit_speakers, joined, seeded_code
from voicegate import EnrolmentError, Gate
from voicegate.audio.spectrum import BANDS, analyse, mel_filters
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.audio.utterance import Block
from voicegate.recognition.digits.english.reader import DigitRecogniser
from voicegate.recognition.digits.own.codebook import DigitCodebooks
from voicegate.recognition.digits.own.features import FRAME
from voicegate.recognition.digits.own.rows import ROWS
from voicegate.recognition.digits.reading import Heard, Reader
from voicegate.recognition.voice.model import Voiceprint
from voicegate.system.settings import Frontend, GateSettings, Settings, VoiceSettings
from voicegate.tools.evaluation.doors import cut_doors

DOOR = 12
PLAINLY, IN_THE_HALL = "says the code plainly", "in the noisy hall"


class People:
    """Some speakers, each enrolled once, from whom any door can be made."""

    def __init__(self, settings: Settings, speakers: Sequence[DigitSpeaker]) -> None:
        self.settings, self.speakers = settings, {each.name: each for each in speakers}
        self._all = Gate(settings, in_memory=True)
        for each in speakers:
            self._all.enroll(each.name, each.rows(), SAMPLE_RATE, digits=ROWS)

    def door(self, names: Sequence[str]) -> Gate:
        gate, model = Gate(self.settings, in_memory=True), self._all.door.roster().groups[0].model
        for name in names:
            gate.store.enrol(name, "new", model.id, self._all.store.voiceprints(name)[0], 0)
        return gate

    def answers(self, names: Sequence[str], each: int, rng: np.random.Generator) -> list[Said]:
        return [_said(self.speakers[name], rng) for name in names for _ in range(each)]


def _said(speaker: DigitSpeaker, rng: np.random.Generator) -> Said:
    words = speaker.words(code := seeded_code(rng), rng)
    level = at_level(np.concatenate(words)).std() / np.concatenate(words).std()
    parts = [level * np.pad(word, (int(SAMPLE_RATE * rng.uniform(0, 0.25)), 0)) for word in words]
    return Said(speaker.name, code, np.concatenate(parts), list(np.cumsum([len(part) for part in parts[:-1]])))


class RememberingRecogniser:
    """The English recogniser's result does not depend on the door, so each sound is read only once."""

    def __init__(self) -> None:
        self._recogniser, self._heard = DigitRecogniser(), {}

    def begin(self, length: int) -> Reader:
        reader, waiting, key = self._recogniser.begin(length), [], length

        def push(block: Block) -> Heard:
            nonlocal key
            key = hash((key, block.samples.tobytes()))
            waiting.append(block)
            while key not in self._heard and waiting:
                heard = reader.push(waiting.pop(0))
                self._heard |= {} if waiting else {key: heard}
            return self._heard[key]

        return mock.Mock(push=push)


def members(doors: dict[str, Gate], people: People, stage: Stage, takes: int, manners: Sequence[str]) -> Iterator[Row]:
    for title in manners:
        cells = []
        for gate in doors.values():
            each = takes if title in (PLAINLY, IN_THE_HALL) else 2
            answers = people.answers([member.name for member in gate.members()], each, stage.rng)
            tries = [(said, answer(gate, stage, answers, said, stage.manners()[title])) for said in answers]
            cells += [
                share(sum(each[at].speaker == said.speaker for said, each in tries), len(tries)) for at in (0, -1)
            ]
        yield title, *cells


def strangers(people: People, stage: Stage, takes: int) -> Iterator[Row]:
    """Everyone answers at every door that they do not belong to, half of the time in the hall."""
    names = list(people.speakers)
    groups = {"Arabic": names[:20], "other languages": names[20:]}
    for title, group in groups.items():
        answers, cells = people.answers(group, takes, stage.rng), []
        sounds = [stage.manners()[(PLAINLY, IN_THE_HALL)[index % 2]](said) for index, said in enumerate(answers)]
        turns = [(said.code, sound.copy) for said, sound in zip(answers, sounds, strict=True)]
        # A door of 20 needs more people than a group has, so half of it comes from the other group.
        others = [name for name in names if name not in group][:10]
        large = [list(map(str, stage.rng.choice(group, 10, replace=False))) + others for _ in range(6)]
        for doors in (cut_doors(group, 1), [*cut_doors(group, 4), *cut_doors(group[2:], 4)], large):
            results = [
                attempt(gate, [turn, turns[index // takes * takes + (index + 2) % takes]])
                for door, gate in zip(doors, map(people.door, doors), strict=True)
                for index, turn in enumerate(turns)
                if answers[index].speaker not in door
            ]
            cells.append(share(sum(bool(each[-1].speaker) for each in results), len(results)))
        yield title, *cells


def second_voices(people: People, stage: Stage, pairs: int) -> Iterator[Row]:
    """A second person takes part in an enrolment, and then tries to get in with a code and without."""

    def row(speakers: Sequence[DigitSpeaker], index: int) -> Samples:
        words = [speakers[at % len(speakers)].takes[int(digit)][index] for at, digit in enumerate(ROWS[index])]
        return joined([at_level(word) for word in words], stage.rng, (0.15, 0.4), 0.5)

    def other_speech(speaker: DigitSpeaker) -> Samples:
        return joined([take for digit in speaker.takes for take in digit[1:3]], stage.rng, (0, 0.05))

    ways = {
        "reads one row": lambda own, other: [row([own], 0), row([own], 1), row([other], 2)],
        "reads half of one row": lambda own, other: [row([own], 0), row([own], 1), row([own, other], 2)],
        "reads a third of each row": lambda own, other: [row([own, own, other], index) for index in range(3)],
        "gives the other speech": lambda own, other: [*own.rows(), other_speech(other)],
    }
    speakers = list(people.speakers.values())
    for title, make in ways.items():
        refused = admitted = tried = 0
        for own, other in [(speakers[at], speakers[at + 1]) for at in (*range(pairs - 8), *range(20, 28))]:
            gate, audio = Gate(people.settings, in_memory=True), make(own, other)
            try:
                gate.enroll("member", audio, SAMPLE_RATE, digits=[*ROWS, None][: len(audio)])
            except EnrolmentError:
                refused += 1
                continue
            for said in (answers := people.answers([other.name], 4, stage.rng)):
                in_by_code = answer(gate, stage, answers, said, stage.manners()[PLAINLY])[-1].speaker
                admitted += bool(in_by_code) + gate.verify(stage.quietly(said.samples), SAMPLE_RATE).accepted
                tried += 2
        yield title, f"{refused}/{pairs}", f"{admitted}/{tried}"


def synthesised(voiceprint: Voiceprint, code: str, rng: np.random.Generator) -> Samples:
    """Says a code as someone with a stolen store could: a buzz at the member's pitch, shaped by the states."""
    (codebooks,), words = DigitCodebooks.of_voiceprints([voiceprint]), []
    for digit in map(int, code):
        time = np.arange(int(codebooks.frames[digit]) * FRAME) / SAMPLE_RATE
        pulses = np.diff(np.floor(time * np.exp(voiceprint["log_pitch"][0])), prepend=0)
        buzz = (pulses + rng.normal(0, 0.02, len(time))).astype(np.float32)
        gains = np.sqrt(np.exp(codebooks.states[digit]) / analyse(buzz).bands.mean(axis=0))
        filters, spectrum = mel_filters(BANDS, 512, SAMPLE_RATE, 80, 7400), stft(buzz, nperseg=512, noverlap=384)[2]
        states = np.linspace(0, len(gains), spectrum.shape[1], endpoint=False, dtype=int)
        words.append(istft(spectrum * (filters @ gains[states].T), nperseg=512, noverlap=384)[1])
    return joined(words, rng)


def stolen_store(gate: Gate, rng: np.random.Generator) -> Row:
    codes = [(member.name, seeded_code(rng), seeded_code(rng)) for member in gate.members() for _ in range(2)]
    results = [
        attempt(gate, [(code, synthesised(gate.store.voiceprints(name)[0], code, rng).copy) for code in both])
        for name, *both in codes
    ]
    return "digits synthesised from the store", share(sum(bool(each[-1].speaker) for each in results), len(results))


def attack_door(people: People, stage: Stage, inside: Sequence[str], outside: Sequence[str], trials: int) -> None:
    own, others = (people.answers(names, 6, stage.rng) for names in (inside, outside))
    recordings = [
        np.concatenate([take for digit in people.speakers[name].takes for take in digit[3:5]]) for name in inside
    ]
    attacks(people.door(inside), stage, own, others, recordings, trials)


def measure(root: Path, settings: Settings, only: Sequence[str], takes: int, trials: int) -> None:
    languages = ("arabic", "persian", "english")
    people, stage = People(settings, [each for it in languages for each in digit_speakers(root, it)]), Stage(root)
    names, frontend = list(people.speakers), settings.voice.frontend
    doors = {"Arabic": people.door(names[:DOOR]), "other languages": people.door(names[20:])}
    if "members" in only:
        manners = list(stage.manners()) if frontend == "neural" else [PLAINLY, IN_THE_HALL]
        headings = [heading for title in doors for heading in (f"{title}: first code", "with a second")]
        table([f"`{frontend}`: the member", *headings], members(doors, people, stage, takes, manners))
        speed(doors["Arabic"], stage, people.answers(names[:DOOR], 2, stage.rng))
    if "second" in only:
        table([f"`{frontend}`: a second person", "refused", "they get in"], second_voices(people, stage, 20))
    if "stolen" in only:
        table([f"`{frontend}`: attack", "accepted"], [stolen_store(doors["Arabic"], stage.rng)])
    if "attacks" in only:
        attack_door(people, stage, names[:DOOR], names[DOOR:20], trials)
    if "other-attacks" in only:  # a stranger must speak a member's language, so every other speaker is one
        attack_door(people, stage, names[21::2], names[20::2], trials)
    if "strangers" in only:
        with mock.patch("voicegate.gate.session._recogniser", functools.cache(RememberingRecogniser)):
            table([f"`{frontend}`: strangers in", "doors of 1", "of 4", "of 20"], strangers(people, stage, takes))


def main() -> None:
    arguments = parser(__doc__)
    tables = ["members", "second", "stolen", "attacks", "other-attacks", "strangers"]
    arguments.add_argument("--only", nargs="+", choices=tables, default=tables)
    arguments.add_argument("--frontends", nargs="+", default=list(get_args(Frontend)))
    arguments.add_argument("--takes", type=int, default=8, help="answers of each speaker")
    arguments.add_argument("--trials", type=int, default=500, help="of each attack")
    options = arguments.parse_args()
    for frontend in options.frontends:
        voice = VoiceSettings(frontend=frontend, model=options.model)
        settings = Settings(gate=GateSettings(mode="challenge"), voice=voice)
        measure(options.speech, settings, options.only, options.takes, options.trials)


if __name__ == "__main__":
    main()
