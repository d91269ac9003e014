"""Enrols a folder of people. One who fails does not stop the rest."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from voicegate.audio.files import is_recording
from voicegate.errors import AlreadyEnrolled, AudioError, EnrolmentError, MemberError
from voicegate.gate.door import StoredDoor
from voicegate.gate.enrolment import Enrolled, Enrolment, how_to_enrol
from voicegate.protocol.names import name_key
from voicegate.recognition.voice.model import SpeakerModel
from voicegate.store import access, records
from voicegate.store.access import AccessChange
from voicegate.store.members import MOST_MEMBERS, check_consent
from voicegate.store.transfer import is_shut_out_by_name
from voicegate.system.files import visible_entries

Tracker: TypeAlias = Callable[[Sequence[Path], str], Iterable[Path]]
"""Takes the people's paths and a title, and hands the paths back one by one, as `rich.progress.track` does."""


@dataclass(frozen=True)
class FolderEnrolment:
    """What became of each entry of a folder of people."""

    enrolled: list[Enrolled] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    """Those enrolled already, and files that are not recordings."""
    failed: dict[Path, str] = field(default_factory=dict)


def enrol_folder(
    door: StoredDoor,
    folder: Path,
    *,
    add: bool = False,
    replace: bool = False,
    for_migration: bool = False,
    consent: str | None = None,
    limits: AccessChange,
    progress: Tracker | None = None,
) -> FolderEnrolment:
    """Each NAME/ or NAME.wav is a person. Each is stored as they are done, so a second run takes up the rest."""
    how, result, entries = how_to_enrol(add, replace), FolderEnrolment(), _visible(folder)
    people = [path for path in entries if path.is_dir() or is_recording(path)]
    if not people:
        raise EnrolmentError(
            "no_recordings", f"{folder} holds no recordings; put NAME.wav, or a folder NAME, in it for each person."
        )
    if len(people) > MOST_MEMBERS:
        raise EnrolmentError(
            "too_many_people", f"{folder} holds {len(people)} people, and a store at most {MOST_MEMBERS}; use a part."
        )
    result.skipped.update({path: "not a recording" for path in entries if path not in people})
    names = {path: path.name if path.is_dir() else path.stem for path in people}
    uses = Counter(map(_key, names.values()))
    check_consent(consent or "")
    access.checked_edit(door.members().database, records.new_record("anyone"), limits, door.settings.first_gate)
    model: SpeakerModel | None = None
    for path in progress(people, "Enrolling") if progress else people:
        try:
            enrolment = Enrolment(door, names[path], how, for_migration)
            if uses[_key(names[path])] > 1:
                raise MemberError("Another entry has this name too; put one person's recordings in one folder.")
            _refuse_if_known(door, enrolment.name)
            recordings, others = _files_of(path)
            enrolment.add(recordings)
            if model and how != "add":  # so that a download which has failed is not tried for each person
                enrolment.model = model
            enrolled = enrolment.finish(consent, limits)
            model = enrolment.model
            notes = [*enrolled.notes, *(f"Left out {other.name!r}: not a recording." for other in others)]
            result.enrolled.append(dataclasses.replace(enrolled, notes=notes))
        except AlreadyEnrolled:
            result.skipped[path] = "already enrolled"
        except (AudioError, EnrolmentError, MemberError) as error:
            result.failed[path] = str(error)
    return result


def _key(name: str) -> str:
    try:
        return name_key(name)
    except MemberError:  # it is reported in its turn
        return name


def _refuse_if_known(door: StoredDoor, name: str) -> None:
    members = door.members()
    if records.person(members.database, name):
        return
    for record in records.enrolled(members.database).values():
        if name_key(name) in record.former_names:
            raise AlreadyEnrolled(f"{name!r} is enrolled as {record.name.value!r}.")
    if is_shut_out_by_name(records.everyone(members.database).values(), name):
        raise MemberError(f"{name!r} was removed; take them out of the folder, or enrol them by name.")


def _visible(folder: Path) -> list[Path]:
    try:
        return visible_entries(folder)
    except OSError as error:
        raise AudioError(f"Cannot list {folder}: {error.strerror}; give a folder that you may read.") from error


def _files_of(person: Path) -> tuple[list[Path], list[Path]]:
    """Returns their recordings and their other files. In the layout that `evaluate` reads, only NAME/enroll counts."""
    if not person.is_dir():
        return [person], []
    entries = _visible(person)
    for part in entries:
        if part.name.lower() in ("enroll", "enrol") and part.is_dir():
            entries = _visible(part)
    if found := [path for path in entries if is_recording(path)]:
        return found, [path for path in entries if path not in found and not path.is_dir()]
    raise EnrolmentError("no_recordings", "The folder holds no recordings; put this person's files directly in it.")
