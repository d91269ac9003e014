"""Who gets in over a radio that was on before they came:  python -m benchmarks.near_voice SPEECH_DIR MODEL

Talk 20 dB below the visitor starts some seconds before they speak, and goes on after them. Everything goes through a
session with default settings. Only `office` was looked at when the limits in `decision/near_voice.py` were set.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from benchmarks import challenge
from benchmarks.answers import Manner, Said, Stage, at_level, unheard_answers
from benchmarks.common import parser, share
from fitting.english_answers import strings_of
from fitting.output import Row, table
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.decision.rules import Rules
from voicegate.gate.door import FixedDoor
from voicegate.gate.session import Session
from voicegate.protocol.events import Decision
from voicegate.recognition.voice.model import SpeakerModel
from voicegate.recognition.voice.neural.model import load_neural_model
from voicegate.recognition.voice.roster import ModelGroup, Roster
from voicegate.system.settings import ChallengeSettings
from voicegate.tools.evaluation.corpus import find_speakers
from voicegate.tools.evaluation.doors import cut_doors
from voicegate.tools.evaluation.trials import enrol_speakers

LEADS = {"no talk": None, "talk starts with them": (0, 0), "2 to 6 s earlier": (2, 6), "6 to 12 s earlier": (6, 12)}
SETS = ("office", "children", "learners")

Lead = tuple[float, float] | None


def over_talk(stage: Stage, samples: Samples, lead: Lead) -> Samples:
    heard = stage.quietly(at_level(samples), lead=stage.LEAD + (stage.rng.uniform(*lead) if lead else 0))
    start = int(stage.LEAD * SAMPLE_RATE)
    return heard + np.pad(stage.talk(len(heard) - start) / 10, (start, 0)) if lead else heard


def admitted(door: ModelGroup, samples: Samples) -> set[str]:
    session = Session(FixedDoor(Roster([door]), Rules()), SAMPLE_RATE)
    events = session.feed(samples) + session.finish()
    return {event.speaker for event in events if isinstance(event, Decision) and event.speaker}


def listen_mode(root: Path, name: str, model: SpeakerModel) -> Iterator[Row]:
    """Each recording is played at its speaker's door of four, and at the next door as a stranger's."""
    voiceprints, speakers = enrol_speakers(model, find_speakers(root / name), print)
    everyone = ModelGroup.of_voiceprints(model, voiceprints)
    doors = [everyone.only(names) for names in cut_doors(everyone.names, 4)]
    tests = {speaker.name: list(map(read_file, speaker.tests)) for speaker in speakers}
    for title, lead in LEADS.items():
        stage, members, strangers = Stage(root), [], []
        for door, next_door in zip(doors, doors[1:] + doors[:1], strict=True):
            for member, heard in ((it, over_talk(stage, test, lead)) for it in door.names for test in tests[it]):
                members.append(admitted(door, heard) == {member})
                strangers.append(bool(admitted(next_door, heard)))
        yield [f"`{name}`", title, *(share(sum(each), len(each)) for each in (members, strangers))]


def challenge_mode(root: Path, network: Path) -> Iterator[Row]:
    """The talk starts with the code, and the member answers so much later. They answer a second code at once.

    A code stays open for longer here, so that a late answer is lost to the talk alone, and not to the clock.
    """
    speakers, stage = find_speakers(root / "office"), Stage(root)
    usable = {(name, code) for name, code, _ in strings_of(root, "office", speakers) if len(code) >= 5}
    answers: Sequence[Said] = [said for said in unheard_answers(root)["adults"] if (said.speaker, said.code) in usable]
    members = sorted(speakers, key=lambda each: each.name not in {said.speaker for said in answers})[: challenge.DOOR]

    def manner(first: Said, lead: Lead) -> Manner:
        return lambda said: over_talk(stage, said.samples, lead if said is first or not lead else (0, 0))

    with challenge.door_of(members, network) as gate:
        gate.door.retune(structs.replace(gate.settings, challenge=ChallengeSettings(seconds=30)))
        for title, lead in LEADS.items():
            tries = [(said, challenge.answer(gate, stage, answers, said, manner(said, lead))) for said in answers * 4]
            counts = (sum(results[at].speaker == said.speaker for said, results in tries) for at in (0, -1))
            yield [title, *(share(count, len(tries)) for count in counts)]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=[*SETS, "challenge"], default=[*SETS, "challenge"])
    arguments = options.parse_args()
    root, model = arguments.speech, load_neural_model(arguments.model)
    rows = (row for name in SETS if name in arguments.only for row in listen_mode(root, name, model))
    table(["listen mode", "", "members in", "strangers in"], rows)
    if "challenge" in arguments.only:
        table(["challenge mode", "in on the first code", "in"], challenge_mode(root, arguments.model))


if __name__ == "__main__":
    main()
