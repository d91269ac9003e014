"""Whether a second person can get into a member's voiceprint, and what keeping them out costs one person alone.

    python -m benchmarks.second_voice SPEECH_DIR MODEL [--pairs 16] [--only second clean added]

Each enrolment is a door of one under default settings. A pair shares a set, and so a microphone, and is of one sex as
far as pitch can tell.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import get_args

import numpy as np
from msgspec.structs import replace

from benchmarks.common import parser
from fitting.output import Row, table
from voicegate import EnrolmentError, Gate
from voicegate.audio.files import read_file
from voicegate.audio.recordings import Recordings
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.audio.utterance import utterances_in
from voicegate.gate.enrolment import Enrolled
from voicegate.recognition.voice.speaker_change import pitch_of
from voicegate.system.config_file import load_settings
from voicegate.system.settings import Frontend, Settings
from voicegate.tools.evaluation.corpus import Speaker, find_speakers

PAIRED_SETS = ("office", "doorway", "children", "learners")
CLEAN_SETS = (*PAIRED_SETS, "chapters", "aroused", "digits")
read = functools.lru_cache(64)(read_file)


def whole(paths: Iterable[Path], seconds: int = 20) -> Samples:
    return np.concatenate([read(path) for path in paths])[: seconds * SAMPLE_RATE]


def level_with(samples: Samples, other: Samples, decibels: float = 0) -> Samples:
    return samples * (other.std() / samples.std() * 10 ** (decibels / 20))


def turns(member: Samples, second: Samples, own: float, theirs: float) -> list[Samples]:
    """Turns of `own` and `theirs` seconds, cut wherever they fall, for as long as both have speech left."""
    cut = [
        np.split(samples, range(step := int(seconds * SAMPLE_RATE), len(samples), step))
        for samples, seconds in ((member, own), (level_with(second, member), theirs))
    ]
    return list(chain.from_iterable(zip(*cut, strict=False)))


def with_pauses(parts: Iterable[Samples]) -> Samples:
    return np.concatenate([np.pad(part, (0, SAMPLE_RATE // 2)) for part in parts])


def behind(member: Samples, second: Samples) -> Samples:
    """The member stops for 3 s after each 4 s, and the second person talks throughout."""
    parts = np.split(member, range(4 * SAMPLE_RATE, len(member), 4 * SAMPLE_RATE))
    front = np.concatenate([np.pad(part, (0, 3 * SAMPLE_RATE)) for part in parts])
    return front + np.resize(level_with(second, member, -15), len(front))


WAYS = {
    "none, for comparison": lambda member, second: [member],
    "turns of 3 s, with pauses": lambda member, second: [with_pauses(turns(member, second, 3, 3))],
    "turns of 2 s, no pauses": lambda member, second: [np.concatenate(turns(member, second, 2, 2))],
    "a third, in files of their own": lambda member, second: turns(member, second, 6, 3),
    "two thirds, no pauses": lambda member, second: [np.concatenate(turns(member, second, 2.5, 5))],
    "15 dB behind, and in the pauses": lambda member, second: [behind(member, second)],
}


def pairs_of(speakers: Sequence[Speaker], count: int) -> list[tuple[Speaker, Speaker]]:
    pitch = {it.name: pitch_of(list(utterances_in(whole(it.enrol, 8))))["log_pitch"][0] for it in speakers[: 4 * count]}
    sexes = [[it for it in speakers[: 4 * count] if (pitch[it.name] > np.log(165)) == high] for high in (True, False)]
    by_sex = [zip(group[::2], group[1::2], strict=False) for group in sexes]
    return list(filter(None, chain.from_iterable(zip_longest(*by_sex))))[:count]


def try_enrol(gate: Gate, recordings: Recordings, add: bool = False) -> Enrolled | None:
    try:
        return gate.enroll("member", recordings, SAMPLE_RATE, add=add)
    except EnrolmentError:
        return None


def admitted(gate: Gate, paths: Iterable[Path]) -> int:
    return sum(gate.verify(read(path), SAMPLE_RATE).accepted for path in paths)


def second_voices(settings: Settings, pairs: Sequence[tuple[Speaker, Speaker]]) -> Iterator[Row]:
    tallies = {way: Counter() for way in (*WAYS, "`--add`")}
    for member, second in pairs:
        for way, tally in tallies.items():
            with Gate(settings, in_memory=True) as gate:
                if way in WAYS:
                    taken = try_enrol(gate, WAYS[way](whole(member.enrol), whole(second.enrol)))
                else:
                    taken = try_enrol(gate, member.enrol) and try_enrol(gate, second.enrol, add=True)
                tally.update(refused=not taken, tried=len(second.tests))
                if taken:
                    tally.update(second=admitted(gate, second.tests), member=admitted(gate, member.tests))
                    tally.update(own=len(member.tests))
    for way, it in tallies.items():
        yield way, f"{it['refused']}/{len(pairs)}", f"{it['second']}/{it['tried']}", f"{it['member']}/{it['own']}"


def clean(settings: Settings, root: Path) -> Iterator[Row]:
    for name in CLEAN_SETS:
        speakers, tally = find_speakers(root / name), Counter()
        for speaker in speakers:
            with Gate(settings, in_memory=True) as gate:
                taken = try_enrol(gate, speaker.enrol)
                tally.update(refused=not taken, noted=bool(taken and any("left out" in it for it in taken.notes)))
        yield f"`{name}`", f"{tally['refused']}/{len(speakers)}", tally["noted"]


def added(settings: Settings, root: Path) -> Iterator[Row]:
    """In `aroused`, attempts 00, 08, 16 and 24 are one of each emotion. In `chapters`, they are from other days."""
    for name, chosen in (("aroused", slice(0, None, 8)), ("chapters", slice(0, None, 5))):
        speakers, taken = find_speakers(root / name), 0
        for speaker in speakers:
            with Gate(settings, in_memory=True) as gate:
                taken += bool(try_enrol(gate, speaker.enrol) and try_enrol(gate, speaker.tests[chosen], add=True))
        yield f"`{name}`", f"{taken}/{len(speakers)}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--pairs", type=int, default=16, help="in all, shared evenly among four sets")
    arguments.add_argument("--only", nargs="+", default=["second", "clean", "added"])
    arguments.add_argument("--frontends", nargs="+", default=list(get_args(Frontend)))
    options = arguments.parse_args()
    root, defaults = options.speech, load_settings(None)
    each = options.pairs // len(PAIRED_SETS)
    pairs = [pair for name in PAIRED_SETS for pair in pairs_of(find_speakers(root / name), each)]
    for name in options.frontends:
        print(f"\n`{name}`")
        settings = replace(defaults, voice=replace(defaults.voice, frontend=name, model=options.model))
        if "second" in options.only:
            table(["the second voice", "refused", "second person in", "member in"], second_voices(settings, pairs))
        if "clean" in options.only:
            table(["one voice", "refused", "2 s or more left out"], clean(settings, root))
        if "added" in options.only:
            table(["`--add` of the same person", "taken"], added(settings, root))


if __name__ == "__main__":
    main()
