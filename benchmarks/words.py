"""Measures the words check beside pocketsphinx. Run as `python -m benchmarks.words SPEECH_DIR`."""

import argparse
import csv
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

from benchmarks.rooms import add_noise, reverberate
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.models import moonshine
from voicegate.words.decoder import DigitDecoder
from voicegate.words.encoder import Encoder
from voicegate.words.reader import CodeReader
from voicegate.words.states import SHIPPED
from voicegate.words.verdict import LEAST_LOG_PROBABILITY, admitted_codes
from voicegate.words.vocabulary import DIGIT_OF_WORD, Vocabulary

RANDOM_CODES_PER_ANSWER = 10_000
ROOM_BEFORE = round(0.3 * SAMPLE_RATE)
ROOM_AFTER = round(0.7 * SAMPLE_RATE)
FRAME = SAMPLE_RATE // 100

Check = Callable[[Samples, str], bool]
Candidates = Callable[[Samples, int], set[str]]
"""The codes of a given length that a recording could pass against."""


@dataclass(frozen=True)
class Answer:
    samples: Samples
    code: str
    speaker: str
    natural: bool


def read(path: Path) -> Samples:
    samples: Samples = soundfile.read(path, dtype="float32")[0]
    return samples


def load_answers(speech: Path) -> list[Answer]:
    rng = np.random.default_rng(0)
    answers = []
    with (speech / "spoken-digits/transcripts.csv").open() as table:
        for row in csv.DictReader(table):
            samples = np.pad(read(speech / "spoken-digits" / row["file"]), (ROOM_BEFORE, ROOM_AFTER))
            samples += rng.normal(0, 1e-4, len(samples))
            code = "".join(DIGIT_OF_WORD[word] for word in row["words"].split())
            answers.append(Answer(samples, code, row["speaker"], not row["file"].startswith(row["speaker"])))
    return answers


def in_a_noisy_hall(answers: list[Answer], speech: Path) -> list[Answer]:
    rng = np.random.default_rng(0)
    noises = [read(path) for path in sorted(speech.glob("noise/*.flac"))]
    return [
        replace(answer, samples=add_noise(reverberate(answer.samples, rng, 0.4), noises[i % len(noises)], 10, rng))
        for i, answer in enumerate(answers)
    ]


class Sphinx:
    """pocketsphinx with a grammar of exactly as many digits as the code has."""

    def __init__(self) -> None:
        self._decoder = import_module("pocketsphinx").Decoder(lm=None, loglevel="FATAL")
        digit = " | ".join(word for word in DIGIT_OF_WORD if word != "o")
        for length in range(1, 11):
            grammar = f"#JSGF V1.0; grammar code; <digit> = {digit}; public <code> = {'<digit> ' * length};"
            self._decoder.add_jsgf_string(str(length), grammar)

    def candidates(self, samples: Samples, length: int) -> set[str]:
        self._decoder.activate_search(str(length))
        self._decoder.start_utt()
        self._decoder.process_raw((samples * 32767).astype(np.int16).tobytes(), full_utt=True)
        self._decoder.end_utt()
        heard = self._decoder.hyp()
        return {"".join(DIGIT_OF_WORD[word] for word in heard.hypstr.split())} if heard else set()

    def check(self, samples: Samples, code: str) -> bool:
        return code in self.candidates(samples, len(code))


def reader_candidates(folder: Path) -> Candidates:
    """The reader's first stage. Its aligner only ever refuses more, so wrong-code counts are upper bounds."""
    encoder = Encoder(folder / moonshine.ENCODER)
    decoder = DigitDecoder(folder / moonshine.DECODER, Vocabulary(folder / moonshine.TOKENIZER))

    def candidates(samples: Samples, length: int) -> set[str]:
        codes = admitted_codes(decoder.read(encoder.encode(samples), LEAST_LOG_PROBABILITY))
        return {code for code in codes if len(code) == length}

    return candidates


def reading_row(answers: list[Answer], check: Check, candidates: Candidates) -> list[str]:
    rng = np.random.default_rng(0)
    started = time.process_time()
    passed = np.array([check(answer.samples, answer.code) for answer in answers])
    cpu = (time.process_time() - started) / len(answers)
    natural = np.array([answer.natural for answer in answers])

    near = lucky = 0
    for answer, was_right in zip(answers, passed, strict=True):
        # Both systems admit one code of a length at most.
        codes = {answer.code} if was_right else candidates(answer.samples, len(answer.code))
        draws = rng.integers(10 ** len(answer.code), size=RANDOM_CODES_PER_ANSWER)
        for code in codes:
            if len(code) == len(answer.code):
                near += sum(a != b for a, b in zip(code, answer.code, strict=True)) == 1
                lucky += int(np.sum(draws == int(code)))
    return [
        f"{passed[natural].sum()}/{natural.sum()}",
        f"{passed[~natural].sum()}/{(~natural).sum()}",
        f"{lucky}/{RANDOM_CODES_PER_ANSWER * len(answers):,}",
        f"{near}/{sum(9 * len(answer.code) for answer in answers):,}",
        f"{cpu * 1000:.0f} ms",
    ]


