"""`Gate`, the class with which a program enrols, verifies, streams and manages members."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

from voicegate.audio import recordings
from voicegate.audio.units import SAMPLE_RATE, Seconds
from voicegate.errors import ConfigError
from voicegate.gate import backups
from voicegate.gate.door import StoredDoor
from voicegate.gate.enrolment import Enrolled, Enrolment, how_to_enrol
from voicegate.gate.folder_enrolment import FolderEnrolment, Tracker, enrol_folder
from voicegate.gate.log import read_log
from voicegate.gate.moving import finish_move
from voicegate.gate.personal_data import PersonalData, personal_data
from voicegate.gate.recorder import lockout_waits
from voicegate.gate.session import Outcome, RecordingSession, Session, as_decision
from voicegate.gate.sheet.plan import SheetPlan, SheetReport, sheet_of
from voicegate.gate.sheet.table import read_sheet, read_table
from voicegate.protocol.events import Decision, Stamper
from voicegate.recognition.digits.own.codebook import DigitCodebooks
from voicegate.store import audit, clock, learnt, records
from voicegate.store.access import AccessChange
from voicegate.store.database import Database
from voicegate.store.doors import require_own_clock_fault
from voicegate.store.members import Member, Members
from voicegate.store.permit import When
from voicegate.store.transfer import Transfer
from voicegate.system.config_file import find_config, load_settings, settings_from
from voicegate.system.settings import Settings

AnyPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Verification(Decision):
    """A decision that is true only if it is an accept, so that `if gate.verify(...)` does not open to everyone."""

    nearest: str | None = None
    """The member with the highest score, if the decision does not name them already."""
    snr: float | None = None
    """How many dB the speech stood above the noise."""

    def __bool__(self) -> bool:
        return self.accepted


def _listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class Gate:
    """One door's settings, store and models. It sees what the commands change, and raises only `VoicegateError`s."""

    def __init__(self, settings: Settings, *, actor: str | None = None, in_memory: bool = False) -> None:
        """`actor` is who the log says made the changes. A gate `in_memory` starts empty and stores nothing."""
        database = Database.in_memory(Path("memory")) if in_memory else Database.of(settings.store)
        database.actor = actor
        self.door = StoredDoor(settings, database, follows_file=not in_memory)
        self._stamper = Stamper(settings.gate.name)

    @classmethod
    def open(
        cls,
        config: AnyPath | None = None,
        *,
        settings: Mapping[str, Mapping[str, object]] | None = None,
        gate: str | None = None,
    ) -> Self:
        """Takes a config file, or its sections as `settings`. With neither, it looks for the file as the command does.

        `gate` names one of the box's further gates.
        """
        if settings is not None and config is not None:
            raise ConfigError("Give a config file or settings, and not both.")
        return cls((load_settings(find_config(config)) if settings is None else settings_from(settings)).for_gate(gate))

    @property
    def settings(self) -> Settings:
        return self.door.settings

    @property
    def store(self) -> Members:
        return self.door.members()

    def enroll(
        self,
        name: str,
        audio: recordings.Recordings,
        rate: float | None = None,
        *,
        digits: str | Sequence[str | None] | None = None,
        add: bool = False,
        replace: bool = False,
        consent: str | None = None,
        starts: str | When | None = None,
        until: str | When | None = None,
        hours: str | Iterable[str] | None = None,
        doors: str | Iterable[str] | None = None,
        badges: str | Iterable[str] | None = None,
    ) -> Enrolled:
        """`audio` is a path or an array, or a list of them. Arrays need their `rate`.

        `digits` says which digits each recording holds, in any language. None among them marks other speech.
        The limits and badges are those of `allow`. They are stored in one step with the voiceprint.
        """
        enrolment = self.begin_enrolment(name, add=add, replace=replace)
        enrolment.check(consent, limits := AccessChange.of(starts, until, hours, doors, badges))
        enrolment.add(audio, rate, digits)
        return enrolment.finish(consent, limits)

    def enroll_folder(
        self,
        folder: AnyPath,
        *,
        add: bool = False,
        replace: bool = False,
        for_migration: bool = False,
        consent: str | None = None,
        starts: str | When | None = None,
        until: str | When | None = None,
        hours: str | Iterable[str] | None = None,
        doors: str | Iterable[str] | None = None,
        progress: Tracker | None = None,
    ) -> FolderEnrolment:
        """Each NAME/ or NAME.wav in it is a person. One who fails does not stop the rest."""
        return enrol_folder(
            self.door,
            Path(folder),
            add=add,
            replace=replace,
            for_migration=for_migration,
            consent=consent,
            limits=AccessChange.of(starts, until, hours, doors),
            progress=progress,
        )

    def begin_enrolment(
        self, name: str, *, add: bool = False, replace: bool = False, for_migration: bool = False
    ) -> Enrolment:
        """For an enrolment in steps. `for_migration` gives a member a neural voiceprint beside their others."""
        return Enrolment(self.door, name, how_to_enrol(add, replace), for_migration)

    def verify(self, audio: recordings.Recording, rate: float | None = None, claim: str | None = None) -> Verification:
        """Judges one recording as the door would in listen mode, and keeps nothing of it."""
        return self.decision_of(self.examine(audio, rate, claim))

    def examine(self, audio: recordings.Recording, rate: float | None = None, claim: str | None = None) -> Outcome:
        """`verify`, with every look that led to the verdict."""
        claim = None if claim is None else self.member(claim).name
        return RecordingSession(self.door, claim).judge(recordings.stream(audio, rate))

    def decision_of(self, outcome: Outcome) -> Verification:
        verdict = outcome.verdict
        stamped = self._stamper.stamp(as_decision(verdict), self.settings.publish.valid_seconds)
        nearest = None if verdict.nearest == verdict.speaker else verdict.nearest
        return Verification(**vars(stamped), nearest=nearest, snr=verdict.rounded_snr)

    def session(self, rate: float = SAMPLE_RATE, draw_code: Callable[[], str] | None = None) -> Session:
        """A stream in the config's mode. It publishes and stores nothing. `draw_code` is for tests and benchmarks."""
        return Session(self.door, rate, draw_code)

    def members(self) -> list[Member]:
        return self.store.all()

    def waiting(self) -> list[Member]:
        """Returns those who have rules and are yet to enrol."""
        return self.store.waiting()

    def member(self, name: str) -> Member:
        return self.store.get(name)

    def has_digits(self, name: str) -> bool:
        """Whether the member has digit codebooks, and so can answer codes in a language of their own."""
        return bool(DigitCodebooks.of_voiceprints(self.store.voiceprints(self.member(name).name)))

    def remove(self, name: str) -> None:
        self.store.remove(name)

    def rename(self, old: str, new: str) -> None:
        self.store.rename(old, new)

    def disable(self, name: str) -> None:
        self.store.set_enabled(name, False)

    def enable(self, name: str) -> None:
        self.store.set_enabled(name, True)

    def allow(
        self,
        name: str,
        *,
        starts: str | When | None = None,
        until: str | When | None = None,
        hours: str | Iterable[str] | None = None,
        doors: str | Iterable[str] | None = None,
        badges: str | Iterable[str] | None = None,
        drop_badges: str | Iterable[str] | None = None,
        new: bool = False,
    ) -> None:
        """What is not given stays as it is. "never" lifts a date, "always" the hours, and "all" the doors.

        `badges` are added, and `drop_badges` are withdrawn. With `new`, it is for someone who will enrol later.
        """
        store = self.door.members(create=new)
        change = AccessChange.of(starts, until, hours, doors, badges, drop_badges)
        with store.database.transaction():
            if new:
                store.add_waiting([records.new_record(name)])
            store.change_access(name, change, self.settings.first_gate)

    def expire(self, name: str, last_day: str | When | None) -> None:
        self.store.expire(name, "never" if last_day is None else last_day)

    def apply_sheet(
        self, sheet: AnyPath | bytes, *, disable_missing: bool = False, dry_run: bool = False
    ) -> SheetReport:
        """Sets everyone's access from a CSV file or its bytes, all or nothing. With `dry_run`, it only reports."""
        table = read_table(sheet if isinstance(sheet, bytes) else read_sheet(Path(sheet)))
        store = self.door.members(create=not dry_run)
        with store.database.transaction("DEFERRED" if dry_run else "IMMEDIATE"):
            plan = SheetPlan(store, table, self.settings.first_gate, disable_missing)
            if not dry_run:
                plan.store()
        return plan.report

    def sheet(self) -> str:
        """Returns everyone's access as CSV, which `apply_sheet` reads back unchanged."""
        return sheet_of(self.store.database, self.settings.first_gate)

    def personal_data(self, name: str) -> PersonalData:
        """Returns all that this store holds on someone, who may have been removed."""
        return personal_data(self.door, name)

    def erase(self, name: str) -> None:
        """Removes someone and every trace of their names, for good. They stay out after a restore."""
        self.store.erase(name)

    def lockouts(self) -> dict[str | None, Seconds]:
        """The wait that is left for each claimed name. None stands for attempts without a claim."""
        return lockout_waits(self.store)

    def clear_lockout(self, name: str | None = None) -> None:
        """With no name, all of them. A building's leader clears them at every door."""
        self.store.clear_lockout(name)

    def unlearn(self, name: str | None = None) -> None:
        """Forgets what the door has learnt of one member or, with no name, everything."""
        store, name = self.store, None if name is None else self.member(name).name
        with audit.change(store.database, name, "learning reset"):
            learnt.forget(store.database, name)

    def trust_clock(self) -> None:
        """Declares the clock right, although the store has records from its future."""
        with audit.change(self.store.database, None, "clock trusted"):
            require_own_clock_fault(self.store.database)
            clock.trust_clock(self.store.database)

    def log(
        self,
        *,
        name: str | None = None,
        since: str | When | None = None,
        until: str | When | None = None,
        outcome: str | None = None,
        reason: str | None = None,
        door: str | None = None,
        last: int | None = None,
        nearest: str | None = None,
    ) -> list[audit.Entry]:
        """Oldest first. A time may also be an age, such as "7d". `last` keeps only so many of the newest."""
        database, this_door = self.store.database, self.settings.first_gate
        return list(read_log(database, this_door, name, since, until, outcome, reason, door, last, nearest))

    def backup(self, path: AnyPath) -> None:
        """The file is encrypted if `[store] backup_key` is set."""
        backups.backup(self.door, Path(path))

    def restore(
        self, path: AnyPath, *, replace: bool = False, readmit: Iterable[str] = (), key: AnyPath | None = None
    ) -> Transfer:
        """Those removed, disabled or expired since the backup stay out, unless `readmit` names them.

        `key` is the file that opens an encrypted backup.
        """
        actor, key_file = self.store.database.actor, Path(key) if key else None
        return backups.restore(self.settings, Path(path), replace, _listed(readmit), actor, key_file)

    def export(self, path: AnyPath, names: Sequence[str] = ()) -> list[str]:
        return backups.export(self.door, Path(path), _listed(names))

    def import_members(self, path: AnyPath, *, replace: bool = False, readmit: Iterable[str] = ()) -> Transfer:
        return backups.import_members(self.door, Path(path), replace, _listed(readmit))

    def migrate(self, frontend: str = "neural") -> None:
        """Erases the voiceprints of every other model, once each member has moved to that front end's."""
        finish_move(self.door, frontend)

    def close(self) -> None:
        self.door.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
