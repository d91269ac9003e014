"""Who gets in through a loudspeaker, and who is wrongly taken for one:  python -m benchmarks.playback SPEECH_DIR MODEL

Doors of four stand in measured rooms with noise. No speaker, room, noise clip or loudspeaker here is in the fit.
Everything goes through the library, with default settings.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from msgspec import structs
from scipy.signal import fftconvolve

from benchmarks.challenge import attempt
from benchmarks.common import parser, share
from fitting import loudspeakers
from fitting.doorways import NO_ROOM, Choice, Doorway, Sound, half_of, noises_of, pick, rooms_of, with_a_word
from fitting.loudspeakers import distorted, filtered, low_shelf
from fitting.output import table
from fitting.own_digits import digit_speakers, seeded_code
from voicegate import EnrolmentError, Gate
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.audio.utterance import utterances_in
from voicegate.recognition.digits.own.rows import ROWS
from voicegate.recognition.playback.check import LowEnd
from voicegate.system.settings import Frontend, GateSettings, Settings, VoiceSettings
from voicegate.tools.evaluation.corpus import Speaker

SETS = ("office", "children", "learners", "chapters", "aroused")
ENROLMENT_SNR, ATTEMPT_SNR = 30, (15, 30)
MOST_ATTEMPTS = 4
"""So many of each speaker's attempts are played in each way. All of them are tried live."""

Tallies = dict[tuple[str, str], Counter[str]]
"""By row and by set, how many attempts ended for each reason."""


class Attacker:
    """An attacker has the measured loudspeakers, and a few tricks."""

    def __init__(self, root: Path, rng: np.random.Generator) -> None:
        self._rng = rng
        self._responses = {path.stem: read_file(path) for path in sorted(root.glob("*loudspeakers/*.flac"))}
        self._talk = [read_file(path) for path in sorted(root.glob("strangers/*/0.flac"))[:40]]

    def _through(self, samples: Samples, *kinds: str) -> Samples:
        response = pick(self._rng, [each for name, each in self._responses.items() if name.startswith(kinds)])
        return fftconvolve(samples, response)[: len(samples)]

    def _small(self, samples: Samples) -> Samples:
        return self._through(samples, "smartphone", "laptop")

    def _boosted(self, samples: Samples) -> Samples:
        """An equaliser adds 6 to 15 dB of bass, and the amplifier then clips softly."""
        boost = low_shelf(self._rng.uniform(200, 400), self._rng.uniform(6, 15))
        return self._small(distorted(filtered(samples, boost), self._rng.uniform(1.5, 6)))

    def ways(self) -> dict[str, tuple[Callable[[Samples], Samples], Sound | None]]:
        """Each way to play a recording, with any sound that goes on beside it. "Small" is the phone or a laptop."""
        return {
            "the phone": (lambda it: self._through(it, "smartphone"), None),
            "the laptops": (lambda it: self._through(it, "laptop"), None),
            "small, with a bass boost": (self._boosted, None),
            "small, with a hum": (self._small, loudspeakers.hum),
            "small, with a rumble": (self._small, loudspeakers.rumble),
            "small, with someone humming": (self._small, loudspeakers.humming),
            "small, with a stranger's word": (
                lambda it: with_a_word(self._small(it), pick(self._rng, self._talk), self._rng),
                None,
            ),
            "the pocket amplifier": (lambda it: self._through(it, "pocket"), None),
            "the monitor": (lambda it: self._through(it, "floor"), None),
        }


def fours(people: Sequence[Choice]) -> list[Sequence[Choice]]:
    return [people[start : start + 4] for start in range(0, len(people) - 3, 4)]


def enrolled_door(
    settings: Settings, members: Sequence[Speaker], doorways: Sequence[Doorway], rng: np.random.Generator
) -> Gate:
    """Each member enrols at their own doorway. Anyone whom the gate refuses is left out."""
    gate = Gate(settings, in_memory=True)
    for member, doorway in zip(members, doorways, strict=True):
        try:
            heard = doorway.hear(np.concatenate(member.enrol)[: 20 * SAMPLE_RATE], ENROLMENT_SNR, rng)
            gate.enroll(member.name, heard, SAMPLE_RATE)
        except EnrolmentError as error:
            print(member.name, error)
    return gate


