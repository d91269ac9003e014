"""The library's front door."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace as replaced
from pathlib import Path
from typing import Self, TypeAlias

from voicegate.access.permit import When, show_when
from voicegate.audio import recordings
from voicegate.audio.units import SAMPLE_RATE, Seconds
from voicegate.config.file import find_config, load_settings
from voicegate.config.settings import Settings
from voicegate.core.listener import Listener
from voicegate.core.recording import Outcome, judge
from voicegate.errors import ModelError
from voicegate.library import backups, learning
from voicegate.library.enrolling import Enrolled, Enrolling, how_to_enrol
from voicegate.library.frontends import frontend_for, require_tuned
from voicegate.library.intake import Intake, Tracker, enrol_folder
from voicegate.library.log import read_log
from voicegate.library.membership import Membership
from voicegate.library.session import Session
from voicegate.library.translation import as_decision
from voicegate.store import audit, dating
from voicegate.store.database import Database
from voicegate.store.members import Member, Members
from voicegate.store.transfer import Transfer
from voicegate.voice.frontends import BEST
from voicegate.wire.events import Decision, Reason, Stamper

AnyPath: TypeAlias = str | os.PathLike[str]


class Verification(Decision):
    def __bool__(self) -> bool:
        """Or `if gate.verify(...)` would open to everyone."""
        return self.accepted


def _listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class Gate:
    """One door's settings, store and models. It sees what the commands change, and raises only `VoicegateError`s."""

    def __init__(self, settings: Settings, *, actor: str | None = None, in_memory: bool = False) -> None:
        """`actor` is who the log says made the changes. A gate `in_memory` starts empty and stores nothing."""
        if in_memory:
            database = Database.in_memory(Path("memory"))
        else:
            database = Database.open(settings.store.dir, log_entries=settings.store.log_entries)
        database.actor = actor
        self.membership = Membership(settings, database)
        self.membership.follows_file = not in_memory
        self._stamper = Stamper(settings.gate.name)

    @classmethod
    def open(cls, config: AnyPath | None = None) -> Self:
        """With None, the config file is looked for where the command looks."""
        return cls(load_settings(find_config(config)))

    @property
    def settings(self) -> Settings:
        return self.membership.settings

    @property
    def store(self) -> Members:
        return self.membership.members()

    def enroll(
        self,
        name: str,
        audio: recordings.Recordings,
        rate: float | None = None,
        *,
        add: bool = False,
        replace: bool = False,
        consent: str | None = None,
        doors: str | Iterable[str] | None = None,
    ) -> Enrolled:
        """`audio` is a path or an array, or a list of them. Arrays need their `rate`."""
        enrolling = self.begin_enrolment(name, add=add, replace=replace)
        enrolling.add(audio, rate)
        return enrolling.finish(consent, doors=doors)

    def enroll_folder(
        self,
        folder: AnyPath,
        *,
        add: bool = False,
        replace: bool = False,
        for_migration: bool = False,
        doors: str | Iterable[str] | None = None,
        progress: Tracker | None = None,
    ) -> Intake:
        """Each NAME/ or NAME.wav in it is a person. One who fails does not stop the rest."""
        return enrol_folder(
            self.membership,
            Path(folder),
            add=add,
            replace=replace,
            for_migration=for_migration,
            doors=doors,
            progress=progress,
        )

    def begin_enrolment(
        self, name: str, *, add: bool = False, replace: bool = False, for_migration: bool = False
    ) -> Enrolling:
        return Enrolling(self.membership, name, how_to_enrol(add, replace), for_migration)

    def verify(self, audio: recordings.Recording, rate: float | None = None, claim: str | None = None) -> Decision:
        """Judges one recording as the door would in listen mode, and keeps nothing of it."""
        return self.decision_of(self.examine(audio, rate, claim))

    def examine(self, audio: recordings.Recording, rate: float | None = None, claim: str | None = None) -> Outcome:
        """`verify`, with every look that led to the verdict."""
        claim = None if claim is None else self.member(claim).name
        listener = Listener(self.membership.refresh(), replaced(self.membership.rules, require_claim=False), claim)
        outcome = judge(listener, recordings.stream(audio, rate))
        if outcome.verdict.speaker:
            member = self.store.find(outcome.verdict.speaker)
            reason: Reason | None = member.barred if member else "interrupted"
            if reason := reason or ("fault" if self.membership.trust_fault() else None):
                return replaced(outcome, verdict=replaced(outcome.verdict, reason=reason))
        return outcome

    def decision_of(self, outcome: Outcome) -> Decision:
        stamped = self._stamper.stamp(as_decision(outcome.verdict), self.settings.publish.valid_seconds)
        return Verification(**vars(stamped))

    def session(self, rate: float = SAMPLE_RATE, draw_code: Callable[[], str] | None = None) -> Session:
        """A stream in the config's mode. It publishes and stores nothing. `draw_code` is for tests and benchmarks."""
        return Session(self.membership, rate, draw_code)

    def members(self) -> list[Member]:
        return self.store.all()

    def member(self, name: str) -> Member:
        return self.store.get(name)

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
    ) -> None:
        """What is not given stays as it is. "never" lifts a date, "always" the hours, and "all" the doors."""
        store = self.store
        with store.database.transaction():
            permit = store.get(name).permit
            given = {"starts": starts, "expires": until, "hours": hours}
            if parts := [part for part, value in given.items() if value is not None]:
                store.set_permit(name, permit.changed(starts, until, hours), parts)
            if doors is not None:
                store.set_doors(name, doors, self.settings.gate.name)

    def expire(self, name: str, last_day: str | When | None) -> None:
        store = self.store
        with store.database.transaction():
            permit = store.get(name).permit.changed(None, "never" if last_day is None else last_day, None)
            what = f"expires {show_when(permit.expires) if permit.expires else 'never'}"
            store.set_permit(name, permit, ["expires"], what)

    def lockouts(self) -> dict[str | None, Seconds]:
        """The wait that is left for each claimed name. None stands for attempts without a claim."""
        return self.store.lockout_waits()

    def clear_lockout(self, name: str | None = None) -> None:
        """With no name, all of them. A building's leader clears them at every door."""
        self.store.clear_lockout(name)

    def unlearn(self, name: str | None = None) -> None:
        """Forgets what the door has learnt of one member or, with no name, everything."""
        learning.unlearn(self.store, name)

    def trust_clock(self) -> None:
        """Declares the clock right, although the store has records from its future."""
        with audit.change(self.store.database, None, "clock trusted"):
            dating.trust_clock(self.store.database)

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
    ) -> list[audit.Entry]:
        """Oldest first. A time may also be an age, such as "7d". `last` keeps only so many of the newest."""
        return read_log(self.store.database, self.settings.gate.name, name, since, until, outcome, reason, door, last)

    def backup(self, path: AnyPath) -> None:
        backups.backup(self.membership, Path(path))

    def restore(self, path: AnyPath, *, replace: bool = False, readmit: Iterable[str] = ()) -> Transfer:
        """Those removed, disabled or expired since the backup stay out, unless `readmit` names them."""
        return backups.restore(self.settings, Path(path), replace, _listed(readmit), self.store.database.actor)

    def export(self, path: AnyPath, names: Sequence[str] = ()) -> list[str]:
        return backups.export(self.membership, Path(path), _listed(names))

    def import_members(self, path: AnyPath, *, replace: bool = False, readmit: Iterable[str] = ()) -> Transfer:
        return backups.import_members(self.membership, Path(path), replace, _listed(readmit))

    def migrate(self) -> None:
        """Moves the store to the best front end, once every member has enrolled `for_migration`."""
        identity = self.store.identity()
        if identity is None or identity.frontend == BEST.name:
            raise ModelError(f"This store has no voiceprints to move to {BEST.name}; there is nothing to do.")
        if staged := self.store.identity(staged=True):  # the gate must be able to start afterwards
            require_tuned(frontend_for(self.settings, staged, "The moved store"), self.settings)
        self.store.promote_staged(BEST.name)

    def close(self) -> None:
        self.membership.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
