"""Who gets in while members move from `mfcc` to the neural model:  python -m benchmarks.moving SPEECH_DIR MODEL

No set has eight answers to a challenge from each speaker, so each speaker's enrolment is cut into eight instead.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.common import parser, shipped_models
from benchmarks.enrolled_set import RULES, EnrolledSet, members_in, strangers_in
from fitting.output import Row, table
from fitting.populations import speakers_of
from voicegate.audio.utterance import Utterance, utterances_in
from voicegate.decision.events import Verdict
from voicegate.gate.door import FixedDoor
from voicegate.gate.gate import Gate
from voicegate.gate.moving import ANSWERS_TO_MOVE
from voicegate.gate.session import RecordingSession
from voicegate.recognition.voice.model import SpeakerModel, Voiceprint
from voicegate.recognition.voice.neural.model import joined_voiceprint
from voicegate.recognition.voice.roster import ModelGroup, Roster
from voicegate.recognition.voice.single_speaker import voiceprint_of
from voicegate.system.settings import Settings, VoiceSettings
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.corpus import Speaker
from voicegate.tools.evaluation.doors import Trial, cut_doors

SETS = ("office", "doorway", "chapters", "children", "learners", "raised")
BLOCKS_IN_AN_ANSWER = 25
LARGEST_DOOR = 500


def answers_of(model: SpeakerModel, speaker: Speaker) -> list[Voiceprint]:
    """The voiceprint of each eighth of the enrolment, which is at most as long as an answer."""
    blocks = [block for samples in speaker.enrol for part in utterances_in(samples) for block in part.blocks]
    spoken = np.flatnonzero([block.speech is not None for block in blocks])
    cuts = [(each[0], each[-1] + 1) for each in np.array_split(spoken, ANSWERS_TO_MOVE)]
    return [voiceprint_of(model, [Utterance(blocks[start:end][:BLOCKS_IN_AN_ANSWER])]) for start, end in cuts]


def play(door: ModelGroup, recordings: Iterable[CachedRecording]) -> list[Trial]:
    return [Trial(it.speaker, it.speaker in door.names, it.play(RULES, door).verdict) for it in recordings]


def doors_after_moving(model: SpeakerModel, answers: dict[str, list[Voiceprint]], size: int) -> list[ModelGroup]:
    everyone = ModelGroup.of_voiceprints(model, {name: [joined_voiceprint(parts)] for name, parts in answers.items()})
    return [everyone.only(names) for names in cut_doors(everyone.names, size)]


def moved(people: EnrolledSet, answers: dict[str, list[Voiceprint]]) -> list[str]:
    enrolled = people.play(people.doors(4))
    fours, ones = (
        [trial for door in doors_after_moving(people.model, answers, size) for trial in play(door, people.recordings)]
        for size in (4, 1)
    )
    return [members_in(enrolled), members_in(fours), *map(strangers_in, (enrolled, fours, ones))]


def intruded(people: EnrolledSet, answers: dict[str, list[Voiceprint]], count: int) -> str:
    """How often an intruder gets in afterwards, if `mfcc` took so many of their answers for a member's."""
    names, trials = sorted(answers), []
    intruder_of = dict(zip(names, names[4:] + names[:4], strict=True))  # from the next door
    mixed = {name: answers[name][count:] + answers[intruder_of[name]][:count] for name in names}
    for door in doors_after_moving(people.model, mixed, 4):
        intruders = {intruder_of[name] for name in door.names}
        trials += play(door, [it for it in people.recordings if it.speaker in intruders])
    return strangers_in(trials)


def half_moved(neural: EnrolledSet, mfcc: EnrolledSet, speakers: Sequence[Speaker]) -> Iterator[Trial]:
    """Two members of each door of four have moved."""
    tests = [samples for speaker in speakers for samples in speaker.tests]
    for door in cut_doors(sorted(neural.voiceprints.keys() & mfcc.voiceprints.keys()), 4):
        groups = [neural.everyone.only(door[:2]), mfcc.everyone.only(door[2:])]
        for samples, *recordings in zip(tests, neural.recordings, mfcc.recordings, strict=True):
            peak = max(recording.peak_scores(group).max() for recording, group in zip(recordings, groups, strict=True))
            verdict = Verdict("no_match")
            if peak > RULES.threshold_for(4) - 0.1:
                verdict = RecordingSession(FixedDoor(Roster(groups), RULES)).judge([samples]).verdict
            yield Trial(recordings[0].speaker, recordings[0].speaker in door, verdict)


def roster_times(title: str, people: EnrolledSet, network: Path) -> Row:
    """What the audio thread spends on the roster of the largest door: at the start, and after one change."""
    real, rng = list(people.voiceprints.values()), np.random.default_rng(0)
    with Gate(Settings(voice=VoiceSettings(model=network)), in_memory=True) as gate:

        def enrol(number: int) -> None:
            arrays = real[number % len(real)][0].items()
            own = {name: (each * rng.normal(1, 0.01, each.shape)).astype(np.float32) for name, each in arrays}
            gate.store.enrol(str(number), "new", people.model.id, own, 15)

        def time_to_build() -> str:
            began = time.process_time()
            gate.door.roster()
            return f"{(time.process_time() - began) * 1000:.0f} ms"

        for number in range(1, LARGEST_DOOR):
            enrol(number)
        cells = [title, time_to_build()]
        for change in (lambda: enrol(0), lambda: gate.disable("1")):
            change()
            cells.append(time_to_build())
        return cells


def main() -> None:
    arguments = parser(__doc__).parse_args()
    models = shipped_models(arguments.model)
    after_moving, intrusions, half_way, times = [], [], [], []
    for name in SETS:
        speakers = list(speakers_of(arguments.speech, name))
        neural, mfcc = (EnrolledSet(model, speakers, arguments.model) for model in models.values())
        answers = {each.name: answers_of(neural.model, each) for each in speakers if each.name in neural.voiceprints}
        after_moving.append([f"`{name}`", *moved(neural, answers)])
        intrusions.append([f"`{name}`", *(intruded(neural, answers, count) for count in (1, 2))])
        trials = list(half_moved(neural, mfcc, speakers))
        half_way.append([f"`{name}`", members_in(trials), strangers_in(trials)])
        if name == "office":
            times = [roster_times(*each, arguments.model) for each in zip(models, (neural, mfcc), strict=True)]
    table(
        ["", "members in, enrolled", "moved", "strangers in, enrolled", "moved", "moved, at doors of 1"], after_moving
    )
    table(["the intruder gets in", "one answer was theirs", "two were"], intrusions)
    table(["half have moved", "members in", "strangers in"], half_way)
    table([f"{LARGEST_DOOR} members", "first roster", "after an enrolment", "after `disable`"], times)


if __name__ == "__main__":
    main()
