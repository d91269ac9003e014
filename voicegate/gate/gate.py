"""`Gate`, the class with which a program enrols, verifies, streams and manages members."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from voicegate.audio import recordings
from voicegate.audio.units import SAMPLE_RATE
from voicegate.gate import backups
from voicegate.gate.enrolment import Enrolled, Enrolment, how_to_enrol
from voicegate.gate.folder_enrolment import FolderEnrolment, Tracker, enrol_folder
from voicegate.gate.moving import finish_move
from voicegate.gate.personal_data import PersonalData, personal_data
from voicegate.gate.register import AnyPath, Register
from voicegate.gate.session import Outcome, RecordingSession, Session, as_decision
from voicegate.gate.sheet.plan import SheetPlan, SheetReport, sheet_of
from voicegate.gate.sheet.table import read_sheet, read_table
from voicegate.protocol.events import Decision, Stamper
from voicegate.recognition.digits.own.codebook import DigitCodebooks
from voicegate.store.access import AccessChange
from voicegate.store.permit import When
from voicegate.store.transfer import Transfer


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


class Gate(Register):
    """One door's settings, store and models. It sees what the commands change, and raises only `VoicegateError`s."""

    @functools.cached_property
    def _stamper(self) -> Stamper:
        return Stamper(self.settings.gate.name)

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

    def has_digits(self, name: str) -> bool:
        """Whether the member has digit codebooks, and so can answer codes in a language of their own."""
        return bool(DigitCodebooks.of_voiceprints(self.store.voiceprints(self.member(name).name)))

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

    def personal_data(self, name: str, *, former: bool = False) -> PersonalData:
        """Returns all that this store holds on someone. With `former`, that is someone who was removed."""
        return personal_data(self.door, name, former)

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
