"""Who gets through a challenge, and how soon:  python -m benchmarks.challenge SPEECH_DIR MODEL

It drives the library's session at a door of 30 `office` speakers. Those who answer are the ones whom the recogniser
was not fitted on. A second code is answered with another of the speaker's strings, in the same manner.
"""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.answers import Manner, Said, Stage, at_level, silence, unheard_answers
from benchmarks.common import parser, share
from fitting.digits.corpus import read
from fitting.english_answers import strings_of
from fitting.output import table
from voicegate import Gate
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.audio.voice_activity import BLOCK
from voicegate.daemon.echo import EchoFilter
from voicegate.daemon.echo_canceller import FRAME, EchoCanceller
from voicegate.daemon.prompts import shipped_prompts
from voicegate.decision.allowances import Charge, CodeAllowance
from voicegate.gate.session import DaemonHooks, Session
from voicegate.recognition.digits.codes import random_code
from voicegate.tools.evaluation.corpus import Speaker, find_speakers

DOOR = 30

Reply = tuple[str, Callable[[], Samples]]
"""A code that the gate is made to draw, and a function that makes what it then hears."""


class Result(NamedTuple):
    """How one code ended."""

    speaker: str | None
    reason: str
    seconds: float
    """Of audio, until the decision."""
    cpu: list[float]
    """For each block."""


@contextlib.contextmanager
def door_of(speakers: Sequence[Speaker], model: Path) -> Iterator[Gate]:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.toml")
        config.write_text(f'[store]\ndir = "store"\n[voice]\nmodel = "{model.resolve()}"\n[gate]\nmode = "challenge"')
        with Gate.open(config) as gate:
            for each in speakers:
                gate.enroll(each.name, list(each.enrol))
            yield gate


def attempt(gate: Gate, turns: Sequence[Reply], spoken: bool = False) -> list[Result]:
    """Gives a result for each code. With `spoken`, the audio goes through the daemon's echo filter."""
    codes = itertools.cycle([code for code, _ in turns])
    echo, outcomes = EchoFilter(), []
    hooks = DaemonHooks(
        say_code=lambda code, _: echo.expect_code(shipped_prompts().code(code)) or 0, is_prompt=echo.is_prompt
    )
    session = Session(gate.door, SAMPLE_RATE, lambda: next(codes), hooks if spoken else None)
    session.request()
    for _, make_audio in turns:
        cpu, decisions, samples = [], [], make_audio()
        for start in range(0, len(samples), BLOCK):
            began = time.process_time()
            hears_itself = echo.is_audible
            events = session.hear(echo.clean(samples[start : start + BLOCK]), hears_itself)
            cpu.append(time.process_time() - began)
            if decisions := [event for event in events if event.topic == "decision"]:
                break
        decision = decisions[0] if decisions else next(e for e in session.finish() if e.topic == "decision")
        outcomes.append(Result(decision.speaker, decision.reason, len(cpu) * BLOCK / SAMPLE_RATE, cpu))
        if decision.reason != "second_code" or not decisions:  # `finish` has ended the second code too
            break
    return outcomes


def answer(
    gate: Gate, stage: Stage, answers: list[Said], said: Said, manner: Manner, spoken: bool = False
) -> list[Result]:
    second = stage.pick([each for each in answers if each.speaker == said.speaker and each is not said] or [said])
    return attempt(gate, [(each.code, lambda each=each: manner(each)) for each in (said, second)], spoken)


def members(title_of_doors: str, gates: Sequence[Gate], stage: Stage, answers: list[Said], takes: int) -> None:
    gate_of = {member.name: gate for gate in gates for member in gate.members()}
    manners = stage.manners() | {
        "begins 1 s into the prompt": lambda said: stage.during_the_prompt(said, 1.0),
        "begins 0.7 s before its end": lambda said: stage.during_the_prompt(said, _prompt_seconds(said) - 0.7),
    }
    rows = []
    for title, manner in manners.items():
        repeats = 4 * takes if "hall" in title else takes  # the draw of the noise matters more than the answer
        tries = [
            (said, answer(gate_of[said.speaker], stage, answers, said, manner, "begins" in title))
            for said in answers * repeats
        ]
        first, either = (sum(each[at].speaker == said.speaker for said, each in tries) for at in (0, -1))
        rows.append([title, share(first, len(tries)), share(either, len(tries))])
    table([f"the member, {title_of_doors}", "in on the first code", "in"], rows)


