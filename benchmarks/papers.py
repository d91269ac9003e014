"""The two papers' three systems, from voicegate's own parts:  python -m benchmarks.papers SPEECH_DIR"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from fitting.output import table
from voicegate.audio.files import read_file
from voicegate.audio.recordings import Recording
from voicegate.audio.spectrum import cosine_transform, mel_filters, power_spectra
from voicegate.audio.units import SAMPLE_RATE, Vectors
from voicegate.recognition.voice.codebook import CodebookMatrix, lbg
from voicegate.tools.evaluation.corpus import Speaker, find_speakers

FRAME = 256
CODEWORDS = 16
CEPSTRA = 12

Recordings = Sequence[Recording]
Choose = Callable[[Speaker], Recordings]


@dataclass(frozen=True)
class Paper:
    """The features of one paper's system."""

    rate: int
    hop: int
    filters: int

    def mfcc(self, paths: Recordings) -> Vectors:
        filters = mel_filters(self.filters, FRAME, self.rate, 0, self.rate / 2)
        window, rows = np.hamming(FRAME).astype(np.float32), []
        for path in paths:
            power = power_spectra(soxr.resample(read_file(path), SAMPLE_RATE, self.rate), window, self.hop, FRAME)
            rows.append(np.log(power @ filters + 1e-10) @ cosine_transform(self.filters, CEPSTRA))
        return np.concatenate(rows)

    def distortions(self, enrolments: Iterable[Recordings], tests: Recordings) -> Vectors:
        """The mean Euclidean distance from each test (row) to each speaker's codebook (column)."""
        codebooks = CodebookMatrix([lbg(self.mfcc(paths), CODEWORDS) for paths in enrolments])
        return np.array([np.sqrt(codebooks.distortion(self.mfcc([path])).clip(0)).mean(axis=0) for path in tests])

    def identify(
        self,
        speakers: Sequence[Speaker],
        enrol: Choose = lambda each: each.enrol,
        tests: Choose = lambda each: each.tests,
    ) -> list[tuple[str, str]]:
        """Who spoke and who was named, for every test."""
        tried = [(each.name, path) for each in speakers for path in tests(each)]
        nearest = self.distortions(map(enrol, speakers), [path for _, path in tried]).argmin(axis=1)
        return [(name, speakers[index].name) for (name, _), index in zip(tried, nearest, strict=True)]


DIGITS = Paper(16_000, FRAME - 156, 40)
EXERCISE = Paper(12_500, 100, 20)


def right(pairs: Iterable[tuple[str, str]], chosen: Callable[[str], bool] = lambda _: True) -> str:
    return f"{np.mean([spoke == named for spoke, named in pairs if chosen(spoke)]):.1%}"


def digit_system(root: Path) -> None:
    speakers, office = find_speakers(root / "digits"), DIGITS.identify(find_speakers(root / "office"))
    two = DIGITS.identify(speakers)
    table(
        ["(a) identified", "paper", "here"],
        [
            ["one take (`digits`)", "71.75%", right(DIGITS.identify(speakers, lambda each: each.enrol[:1]))],
            ["two takes (`digits`)", "76%", right(two)],
            ["men (`office`)", "73%", right(office, lambda name: name[0] == "m")],
            ["women (`office`)", "79%", right(office, lambda name: name[0] == "f")],
        ],
    )
    names, counts = [each.name for each in speakers], Counter(two)
    print("\n```\n   " + " ".join(names))
    for spoke in names:
        print(spoke, *(f"{counts[spoke, named] or '.':>2}" for named in names))
    print("```")


def template_system(root: Path) -> None:
    speakers = find_speakers(root / "office")
    templates = np.array([EXERCISE.mfcc(each.enrol).mean(axis=0) for each in speakers])
    tried = [(index, EXERCISE.mfcc([path]).mean(axis=0)) for index, each in enumerate(speakers) for path in each.tests]
    errors = np.array([((mean - templates) ** 2).mean(axis=1) for _, mean in tried])
    own = np.array([index for index, _ in tried])[:, None] == np.arange(len(speakers))
    paper = {
        0.1: ("", ""),
        0.25: ("", ""),
        0.5: ("53 to 84%", "5.1%"),
        1.5: ("12 to 23%", "35%"),
        2.0: ("3 to 8%", "53%"),
    }
    table(
        ["(b) MSE threshold", "false rejects: paper", "here", "false accepts: paper", "here"],
        [
            [limit, rejects, f"{np.mean(errors[own] > limit):.1%}", accepts, f"{np.mean(errors[~own] <= limit):.1%}"]
            for limit, (rejects, accepts) in paper.items()
        ],
    )


def codebook_system(root: Path) -> None:
    speakers = find_speakers(root / "aroused")

    def enrol(each: Speaker) -> Recordings:
        return [path for path in each.enrol if path not in calm(each)]

    def calm(each: Speaker) -> Recordings:
        return each.enrol[::3]

    four = speakers[:4]
    rows = [[each.name, *EXERCISE.distortions(map(enrol, four), calm(each)).mean(axis=0)] for each in four]
    table(
        ["(c) distortion", *(each.name for each in four)],
        [[name, *(f"{cell:.2f}" for cell in row)] for name, *row in rows],
    )
    table(
        ["(c) identified", "paper", "here"],
        [
            ["calm", "94.25%", right(EXERCISE.identify(speakers, enrol, calm))],
            ["after exercise; here, `aroused`", "85.25%", right(EXERCISE.identify(speakers, enrol))],
        ],
    )


if __name__ == "__main__":
    for system in (digit_system, template_system, codebook_system):
        system(Path(sys.argv[1]))
