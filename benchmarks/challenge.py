"""Members and strangers in, for the whole challenge:  python -m benchmarks.challenge SPEECH_DIR MODEL

Each `office` speaker's digit strings of five or more answer their own code, at their own door of four and at the next.
"""

import csv

import numpy as np

from benchmarks.common import frontends, parser, share, table
from benchmarks.rooms import add_noise, reverberate
from voicegate.audio.files import read_file
from voicegate.config.settings import Settings
from voicegate.core.challenger import Challenger
from voicegate.core.events import Verdict
from voicegate.core.rules import Rules
from voicegate.evaluation.corpus import find_speakers
from voicegate.evaluation.doors import cut_doors
from voicegate.evaluation.trials import enrol_speakers
from voicegate.models import hub
from voicegate.voice.frontend import Roster
from voicegate.words.reader import CodeReader
from voicegate.words.vocabulary import DIGIT_OF_WORD


def load_answers(root, speakers):
    """Leaves out strings that are also enrolment audio."""
    enrolled = {each.name: b"".join(read_file(path).tobytes() for path in each.enrol) for each in speakers}
    with (root / "spoken-digits/transcripts.csv").open() as transcripts:
        for row in csv.DictReader(transcripts):
            samples = read_file(root / "spoken-digits" / row["file"])
            code = "".join(DIGIT_OF_WORD[word] for word in row["words"].split())
            middle = samples[len(samples) // 2 :][:200].tobytes()
            if len(code) >= 5 and row["speaker"] in enrolled and middle not in enrolled[row["speaker"]]:
                yield row["speaker"], code, samples


def answer(roster, reader, code, samples):
    gate = Challenger(roster, Rules(), reader, lambda: code)
    events = gate.request(None) + gate.feed(np.pad(samples, (8000, 20_000))) + gate.finish()
    return next(event.speaker for event in events if isinstance(event, Verdict))


def main():
    arguments = parser(__doc__).parse_args()
    root, models = arguments.speech, Settings().store.models
    hub.WORDS.fetch(models)
    reader, speakers = CodeReader(hub.WORDS.folder(models)), find_speakers(root / "office")
    answers, rng = list(load_answers(root, speakers)), np.random.default_rng(0)
    noises = [read_file(path) for path in sorted(root.glob("noise/*.flac"))]
    recordings = {each.name: np.concatenate([read_file(path) for path in each.enrol]) for each in speakers}
    results = {}
    for title, frontend in frontends(arguments.model).items():
        prints, _ = enrol_speakers(frontend, speakers, print)
        doors = [Roster(frontend, {name: prints[name] for name in door}) for door in cut_doors(list(prints), 4)]
        outcomes = results[title] = {}
        for number, door in enumerate(doors):
            other = doors[(number + 1) % len(doors)]
            for speaker, code, samples in (each for each in answers if each[0] in door.names):
                hall = add_noise(reverberate(samples, rng, 0.4), noises[rng.integers(len(noises))], 10, rng)
                recording = recordings[other.names[rng.integers(4)]]
                played = recording[: len(samples)] * (samples.std() / recording[: len(samples)].std())
                attacks = {
                    "a stranger says the code": samples,
                    "a member's recording, then a stranger says the code": np.concatenate((played, samples)),
                    "a member's recording plays while a stranger says the code": played + samples,
                    "the same, with the recording reversed": played[::-1] + samples,
                }
                for row, said in {
                    "a member, quiet room": samples,
                    "a member, RT60 0.4 s and 10 dB noise": hall,
                }.items():
                    outcomes.setdefault(row, []).append(answer(door, reader, code, said) == speaker)
                for row, said in attacks.items():
                    outcomes.setdefault(row, []).append(answer(other, reader, code, said) is not None)
    rows = [[row, *(share(sum(each[row]), len(each[row])) for each in results.values())] for row in results["`mfcc`"]]
    table(["accepted", *results], rows)


if __name__ == "__main__":
    main()
