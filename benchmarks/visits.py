"""Who gets in on a visit of two utterances:  python -m benchmarks.visits SPEECH_DIR MODEL

A visit is two of a speaker's test files, in order and 2 s apart, in one session. The doors are those of `door`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import parser, shipped_models
from benchmarks.door import SIZES, print_who_gets_in
from benchmarks.enrolled_set import RULES, EnrolledSet
from fitting.output import table
from fitting.populations import speakers_of
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.decision.evidence import is_within_reach
from voicegate.recognition.voice.model import SpeakerModel
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.corpus import Speaker

LOUD = "aroused, enrolled with a loud part"
SETS = (
    *("office", "doorway", "chapters", "aroused", LOUD, "children", "learners", "arabic"),
    *("office+telephone", "office+g711", "office+gsm", "office+speed 0.9", "office+speed 1.2"),
)
FOLLOWERS = 4
"""How many strangers follow each near miss."""


def visit(first: Samples, second: Samples) -> Samples:
    return np.concatenate((first, np.zeros(2 * SAMPLE_RATE, np.float32), second))


def visitors(root: Path, name: str) -> Iterator[Speaker]:
    """With a loud part, attempts 00, 08, 16 and 24, which are one of each emotion, join the one enrolment."""
    for each in speakers_of(root, "aroused" if name == LOUD else name):
        enrol, tests = each.enrol, each.tests
        if name == LOUD:
            enrol, tests = [*enrol, *tests[::8]], [samples for index, samples in enumerate(tests) if index % 8]
        yield replace(each, enrol=enrol, tests=list(map(visit, tests[::2], tests[1::2])))


def after_a_near_miss(model: SpeakerModel, speakers: Sequence[Speaker], network: Path) -> str:
    """At doors of one, each near miss of the member is followed by the strangers who fail most narrowly."""
    people, audio = EnrolledSet(model, speakers, network), [samples for each in speakers for samples in each.tests]
    tried = admitted = 0
    for door in people.doors(1):
        peaks = np.array([recording.peak_scores(door)[0] for recording in people.recordings])
        is_own = np.array([recording.speaker in door.names for recording in people.recordings])
        failed = peaks < RULES.threshold_for(1)
        nearest = np.where(failed & ~is_own, -peaks, np.inf).argsort()[:FOLLOWERS]
        for own in np.flatnonzero(failed & is_own)[:3]:
            if is_within_reach(people.recordings[own].play(RULES, door).verdict):
                both = (CachedRecording("", visit(audio[own], audio[other]), people.everyone) for other in nearest)
                admitted += sum(each.play(RULES, door).verdict.accepted for each in both)
                tried += FOLLOWERS
    return f"{admitted}/{tried}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    options = arguments.parse_args()
    root, models = options.speech, shipped_models(options.model)
    columns = {f"{title}, {size}": {} for title in models for size in SIZES}
    for name in options.sets:
        speakers = list(visitors(root, name))
        for title, model in models.items():
            people = EnrolledSet(model, speakers, options.model)
            for size in SIZES:
                columns[f"{title}, {size}"][name] = people.play(people.doors(size))
    print_who_gets_in(columns, options.sets)
    rows = [
        [f"`{name}`", *(after_a_near_miss(it, list(speakers_of(root, name)), options.model) for it in models.values())]
        for name in ("doorway", "children", "office+telephone")
        if name in options.sets
    ]
    table(["the nearest strangers in, after a member's near miss", *models], rows)


if __name__ == "__main__":
    main()
