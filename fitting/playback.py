"""Fits the network of the playback check.

    python -m fitting.playback SPEECH_DIR CACHE_DIR

Half of the speakers enrol and speak at simulated doors, live and through simulated loudspeakers. `benchmarks.playback`
tries the result on the other half, in other rooms and through measured loudspeakers.
"""

import functools
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier

from fitting import loudspeakers
from fitting.augment import raise_voice
from fitting.doorways import NO_ROOM, Doorway, half_of, noises_of, pick, rooms_of, with_a_word
from fitting.loudspeakers import distorted, filtered, low_shelf, ripple
from fitting.measurements import cached
from fitting.output import network_arrays
from voicegate.audio.files import read_file
from voicegate.audio.spectrum import BAND_CENTRES
from voicegate.audio.units import SAMPLE_RATE, Samples, Vectors
from voicegate.audio.utterance import Utterance, utterances_in
from voicegate.recognition.playback.check import FITTED, LowEnd
from voicegate.recognition.playback.reference import DoorMicrophone, Reference
from voicegate.recognition.voice.channel import MID_BANDS, band_levels
from voicegate.recognition.voice.speaker_change import pitch_of

SETS = ("office", "children", "learners", "chapters", "arabic")
BATCHES, DOORS_IN_A_BATCH, ATTEMPTS = 8, 100, 6
"""Each member of a door of four makes so many attempts, half of them played."""
NETWORKS = 4
"""So many are fitted and averaged, since one alone varies with its random start."""
LIVE_WEIGHT = 4
"""A live attempt weighs this much more than a played one, so that the fit is best where the check sets its limit."""
LIVE_ABOVE_LIMIT = 0.005
"""The limit is where this share of whole, live attempts in a usual voice lie, by members who enrolled at the door."""


class Voice(NamedTuple):
    """One speaker's recordings."""

    enrolment: Samples
    attempts: Sequence[Samples]
    raised: Samples


class Attempt(NamedTuple):
    """One look at one attempt."""

    member: int
    low_end: LowEnd
    is_played: bool
    is_usual: bool
    """Whether this is a whole attempt in the member's usual voice."""


@dataclass
class SimulatedDoor:
    """This holds the measurements at one door of four."""

    enrolled_here: list[Reference]
    unheard: list[Reference]
    """The same enrolments without the door's room and microphone."""
    attempts: list[Attempt]


@functools.cache
def voices_of(root: Path) -> list[list[Voice]]:
    """The voices of each set. A file of `background` is cut into an enrolment and one attempt."""
    rng, cut = np.random.default_rng(0), 4 * SAMPLE_RATE
    sets = [[(np.concatenate(each.enrol), each.tests) for each in half_of(root, name, True)] for name in SETS]
    books = [samples for samples in map(read_file, sorted(root.glob("background/libri*"))) if len(samples) > 3 * cut]
    sets.append([(samples[:-cut], [samples[-cut:]]) for samples in books])
    return [
        [Voice(enrolment[: 3 * cut], attempts, raise_voice(attempts[0], rng, 1.1, 2.2)) for enrolment, attempts in each]
        for each in sets
    ]


def enrolled(samples: Samples) -> Reference:
    utterances = [each for each in utterances_in(samples) if each.speech_seconds]
    return Reference.of_voiceprint({"band_levels": band_levels(utterances), **pitch_of(utterances)})


def played(samples: Samples, rng: np.random.Generator) -> Samples:
    boost = low_shelf(rng.uniform(200, 400), rng.uniform(6, 15)) if rng.random() < 0.2 else None
    if boost or rng.random() < 0.3:
        samples = distorted(filtered(samples, *filter(None, [boost])), rng.uniform(1, 6))
    band = [loudspeakers.low_pass(3600, 30)] * (rng.random() < 0.1)  # a recording of a call
    return filtered(samples, loudspeakers.small_loudspeaker(rng, boost), *band)


def attempt_of(
    voice: Voice, other: Voice, doorway: Doorway, is_played: bool, rng: np.random.Generator
) -> tuple[Samples, bool]:
    """Returns what the microphone hears, and whether the voice was the usual one."""
    is_raised = rng.random() < (0.1 if is_played else 0.25)
    samples = voice.raised if is_raised else pick(rng, voice.attempts)
    another_day = ripple(rng, rng.uniform(0, 2)), low_shelf(rng.uniform(200, 600), rng.normal(0, 1.5))
    samples = filtered(samples, *another_day)
    if is_played:
        samples = played(samples, rng)
        beside = pick(rng, [loudspeakers.hum, loudspeakers.humming, loudspeakers.rumble, *[None] * 5])
        samples = with_a_word(samples, other.enrolment, rng) if not beside and rng.random() < 0.2 else samples
    else:
        beside = pick(rng, [loudspeakers.hum, *[loudspeakers.rumble] * 3, *[None] * 12])
    doorway = doorway.a_step_back(rng) if rng.random() < 0.15 else doorway
    return doorway.hear(samples, rng.uniform(8, 35), rng, beside), not is_raised