def busy_door(title_of_doors: str, gates: Sequence[Gate], stage: Stage, answers: list[Said], takes: int) -> None:
    """Unanswered codes have used up part of the door's allowance, or all of it. One reading is what six digits get."""
    gate_of = {member.name: gate for gate in gates for member in gate.members()}
    rows = []
    for title in ("says the code plainly", "with talk 20 dB below, which never pauses", "in the noisy hall"):
        manner, cells = stage.manners()[title], []
        for readings in (1, 0):
            with mock.patch.object(CodeAllowance, "charge", return_value=Charge(0.0, 0.0, readings)):
                tries = [
                    (said, answer(gate_of[said.speaker], stage, answers, said, manner)) for said in answers * takes
                ]
            first, either = (sum(each[at].speaker == said.speaker for said, each in tries) for at in (0, -1))
            cells += [share(first, len(tries))] * readings + [share(either, len(tries))]
        rows.append([title, *cells])
    table([f"the member, {title_of_doors}", "one reading: in on the first code", "in", "always two codes: in"], rows)

    def lucky(said: Said) -> bool:
        other = stage.pick([each for each in answers if each.speaker != said.speaker])
        turns = [(each.code, lambda each=each: stage.quietly(each.samples)) for each in (said, other)]
        return attempt(gate_of[said.speaker], turns)[-1].speaker == said.speaker

    with mock.patch.object(CodeAllowance, "charge", return_value=Charge(0.0, 0.0, 0)):
        wins = [lucky(said) for said in answers * 2 * takes]
    title = "a member's answer fits the first code, and another speaker says the second"
    table(["attack", "accepted"], [[title, f"{sum(wins)}/{len(wins)}"]])


def cancellers(gate: Gate, stage: Stage, answers: list[Said]) -> None:
    from pyaec import Aec  # late: only this table needs the two
    from pywebrtc_audio import EchoCanceller as WebrtcCanceller

    def speex() -> SimpleNamespace:
        cancel = Aec(FRAME, 6400, SAMPLE_RATE, enable_preprocess=False).cancel_echo

        def run(*both: Samples) -> Samples:
            pcm = (np.clip(both, -1, 1) * 32767).astype(np.int16).reshape(2, -1, FRAME).tolist()
            return np.array(list(map(cancel, *pcm)), np.float32).ravel() / np.float32(32767)

        return SimpleNamespace(cancel=run)

    def webrtc() -> SimpleNamespace:
        process = WebrtcCanceller().process

        def run(*both: Samples) -> Samples:
            padded = np.pad(both, ((0, 0), (-len(both[0]) % 160, 0))).reshape(2, -1, 160)
            return np.concatenate([both[0][:0], *map(process, *padded)])

        return SimpleNamespace(cancel=run)

    rows, sounds = [], [(said, stage.during_the_prompt(said, 1.0)) for said in answers]
    none = SimpleNamespace(cancel=lambda heard, _: heard)
    for title, make in {"none": lambda: none, "WebRTC": webrtc, "Speex": speex, "voicegate": EchoCanceller}.items():
        with mock.patch("voicegate.daemon.echo.EchoCanceller", make):
            tries = [
                attempt(gate, [(said.code, sound.copy), ("0" * 6, silence(0.1).copy)], True)[0]
                for said, sound in sounds
            ]
        words = sum(each.reason not in ("timeout", "wrong_code") for each in tries)
        near = sum(each.reason in ("match", "second_code") for each in tries)
        rows.append([title, share(words, len(tries)), share(near, len(tries))])
    table(["canceller", "the words passed", "in, or asked for a second code"], rows)


