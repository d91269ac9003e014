"""Finds who said what in a folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from voicegate.access.names import clean_name, name_key
from voicegate.audio import recordings
from voicegate.audio.files import SUFFIXES
from voicegate.audio.recordings import Recording
from voicegate.audio.units import SAMPLE_RATE
from voicegate.errors import VoicegateError
from voicegate.system.files import visible
from voicegate.voice.enrolment import Enrolment

MOST_RECORDINGS = 20_000
STRANGERS = "strangers"
"""A folder of this name holds people who are never enrolled."""
_SPEECH_TO_ENROL = 10.0


@dataclass(frozen=True)
class Speaker:
    """Recordings are paths, or arrays at 16 kHz."""

    name: str
    enrol: Sequence[Recording]
    tests: Sequence[Recording]
    is_stranger: bool = False

    def split(self) -> "Speaker":
        """Enrols from the first recordings, until they hold ten seconds of speech, and keeps at least one to try."""
        if self.enrol:
            return self
        enrolment, count = Enrolment(), 0
        while count < len(self.tests) - 1 and enrolment.speech_seconds < _SPEECH_TO_ENROL:
            enrolment.add_recording(recordings.stream(self.tests[count], SAMPLE_RATE))
            count += 1
        return Speaker(self.name, self.tests[:count], self.tests[count:])

    def as_stranger(self) -> "Speaker":
        return replace(self, enrol=[], tests=self.tests or self.enrol, is_stranger=True)


def _recordings(folder: Path) -> list[Path]:
    found = folder.rglob("*")
    return sorted(path for path in found if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))


def _speaker(folder: Path) -> Speaker:
    if name_key(folder.name) == STRANGERS:
        return Speaker(clean_name(folder.name), [], _recordings(folder), is_stranger=True)
    parts = [part for part in visible(folder) if part.name.lower() in ("enroll", "enrol")]
    enrol = [path for part in parts for path in _recordings(part)]
    tests = sorted(set(_recordings(folder)) - set(enrol))
    if any(part.lower() == "enroll" for path in tests for part in path.relative_to(folder).parts):
        raise VoicegateError(f"{folder} holds several speakers; give that folder itself.")
    return Speaker(clean_name(folder.name), enrol, tests)


def find_speakers(root: Path, strangers: Iterable[str] = ()) -> list[Speaker]:
    """Reads SPEAKER/enroll/* with SPEAKER/test/*, or just SPEAKER/*. `strangers` names folders not to enrol."""
    if not root.is_dir():
        raise VoicegateError(f"{root} is not a folder; give one that holds a folder of recordings for each speaker.")
    speakers = [each for each in map(_speaker, filter(Path.is_dir, visible(root))) if each.enrol or each.tests]
    marked = {name_key(Path(name).name): name for name in strangers}
    for key in marked.keys() - {name_key(speaker.name) for speaker in speakers}:
        raise VoicegateError(f"{root} has no folder of recordings called {marked[key]!r}; correct --strangers.")
    speakers = [each.as_stranger() if name_key(each.name) in marked else each for each in speakers]
    if not any(speaker.tests for speaker in speakers):
        raise VoicegateError(f"{root} has no recordings to try; lay them out as SPEAKER/*.wav, or SPEAKER/test/*.wav.")
    if sum(len(speaker.enrol) + len(speaker.tests) for speaker in speakers) > MOST_RECORDINGS:
        raise VoicegateError(f"{root} has more than {MOST_RECORDINGS:,} recordings; use a part of them.")
    return speakers