def looks_at(samples: Samples, rng: np.random.Generator) -> Iterator[tuple[LowEnd, bool]]:
    """Yields an early look and the last one, each with whether it is the last. An answer may come without pauses."""
    whole = max(utterances_in(samples), key=lambda each: each.speech_seconds, default=Utterance())
    if whole.is_talk and whole.speech_seconds >= 0.8:
        blocks = [block for block in whole.blocks if block.speech] if rng.random() < 0.15 else whole.blocks
        early, enough = Utterance(), rng.uniform(0.6, 1.8)
        for block in blocks:
            if early.speech_seconds < enough:
                early.append(block)
        yield from ((LowEnd.of(early), False), (LowEnd.of(Utterance(blocks)), True))


def simulate(root: Path, seed: int) -> list[SimulatedDoor]:
    rng, rooms, noises = np.random.default_rng(seed), [*rooms_of(root, True), *[NO_ROOM] * 3], noises_of(root, True)
    sets, unheard, doors = voices_of(root), {}, []
    for _ in range(DOORS_IN_A_BATCH):
        kind = pick(rng, [loudspeakers.doorbell, *[loudspeakers.microphone] * 3, *[lambda _: []] * 3])
        doorway = Doorway(filtered(np.pad(pick(rng, rooms), 300), ripple(rng, 1.5)), noises, kind(rng))
        neighbours = sets[rng.choice(len(sets), p=_shares(sets))]
        voices = [pick(rng, neighbours if rng.random() < 0.8 else pick(rng, sets)) for _ in range(4)]
        unheard |= {id(each): enrolled(each.enrolment) for each in voices if id(each) not in unheard}
        here = [enrolled(doorway.hear(each.enrolment, rng.uniform(20, 40), rng)) for each in voices]
        doors.append(SimulatedDoor(here, [unheard[id(each)] for each in voices], []))
        for member, is_played in ((at, bool(turn % 2)) for at in range(4) for turn in range(ATTEMPTS)):
            samples, is_usual = attempt_of(voices[member], voices[member - 1], doorway, is_played, rng)
            looks = looks_at(samples, rng)
            doors[-1].attempts += [Attempt(member, look, is_played, is_usual and is_last) for look, is_last in looks]
    return doors


def _shares(sets: Sequence[Sequence[Voice]]) -> Vectors:
    """A large set counts for more, but not in proportion."""
    return np.sqrt([len(each) for each in sets]) / np.sqrt([len(each) for each in sets]).sum()


def through_another_microphone(door: SimulatedDoor, member: int, rng: np.random.Generator) -> Reference:
    """The member's enrolment as a phone memo, or as another door made it."""
    spectrum = door.unheard[member]
    kind = loudspeakers.doorbell if rng.random() < 0.1 else loudspeakers.microphone
    levels = spectrum.levels + loudspeakers.decibels(BAND_CENTRES, *kind(rng), ripple(rng, rng.uniform(0, 3)))
    return replace(spectrum, levels=(levels - levels[MID_BANDS].mean()).astype(np.float32))


def rows_of(doors: Sequence[SimulatedDoor], rng: np.random.Generator, from_elsewhere: Sequence[float]) -> Vectors:
    """The network's inputs. For each attempt, it draws the size of the door and the share who enrolled elsewhere."""
    rows = []
    for door in doors:
        memos = [[through_another_microphone(door, member, rng) for _ in range(3)] for member in range(4)]
        for attempt in door.attempts:
            share, members = pick(rng, from_elsewhere), np.roll(range(4), -attempt.member)[: pick(rng, [1, 2, 4, 4])]
            spectra = [pick(rng, memos[at]) if rng.random() < share else door.enrolled_here[at] for at in members]
            own = replace(spectra[0], log_pitch=None) if rng.random() < 0.05 else spectra[0]
            rows.append(attempt.low_end.inputs(own, DoorMicrophone.of(spectra)))
    return np.array(rows)


def fit(doors: Sequence[SimulatedDoor]) -> dict[str, Vectors]:
    rng, attempts = np.random.default_rng(0), [each for door in doors for each in door.attempts]
    is_played, parts = np.array([each.is_played for each in attempts]), []
    for seed in range(NETWORKS):
        rows = rows_of(doors, rng, [0, 0, 0.25, 0.25, 1])
        mean, spread = rows.mean(axis=0), rows.std(axis=0)
        net = MLPClassifier((32,), alpha=0.3, batch_size=256, learning_rate_init=0.002, max_iter=30, random_state=seed)
        net.fit((rows - mean) / spread, is_played, sample_weight=np.where(is_played, 1, LIVE_WEIGHT))
        parts.append(network_arrays(net, mean, spread))
    arrays = {name: np.concatenate([each[name] for each in parts], axis=-1) for name in parts[0]}
    arrays["output"] /= NETWORKS
    usual = rows_of(doors, rng, [0])[[each.is_usual and not each.is_played for each in attempts]]
    odds = np.maximum(usual @ arrays["hidden"] + arrays["hidden_bias"], 0) @ arrays["output"]
    return arrays | {"output_bias": -np.quantile(odds, [1 - LIVE_ABOVE_LIMIT]).astype(np.float32)}


def _batch(root: Path, cache: Path, seed: int) -> list[SimulatedDoor]:
    return cached(cache / f"playback {seed}.pickle", lambda: simulate(root, seed))


def main(root: Path, cache: Path) -> None:
    with ProcessPoolExecutor() as workers:
        batches = workers.map(functools.partial(_batch, root, cache), range(BATCHES))
        np.savez(FITTED, **fit([door for batch in batches for door in batch]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