def _prompt_seconds(said: Said) -> float:
    return len(shipped_prompts().code(said.code).samples) / SAMPLE_RATE


def speed(gate: Gate, stage: Stage, answers: list[Said]) -> None:
    delays, after, whole, rates = [], [], [], []
    for said in answers:
        outcome = answer(gate, stage, answers, said, lambda said: stage.quietly(said.samples))[0]
        if outcome.speaker:
            last_digit = stage.LEAD + len(said.samples) / SAMPLE_RATE
            delays.append(outcome.seconds + outcome.cpu[-1] - last_digit)
            after.append(sum(outcome.cpu[min(int(last_digit * SAMPLE_RATE / BLOCK), len(outcome.cpu) - 1) :]))
            whole.append(stage.LEAD + len(said.samples) / SAMPLE_RATE / len(said.code) * 6 + delays[-1])
            rates.append(np.mean(outcome.cpu[:-1]) * SAMPLE_RATE / BLOCK)
    rows = {
        "from the last digit to the decision, s": delays,
        "CPU in that time, ms": np.multiply(after, 1000),
        f"from a touch to the accept, with {stage.LEAD} s to react and six digits, s": whole,
        "CPU for each second of an answer, ms": np.multiply(rates, 1000),
    }
    table(
        ["", "median", "90th percentile"],
        [[row, *np.percentile(each, [50, 90]).round(2)] for row, each in rows.items()],
    )


def attacks(
    gate: Gate, stage: Stage, own: list[Said], strangers: list[Said], recordings: list[Samples], trials: int
) -> None:
    def recording(length: int) -> Samples:
        return at_level(np.resize(np.roll(talk := stage.pick(recordings), -stage.rng.integers(len(talk))), length))

    def recited() -> Samples:
        speaker = stage.pick(own).speaker
        digits = [part for said in own if said.speaker == speaker for part in np.split(said.samples, said.cuts)]
        return np.concatenate([stage.pick(digits) for _ in range(20)])

    def prompt(code: str) -> Samples:
        heard = stage.quietly(silence(delay := stage.pick([0.05, 0.3, 2.0, 2.0, 4.0])), lead=0.6)
        heard += stage.echo(shipped_prompts().code(code).samples, len(heard), delay, stage.rng.uniform(-5, 10))
        return heard + recording(len(heard)) * stage.pick([0, 0.3, 1])

    def joined(said: Said) -> Samples:
        parts, talk = np.split(said.samples, said.cuts), recording(2 * SAMPLE_RATE)[:: stage.pick([1, -1])]
        talk = at_level(talk, stage.pick([0, 0, -15]))  # faint talk is scored as background
        between = [each for pair in zip(parts, np.array_split(talk, len(parts)), strict=True) for each in pair]
        return stage.quietly(*stage.pick([[talk, said.samples], [said.samples, talk], between]))

    def drawn(make: Callable[[str], Samples]) -> list[Reply]:
        return [(code, lambda code=code: make(code)) for code in (random_code(6), random_code(6))]

    def by_a_stranger(manner: Manner) -> list[Result]:
        return answer(gate, stage, strangers, stage.pick(strangers), manner)

    def over(said: Said) -> Samples:
        return stage.quietly(said.samples + recording(len(said.samples))[:: stage.pick([1, -1])])

    kinds = {
        "a member's recording": lambda: attempt(gate, drawn(lambda _: recording(4 * SAMPLE_RATE))),
        "a member's answer, replayed": lambda: attempt(gate, drawn(lambda _: stage.quietly(stage.pick(own).samples))),
        "20 digits recited in a member's voice": lambda: attempt(gate, drawn(lambda _: recited())),
        "the prompt, up to 4 s late, alone or under a member's recording": lambda: attempt(gate, drawn(prompt), True),
        "a member's voice before, after or between a stranger's digits": lambda: by_a_stranger(joined),
        "a member's voice over a stranger's digits, as loud": lambda: by_a_stranger(over),
    }
    rows = []
    for title, trial in kinds.items():
        tries = [trial() for _ in range(trials)]
        words = sum(each[0].reason not in ("timeout", "wrong_code") for each in tries)
        rows.append([title, f"{words}/{trials}", f"{sum(bool(each[-1].speaker) for each in tries)}/{trials}"])
    table(["attack", "the words passed", "accepted"], rows)


