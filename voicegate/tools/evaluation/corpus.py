"""This module reads a folder of recordings, which has a folder for each speaker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from voicegate.audio import recordings
from voicegate.audio.files import is_recording
from voicegate.audio.recordings import Recording
from voicegate.audio.units import SAMPLE_RATE
from voicegate.errors import VoicegateError
from voicegate.protocol.names import clean_name, name_key
from voicegate.recognition.voice.enrolment import EnrolmentSpeech
from voicegate.system.files import visible_entries

MOST_RECORDINGS = 20_000
"""A larger folder is refused. The limit was chosen, not measured, to bound the time and memory of a run."""
STRANGERS = "strangers"
"""A folder of this name holds people who are never enrolled."""
_SECONDS_TO_ENROL = 10.0
"""This much speech enrols a speaker who has no enroll folder. It was chosen to be well above the least allowed."""
_MOST_FILES_NAMED = 5


@dataclass(frozen=True)
class Speaker:
    """A speaker has recordings to enrol with and recordings to test with. Each is a path, or an array at 16 kHz."""

    name: str
    enrol: Sequence[Recording]
    tests: Sequence[Recording]
    is_stranger: bool = False
    refusal: str | None = None
    """This says why they could not be enrolled, if that was tried."""

    def split(self) -> "Speaker":
        """Returns the speaker with recordings to enrol with, if there were none.

        The first test recordings are taken until they hold enough speech. At least one is always left to test with.
        """
        if self.enrol:
            return self
        enrolment, count = EnrolmentSpeech(), 0
        while count < len(self.tests) - 1 and enrolment.speech_seconds < _SECONDS_TO_ENROL:
            enrolment.add_recording(recordings.stream(self.tests[count], SAMPLE_RATE))
            count += 1
        return Speaker(self.name, self.tests[:count], self.tests[count:])

    def as_stranger(self) -> "Speaker":
        """Returns the speaker as someone who is never enrolled."""
        return replace(self, enrol=[], tests=self.tests or self.enrol, is_stranger=True)


def _entries(folder: Path) -> list[Path]:
    try:
        return visible_entries(folder)
    except OSError as error:
        raise VoicegateError(f"Cannot list {folder}: {error.strerror}; give a folder that you may read.") from error


def _files(folder: Path) -> Iterator[Path]:
    """Yields its files at any depth. Links to folders are not followed, since they may loop."""
    for path in _entries(folder):
        if not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from _files(path)


def _read_speaker(folder: Path, others: set[Path]) -> Speaker:
    """Reads one speaker's folder, and adds the files in it that are not recordings to `others`."""
    is_stranger = name_key(folder.name) == STRANGERS
    parts = [part for part in _entries(folder) if part.name.lower() in ("enroll", "enrol") and part.is_dir()]
    for_enrolment = {path for part in parts for path in _files(part)}
    files = {*_files(folder), *for_enrolment}
    found = set(filter(is_recording, files))
    others |= files - found
    if is_stranger:
        return Speaker(clean_name(folder.name), [], sorted(found), is_stranger=True)
    enrol, tests = sorted(found & for_enrolment), sorted(found - for_enrolment)
    if any(part.lower() == "enroll" for path in tests for part in path.relative_to(folder).parts):
        raise VoicegateError(f"{folder} holds several speakers; give that folder itself.")
    return Speaker(clean_name(folder.name), enrol, tests)


def _describe_left_out(root: Path, others: set[Path]) -> str:
    names = [repr(str(path.relative_to(root))) for path in sorted(others)[:_MOST_FILES_NAMED]]
    more = f" and {len(others) - len(names):,} more" if len(others) > len(names) else ""
    return f"Left out what is not a recording: {', '.join(names)}{more}."


def find_speakers(
    root: Path, strangers: Iterable[str] = (), tell: Callable[[str], None] = lambda _: None
) -> list[Speaker]:
    """Returns the speakers of a folder that is laid out as SPEAKER/enroll/* with SPEAKER/test/*, or as SPEAKER/*.

    `strangers` names folders not to enrol. `tell` is given a line about any files that are not recordings.
    """
    if not root.is_dir():
        raise VoicegateError(f"{root} is not a folder; give one that holds a folder of recordings for each speaker.")
    others: set[Path] = set()
    speakers = [_read_speaker(folder, others) for folder in _entries(root) if folder.is_dir()]
    speakers = [each for each in speakers if each.enrol or each.tests]
    marked = {name_key(Path(name).name): name for name in strangers}
    for key in marked.keys() - {name_key(speaker.name) for speaker in speakers}:
        raise VoicegateError(f"{root} has no folder of recordings called {marked[key]!r}; correct --strangers.")
    speakers = [each.as_stranger() if name_key(each.name) in marked else each for each in speakers]
    if not any(speaker.tests for speaker in speakers):
        raise VoicegateError(f"{root} has no recordings to try; lay them out as SPEAKER/*.wav, or SPEAKER/test/*.wav.")
    if sum(len(speaker.enrol) + len(speaker.tests) for speaker in speakers) > MOST_RECORDINGS:
        raise VoicegateError(f"{root} has more than {MOST_RECORDINGS:,} recordings; use a part of them.")
    if others:
        tell(_describe_left_out(root, others))
    return speakers
