"""The words alone, beside pocketsphinx, and the bound on guessing:  python -m benchmarks.words SPEECH_DIR"""

import argparse
import time
from pathlib import Path

import numpy as np
import pocketsphinx

from benchmarks.answers import Said, Stage, unheard_answers
from benchmarks.common import share
from fitting.digits.moonshine import DIGIT_OF_WORD
from fitting.output import table
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.audio.utterance import Block, BlockSplitter
from voicegate.audio.voice_activity import VoiceActivityDetector
from voicegate.decision.answer import Answer, AnswerState, most_readings
from voicegate.recognition.digits.codes import code_count
from voicegate.recognition.digits.english.reader import DigitRecogniser


class Sphinx:
    """pocketsphinx on the whole recording, with a grammar of exactly as many digits as the code has."""

    def __init__(self) -> None:
        self._decoder = pocketsphinx.Decoder(lm=None, loglevel="FATAL")
        digit = " | ".join(word for word in DIGIT_OF_WORD if word != "o")
        for length in range(1, 11):
            grammar = f"#JSGF V1.0; grammar code; <digit> = {digit}; public <code> = {'<digit> ' * length};"
            self._decoder.add_jsgf_string(str(length), grammar)

    def passes(self, samples: Samples, code: str) -> bool:
        self._decoder.activate_search(str(len(code)))
        self._decoder.start_utt()
        self._decoder.process_raw((samples * 32767).astype(np.int16).tobytes(), full_utt=True)
        self._decoder.end_utt()
        heard = self._decoder.hyp()
        return bool(heard) and "".join(DIGIT_OF_WORD[word] for word in heard.hypstr.split()) == code


def passes(recogniser: DigitRecogniser, samples: Samples, code: str) -> bool:
    answer = Answer(code, recogniser.begin(len(code)))
    detector = VoiceActivityDetector()
    states = (answer.push(Block(block, detector.push(block))) for block in BlockSplitter().cut(samples))
    return next((each for each in states if each is not AnswerState.OPEN), None) is AnswerState.RIGHT


def codes_passed(recogniser: DigitRecogniser, samples: Samples, length: int) -> set[str]:
    """All that the sound could pass, even if no pause in it ended the answer."""
    answer = Answer("?" * length, recogniser.begin(length))
    for block in BlockSplitter().cut(samples):
        answer.push(Block(block, None))
    return set(answer.tried)


def accuracy(recogniser: DigitRecogniser, stage: Stage, populations: dict[str, list[Said]]) -> None:
    rows, sphinx = [], Sphinx()
    for title, manner in stage.manners().items():
        takes = 2 if "talk" in title or "hall" in title or "word" in title else 1
        heard = [[(manner(said), said.code) for said in each * takes] for each in populations.values()]
        rows.append([title, *(share(sum(passes(recogniser, *one) for one in each), len(each)) for each in heard)])
        if "plainly" in title or "hall" in title:
            cut = int((stage.TAIL - 0.3) * SAMPLE_RATE)
            heard = [each[: len(each) // takes] for each in heard]
            counts = [share(sum(sphinx.passes(one[:-cut], code) for one, code in each), len(each)) for each in heard]
            rows.append(["the same, by pocketsphinx", *counts])
    table(["the words pass", *populations], rows)


def guessing(recogniser: DigitRecogniser, stage: Stage, answers: list[Said]) -> None:
    rows, started, seconds = [], time.process_time(), 0
    for length in (5, 6):
        sounds = {
            "one answer": [stage.quietly(said.samples) for said in answers[::2]],
            "20 s of digits": [
                np.concatenate([stage.pick(answers).samples for _ in range(20)])[: 20 * SAMPLE_RATE] for _ in range(8)
            ],
            "15 s of talk": [stage.talk(15 * SAMPLE_RATE) for _ in range(8)],
        }
        for title, each in sounds.items():
            counts = [len(codes_passed(recogniser, samples, length)) for samples in each]
            seconds += sum(map(len, each)) / SAMPLE_RATE
            odds = f"1 in {code_count(length) // max(counts):,}" if max(counts) else "none"
            rows.append([length, title, f"{np.mean(counts):.1f}", max(counts), most_readings(length), odds])
    table(["digits", "sound", "codes passed, mean", "most", "limit", "chance, at worst"], rows)
    print(f"\nCPU for each second of audio: {(time.process_time() - started) / seconds * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    speech = parser.parse_args().speech
    recogniser, stage, populations = DigitRecogniser(), Stage(speech), unheard_answers(speech)
    accuracy(recogniser, stage, populations)
    guessing(recogniser, stage, populations["adults"] + populations["accented"])


if __name__ == "__main__":
    main()