def right_answers(speakers: Sequence[Speaker], model: Path, stage: Stage, everyone: list[Said]) -> None:
    """Every string at every door of ten that its speaker does not belong to. The words pass, so the fit is no help."""
    rows = {title: [] for title in ("says the code plainly", "in the noisy hall")}
    for start in range(0, len(speakers) - 9, 10):
        door = speakers[start : start + 10]
        with door_of(door, model) as gate:
            strangers = [said for said in everyone if said.speaker not in {each.name for each in door}]
            for title, tries in rows.items():
                tries += [answer(gate, stage, strangers, said, stage.manners()[title]) for said in strangers]
    counts = [
        [
            title,
            share(sum(len(each) > 1 for each in tries), len(tries)),
            share(sum(bool(each[-1].speaker) for each in tries), len(tries)),
        ]
        for title, tries in rows.items()
    ]
    table(["a stranger", "asked for a second code", "in"], counts)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--trials", type=int, default=500, help="of each attack")
    options.add_argument("--takes", type=int, default=2, help="of each answer in each manner")
    options.add_argument("--seed", type=int, default=0, help="for the draws of rooms, noises and recordings")
    options.add_argument("--only", choices=["members", "cancellers", "attacks", "strangers", "busy"])
    arguments = options.parse_args()
    root, stage = arguments.speech, Stage(arguments.speech, arguments.seed)
    speakers, unheard = find_speakers(root / "office"), unheard_answers(root)
    strings = strings_of(root, "office", speakers)
    everyone = [Said(name, code, at_level(samples), []) for name, code, samples in strings if len(code) >= 5]
    usable = {(said.speaker, said.code) for said in everyone}
    own = [said for said in unheard["adults"] if (said.speaker, said.code) in usable]
    door = sorted(speakers, key=lambda each: each.name not in {said.speaker for said in own})[:DOOR]
    if arguments.only in (None, "members"):
        with door_of(door, arguments.model) as gate:
            members(f"at a door of {DOOR}", [gate], stage, own, arguments.takes)
            speed(gate, stage, own)
        with contextlib.ExitStack() as stack:
            gates = [stack.enter_context(door_of(door[at : at + 4], arguments.model)) for at in range(0, 16, 4)]
            members("at doors of four", gates, stage, own, arguments.takes)
    if arguments.only in (None, "cancellers"):
        with door_of(door, arguments.model) as gate:
            cancellers(gate, stage, own)
    if arguments.only in (None, "attacks"):
        inside = sorted({said.speaker for said in own})[::2]
        victims = [each for each in speakers if each.name in inside or each.name not in {said.speaker for said in own}]
        recordings = [np.concatenate(list(map(read, each.enrol))) for each in victims[:DOOR]]
        with door_of(victims[:DOOR], arguments.model) as gate:
            strangers = [said for said in own + unheard["accented"][::5] if said.speaker not in inside and said.cuts]
            attacks(
                gate, stage, [said for said in own if said.speaker in inside], strangers, recordings, arguments.trials
            )
    if arguments.only in (None, "strangers"):
        right_answers(speakers, arguments.model, stage, everyone)
    if arguments.only in (None, "busy"):
        stage = Stage(root, arguments.seed)  # so that the figures are the same with and without the other tables
        with door_of(door, arguments.model) as gate:
            busy_door(f"at a busy door of {DOOR}", [gate], stage, own, arguments.takes)
        with contextlib.ExitStack() as stack:
            fours = [door[at : at + 4] for at in range(0, 16, 4)]
            gates = [stack.enter_context(door_of(four, arguments.model)) for four in fours]
            busy_door("at busy doors of four", gates, stage, own, arguments.takes)


if __name__ == "__main__":
    main()