def listen_mode(root: Path, settings: Settings, sets: Sequence[str], seed: int) -> Tallies:
    rng, tallies = np.random.default_rng(seed), defaultdict(Counter)
    rooms, noises, attacker = rooms_of(root, False), noises_of(root, False), Attacker(root, rng)
    doors = [(name, door) for name in sets for door in fours(half_of(root, name, False))]
    for index, (name, members) in enumerate(doors):
        here = Doorway(rooms[(index + seed) % len(rooms)], noises)
        doorbell = replace(here, microphone=loudspeakers.doorbell(rng))
        memos = [Doorway(NO_ROOM, noises, loudspeakers.microphone(rng)) for _ in members]

        def tally(row: str, gate: Gate, who: Sequence[Speaker], hear: Callable[[Samples], Samples], most: int) -> None:
            enrolled = {member.name for member in gate.members()}
            tests = (test for member in who if member.name in enrolled for test in member.tests[:most])
            for decision in (gate.verify(hear(test), SAMPLE_RATE) for test in tests):
                tallies[row, name][decision.reason] += 1  # noqa: B023
                tallies[row, name]["checked"] += decision.accepted and decision.playback_checked  # noqa: B023

        def at(doorway: Doorway, play: Callable[[Samples], Samples] = np.copy, beside: Sound | None = None) -> Callable:
            return lambda samples: doorway.hear(play(samples), rng.uniform(*ATTEMPT_SNR), rng, beside)

        gate, phone = enrolled_door(settings, members, [here] * 4, rng), attacker.ways()["the phone"]
        tally("live", gate, members, at(here), 32)
        tally("live, a step back", gate, members, at(here.a_step_back(rng)), MOST_ATTEMPTS)
        tally("live, in wind", gate, members, at(here, beside=loudspeakers.rumble), MOST_ATTEMPTS)
        for title, way in attacker.ways().items():
            tally(title, gate, members, at(here, *way), MOST_ATTEMPTS)
        if name == "aroused":
            continue
        for title, enrolled_at, tried_at, who in (
            ("two of four enrolled from memos", [*memos[:2], here, here], here, members[:2]),
            ("all enrolled from memos", memos, here, members),
            ("enrolled and tried at a doorbell", [doorbell] * 4, doorbell, members),
            ("enrolled from memos, tried at a doorbell", memos, doorbell, members),
        ):
            gate = enrolled_door(settings, members, enrolled_at, rng)
            tally(f"live, {title}", gate, who, at(tried_at), 2 * MOST_ATTEMPTS)
            tally(f"the phone, {title}", gate, who, at(tried_at, *phone), MOST_ATTEMPTS // 2)
    return tallies


def challenge_mode(root: Path, settings: Settings, seed: int) -> Tallies:
    """Members answer with their own digits, and an attacker has spliced those digits into the right code."""
    rng, tallies = np.random.default_rng(seed), defaultdict(Counter)
    rooms, noises, attacker = rooms_of(root, False), noises_of(root, False), Attacker(root, rng)
    settings = structs.replace(settings, gate=GateSettings(mode="challenge"))
    everyone = [
        *digit_speakers(root, "arabic")[1::2],
        *digit_speakers(root, "english"),
        *digit_speakers(root, "persian"),
    ]
    for index, members in enumerate(fours(everyone)):
        here, gate = Doorway(rooms[(2 * index + seed) % len(rooms)], noises), Gate(settings, in_memory=True)
        for member in members:
            try:
                rows = [here.hear(row, ENROLMENT_SNR, rng) for row in member.rows()]
                gate.enroll(member.name, rows, SAMPLE_RATE, digits=ROWS)
            except EnrolmentError as error:
                print(member.name, error)
                continue
        ways = {"live": (np.copy, None), **attacker.ways()}
        del ways["small, with a stranger's word"]  # only the speech that carries the code is scored
        for member in (each for each in members if gate.store.find(each.name)):
            for title, (play, beside) in ways.items():
                for _ in range(MOST_ATTEMPTS * (2 if title == "live" else 1) // 2):
                    codes = seeded_code(rng), seeded_code(rng)
                    said = (play(member.answer(code, rng)[: -3 * SAMPLE_RATE]) for code in codes)
                    sounds = [here.hear(each, rng.uniform(*ATTEMPT_SNR), rng, beside, tail=2) for each in said]
                    turns = [(code, sound.copy) for code, sound in zip(codes, sounds, strict=True)]
                    tallies[title, "own digits"][attempt(gate, turns)[-1].reason] += 1
    return tallies


def rows_of(tallies: Tallies) -> Iterator[list[str]]:
    """`aroused` has a row of its own when it is live. The worst set is the one with most of the wrong outcome."""
    by_row: dict[str, dict[str, Counter[str]]] = defaultdict(dict)
    for (row, name), tally in tallies.items():
        by_row[f"{row}, `aroused`" if name == "aroused" and row.startswith("live") else row][name] = tally
    for row, sets in by_row.items():
        wrong, total = "playback" if row.startswith("live") else "match", sum(sets.values(), Counter())
        rates = {name: each[wrong] / _attempts(each) for name, each in sets.items()}
        worst = max(rates, key=rates.__getitem__)
        cells = [share(total[reason], _attempts(total)) for reason in ("match", "playback")]
        checked = f"{total['checked']}/{total['match']}" if total["checked"] else ""
        yield [row, *cells, f"`{worst}`: {rates[worst]:.1%}" if len(sets) > 1 and rates[worst] else "", checked]


def _attempts(tally: Counter[str]) -> int:
    return tally.total() - tally["checked"]


def cost(root: Path, settings: Settings) -> str:
    """The CPU time of one check of a whole attempt. An attempt has one check, unless an early one is in doubt."""
    gate, speakers, times = Gate(settings, in_memory=True), half_of(root, "office", False), []
    gate.enroll("member", speakers[0].enrol, SAMPLE_RATE)
    roster = gate.door.roster()
    for utterance in (each for speaker in speakers for test in speaker.tests for each in utterances_in(test)):
        if utterance.speech_seconds >= 1:
            began = time.process_time()
            LowEnd.of(utterance).playback_log_odds(roster.references["member"], roster.microphone)
            times.append(1000 * (time.process_time() - began))
    return "One check takes {:.2f} ms of CPU, and {:.2f} ms at the 95th percentile.".format(
        *np.percentile(times, [50, 95])
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--frontends", nargs="+", default=list(get_args(Frontend)))
    arguments.add_argument("--only", nargs="+", default=[*SETS, "challenge"])
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    headings = ["get in", "taken for playback", "worst set", "accepts that were checked"]
    for frontend in options.frontends:
        settings = Settings(voice=VoiceSettings(frontend=frontend, model=options.model))
        tallies = listen_mode(options.speech, settings, [name for name in SETS if name in options.only], options.seed)
        table([f"`{frontend}`, listen mode", *headings], rows_of(tallies))
        if "challenge" in options.only:
            rows = (row[:3] for row in rows_of(challenge_mode(options.speech, settings, options.seed)))
            table([f"`{frontend}`, with the right code", *headings[:2]], rows)
        print(cost(options.speech, settings))


if __name__ == "__main__":
    main()
