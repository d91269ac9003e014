"""Finds who said what in a folder."""

from dataclasses import dataclass
from pathlib import Path

from voicegate.access.names import clean_name
from voicegate.audio.files import SUFFIXES, read_file
from voicegate.errors import VoicegateError
from voicegate.voice.enrolment import Enrolment

MOST_RECORDINGS = 20_000
_SPEECH_TO_ENROL = 10.0


@dataclass(frozen=True)
class Speaker:
    name: str
    enrol: list[Path]
    tests: list[Path]

    def split(self) -> "Speaker":
        """Enrols from the first recordings, until they hold ten seconds of speech, and keeps at least one to try."""
        if self.enrol:
            return self
        enrolment, count = Enrolment(), 0
        while count < len(self.tests) - 1 and enrolment.speech_seconds < _SPEECH_TO_ENROL:
            enrolment.add_recording([read_file(self.tests[count])])
            count += 1
        return Speaker(self.name, self.tests[:count], self.tests[count:])


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _recordings(folder: Path) -> list[Path]:
    found = folder.rglob("*")
    return sorted(path for path in found if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))


def find_speakers(root: Path) -> list[Speaker]:
    """Reads SPEAKER/enroll/* with SPEAKER/test/*, or just SPEAKER/*."""
    if not root.is_dir():
        raise VoicegateError(f"{root} is not a folder; give one that holds a folder of recordings for each speaker.")
    speakers = []
    for folder in filter(Path.is_dir, _visible(root)):
        parts = [part for part in _visible(folder) if part.name.lower() in ("enroll", "enrol")]
        enrol = [path for part in parts for path in _recordings(part)]
        tests = sorted(set(_recordings(folder)) - set(enrol))
        if any(part.lower() == "enroll" for path in tests for part in path.relative_to(folder).parts):
            raise VoicegateError(f"{folder} holds several speakers; give that folder itself.")
        if enrol or tests:
            speakers.append(Speaker(clean_name(folder.name), enrol, tests))
    if not any(speaker.tests for speaker in speakers):
        raise VoicegateError(f"{root} has no recordings to try; lay them out as SPEAKER/*.wav, or SPEAKER/test/*.wav.")
    if sum(len(speaker.enrol) + len(speaker.tests) for speaker in speakers) > MOST_RECORDINGS:
        raise VoicegateError(f"{root} has more than {MOST_RECORDINGS:,} recordings; use a part of them.")
    return speakers