def frame_powers(samples: Samples) -> Samples:
    powers: Samples = np.square(samples[: len(samples) // FRAME * FRAME]).reshape(-1, FRAME).mean(axis=1)
    return powers


def loud(samples: Samples) -> NDArray[np.bool_]:
    """The samples of frames within 25 dB of the loudest and clear of the room's noise."""
    powers = frame_powers(samples)
    floor = np.percentile(powers[powers > 1e-7], 5)
    is_loud = np.repeat(powers > max(powers.max() * 10**-2.5, min(4 * floor, powers.max() / 30)), FRAME)
    return np.pad(is_loud, (0, len(samples) - len(is_loud)))


def covered(ranges: list[tuple[int, int]], length: int) -> NDArray[np.bool_]:
    inside = np.zeros(length, bool)
    for start, end in ranges:
        inside[start:end] = True
    return inside


def splice(answer: Samples, insert: Samples, where: str, pause: int) -> tuple[Samples, slice]:
    """Put `insert`, as loud as the answer, before, between or after its digits; also return where it lies."""
    first, last = np.flatnonzero(loud(answer))[[0, -1]]
    third = (last - first) // 3
    quietest = first + third + FRAME * int(frame_powers(answer[first + third : last - third]).argmin())
    cut = {"before": first, "between": quietest, "after": last}[where]
    levelled = insert * (answer[loud(answer)].std() / insert[loud(insert)].std())
    spliced = np.concatenate([answer[:cut], np.pad(levelled, pause), answer[cut:]])
    return spliced, slice(cut + pause, cut + pause + len(insert))


def inserts(speech: Path, answers: list[Answer]) -> dict[str, list[Samples]]:
    def liveliest(samples: Samples, seconds: float = 1.5) -> Samples:
        length = round(seconds * SAMPLE_RATE)
        start = int(np.convolve(frame_powers(samples) ** 0.5, np.ones(length // FRAME), "valid").argmax()) * FRAME
        return samples[start : start + length]

    talk = [liveliest(read(path)) for path in sorted(speech.glob("chapters/*/test/*.flac"))[::3]]
    return {
        "ordinary words": talk,
        "reversed speech": [samples[::-1] for samples in talk],
        "muffled speech": [np.convolve(samples, np.hanning(40), "same").astype(np.float32) for samples in talk],
        "Arabic words": [read(path) for path in sorted(speech.glob("digits/*/test/*.flac"))[::3]],
        "other digits": [liveliest(answer.samples) for answer in reversed(answers)],
    }


def splice_rows(reader: CodeReader, answers: list[Answer], speech: Path) -> Iterator[list[str]]:
    placings = [(where, pause) for where in ("before", "between", "after") for pause in (0, ROOM_BEFORE)]
    for kind, clips in inserts(speech, answers).items():
        leaks = []
        trials = 2 * len(answers)
        for trial in range(trials):
            answer = answers[trial // 2]
            samples, inserted = splice(answer.samples, clips[trial % len(clips)], *placings[trial % len(placings)])
            if (ranges := reader.read(samples, answer.code).spans) is not None:
                inside = covered(ranges, len(samples))
                leaks.append(inside[inserted].sum() / inside.sum())
        shares = [f"{np.mean(leaks):.1%}", f"{max(leaks):.1%}"] if leaks else ["-", "-"]
        yield [kind, f"{trials - len(leaks)}/{trials}", *shares]


def kept_row(reader: CodeReader, clean: list[Answer], heard: list[Answer]) -> list[str]:
    kept = [
        covered(ranges, len(answer.samples))[loud(dry.samples)].mean()
        for dry, answer in zip(clean, heard, strict=True)
        if (ranges := reader.read(answer.samples, answer.code).spans) is not None
    ]
    return [f"{len(kept)}/{len(clean)}", f"{np.mean(kept):.1%}", f"{min(kept):.1%}"]


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    speech = parser.parse_args().speech
    folder = Path(snapshot_download(moonshine.REPO, revision=moonshine.REVISION, allow_patterns=list(moonshine.FILES)))
    clean = load_answers(speech)

    before = resident_megabytes()
    reader = CodeReader(folder)
    reader.read(clean[0].samples, clean[0].code)
    print(f"The reader adds {resident_megabytes() - before:.0f} MB of resident memory, onnxruntime included.\n")

    rooms = {"clean": clean, "RT60 0.4 s, 10 dB noise": in_a_noisy_hall(clean, speech)}
    sphinx = Sphinx()
    systems: dict[str, tuple[Check, Candidates]] = {
        "voicegate": (lambda samples, code: reader.read(samples, code).spans is not None, reader_candidates(folder)),
        "pocketsphinx": (sphinx.check, sphinx.candidates),
    }
    print_table(
        ["system", "room", "natural", "accented", "random code", "one digit off", "CPU per answer"],
        [[name, room, *reading_row(rooms[room], *systems[name])] for name in systems for room in rooms],
    )

    with np.load(SHIPPED) as fit:
        fitted_on = set(fit["speakers"])
    unheard = {room: [answer for answer in rooms[room] if answer.speaker not in fitted_on] for room in rooms}
    print("On speakers that the aligner was not fitted on:\n")
    print_table(
        ["room", "passed", "speech kept, mean", "least"],
        [[room, *kept_row(reader, unheard["clean"], answers)] for room, answers in unheard.items()],
    )
    print_table(
        ["spliced in", "refused", "its share of the ranges otherwise, mean", "most"],
        list(splice_rows(reader, unheard["clean"], speech)),
    )


if __name__ == "__main__":
    main()
