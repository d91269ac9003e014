"""Real strings of English digits as answers to a code, so that challenge mode is part of the calibration."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fitting.digits.corpus import digit_strings, read
from fitting.digits.moonshine import DIGIT_OF_WORD
from voicegate.audio.units import Samples
from voicegate.audio.utterance import Utterance, blocks_of
from voicegate.decision.answer import Answer, AnswerState
from voicegate.recognition.digits.english.reader import DigitRecogniser
from voicegate.tools.evaluation.corpus import Speaker

FOLDERS = {"office": "spoken-digits", "children": "children-digits"}
"""The folder that holds the digit strings of each set's speakers."""


def strings_of(root: Path, name: str, speakers: Sequence[Speaker]) -> Iterator[tuple[str, str, Samples]]:
    """Yields the speaker, the digits and the audio of each string, except those that are also enrolment audio."""
    enrolled = {each.name: b"".join(read(path).tobytes() for path in each.enrol) for each in speakers}
    for speaker, path, text in digit_strings(root, FOLDERS[name]):
        samples = read(path)
        if speaker in enrolled and samples[len(samples) // 2 :][:200].tobytes() not in enrolled[speaker]:
            yield speaker, "".join(DIGIT_OF_WORD[word] for word in text.split()), samples


def scored_speech(recogniser: DigitRecogniser, code: str, samples: Samples) -> Utterance | None:
    """The speech that challenge mode would score, or None if the digits do not pass."""
    answer = Answer(code, recogniser.begin(len(code)))
    if any(answer.push(block) is AnswerState.RIGHT for block in blocks_of(samples)):
        return Utterance(answer.blocks_to_score())
    return None
