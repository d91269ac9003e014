"""This module lists the members of a store, and makes the changes that an owner asks for to one of them."""

import itertools
import json
import math
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from voicegate.audio.units import Seconds
from voicegate.errors import AlreadyEnrolled, MemberError, NotEnrolled
from voicegate.protocol.names import clean_name, name_key, new_name, visible_key
from voicegate.recognition.voice.model import CAMPPLUS, ModelId, Voiceprint
from voicegate.store import access, arrays, audit, doors, erasure, learnt, lockouts, models, records
from voicegate.store.access import AccessChange
from voicegate.store.clock import clock_fault, stamp_after
from voicegate.store.database import Database
from voicegate.store.merge import MemberRecord
from voicegate.store.permit import DenialReason, Permit, When, show_when
from voicegate.store.records import StoredVoiceprint, new_edit

# These limits were chosen, not measured, to bound the size of a store and the time that scoring takes.
MOST_MEMBERS = 500
MOST_WAITING = 2000
"""The most people who have rules and are yet to enrol."""
MOST_VOICEPRINTS = 6
"""The most voiceprints of one member for one model. Each further one gives a stranger a further chance."""
MOST_MODELS = 3
LONGEST_CONSENT = 500
MOST_CONSENT_NOTES = 100

EnrolmentMode = Literal["new", "add", "replace"]


@dataclass(frozen=True)
class Member:
    """This is a person as the library shows them to a program. One who is yet to enrol has no voiceprints."""

    name: str
    uid: str
    """This id stays the same through a rename, an export and a restore."""
    enabled: bool
    permit: Permit
    doors: tuple[str, ...] | None
    """The doors of a building that they may use, with "" for this one. None is every door."""
    barred: DenialReason | None
    """The reason to reject this member at the time of reading, if there is one."""
    enrolled: float
    consent: str | None
    """Every note of consent, each on a line of its own."""
    models: tuple[str, ...]
    """The names of the speaker models of which they have voiceprints. The one that they enrolled with last is first."""
    frontend: str
    voiceprints: int
    speech_seconds: Seconds
    """This, `frontend` and `voiceprints` describe the first of those models."""
    badges: tuple[str, ...] = ()


def check_consent(note: str) -> None:
    if not isinstance(note, str) or len(note) > LONGEST_CONSENT:
        raise MemberError(f"A note of consent is text of at most {LONGEST_CONSENT} characters; give that.")


class Members:
    """This reads and changes the members of one store. Each change is logged, and is made wholly or not at all."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def all(self) -> list[Member]:
        return self._select("key IS NOT NULL", [])

    def find(self, name: str) -> Member | None:
        return next(iter(self._select("key = ?", [name_key(name)])), None)

    def get(self, name: str) -> Member:
        if member := self.find(name):
            return member
        raise NotEnrolled(name)

    def waiting(self) -> list[Member]:
        """Returns those who have rules and are yet to enrol."""
        clock_is_sound = clock_fault(self.database) is None
        return [_member(each, self.database.door, clock_is_sound) for each in records.waiting(self.database).values()]

    def person(self, name: str) -> Member:
        """Returns whoever is enrolled under that name, or is waiting to be."""
        return self.find(name) or _member(self._record(name), self.database.door, clock_fault(self.database) is None)

    def _select(self, condition: str, parameters: list[str]) -> list[Member]:
        rows = self.database.query(
            f"""SELECT record, model, frontend, count(*), total(speech_seconds)
                FROM members JOIN voiceprints ON member = uid JOIN models ON model = models.name
                WHERE {condition} GROUP BY key, model ORDER BY key, max(id) DESC""",
            parameters,
        )
        try:
            clock_is_sound = clock_fault(self.database) is None
            return [
                _member(
                    records.decode(self.database, text),
                    self.database.door,
                    clock_is_sound,
                    [row[1:] for row in own_rows],
                )
                for text, own_rows in itertools.groupby(rows, lambda row: row[0])
            ]
        except MemberError as error:
            raise self.database.damaged("a member cannot be read") from error

    def voiceprints(self, name: str, model: ModelId | None = None) -> list[Voiceprint]:
        """Returns a member's voiceprints, oldest first: those of one model, or else all."""
        return [self.decode(each) for each in self._stored(name, model)]

    def _stored(self, name: str, model: ModelId | None) -> list[StoredVoiceprint]:
        record = records.by_name(self.database, name)
        stored = records.voiceprints_of(self.database, record.uid) if record else []
        names = models.names_of(self.database, model) if model else None
        return [each for each in stored if names is None or each.model in names]

    def decode(self, stored: StoredVoiceprint) -> Voiceprint:
        if not (voiceprint := arrays.unpack(stored.arrays)):
            raise self.database.damaged("a voiceprint cannot be read")
        return voiceprint

    def check_integrity(self) -> None:
        """Reads every record and voiceprint, and raises `StoreError` if any is damaged."""
        self.database.check_integrity()
        records.everyone(self.database)
        learnt.check_integrity(self.database)
        for member in self.all():
            self.voiceprints(member.name)
        if len(self.all()) != len(records.enrolled(self.database)):
            raise self.database.damaged("a member has no voiceprint")

    def check_enrolment(self, name: str, how: EnrolmentMode, model: ModelId | None, for_move: bool = False) -> None:
        """Raises what `enrol` would, so that nobody reads prompts for nothing."""
        doors.require_own_members(self.database)
        member = self.get(name) if how == "add" else self.find(name)
        if member is None:
            waiting = records.person(self.database, name)
            self._require_free(new_name(name), for_uid=waiting.uid if waiting else "")
            if self.database.query("SELECT count(key) FROM members")[0][0] >= MOST_MEMBERS:
                raise MemberError(f"A store holds at most {MOST_MEMBERS} members; remove one first.")
            return
        if how == "new" and self._stored(name, model if for_move else None):
            raise AlreadyEnrolled(f"{member.name!r} is already enrolled; add to their voiceprints, or replace them.")
        if how == "add" and len(self._stored(name, model)) >= MOST_VOICEPRINTS:
            raise MemberError(f"{member.name!r} has the most voiceprints allowed; replace them to start afresh.")
        if for_move and len(member.models) >= MOST_MODELS and not self._stored(name, model):
            raise MemberError(f"{member.name!r} has voiceprints of {MOST_MODELS} models; replace them all first.")

    def enrol(
        self,
        name: str,
        how: EnrolmentMode,
        model: ModelId,
        voiceprint: Voiceprint,
        seconds: Seconds,
        for_move: bool = False,
        what: str | None = None,
    ) -> None:
        """Stores a voiceprint. With `for_move`, the member's voiceprints of other models stay, whatever `how` says."""
        database, done = self.database, {"new": "enrolled", "add": "extended", "replace": "replaced"}[how]
        with audit.change(database, name, what or (f"{done} for {model.frontend}" if for_move else done)):
            self.check_enrolment(name, how, model, for_move)
            record = records.person(database, name) or records.new_record(name)
            record = replace(record, enrolled=time.time()) if record.is_waiting else record
            # The salt gives each voiceprint its own digest, even if the same recording is enrolled twice.
            salt = np.frombuffer(os.urandom(8), np.uint16).astype(np.float32)
            blob = arrays.pack(voiceprint | {"salt": salt})
            new = StoredVoiceprint(record.uid, models.register(database, model), seconds, blob)
            kept = set(record.voiceprints.value)
            if how == "replace":
                replaced = self._stored(name, model if for_move else None)
                kept = records.digests_of(database, record.uid) - {each.digest for each in replaced}
            records.save(database, [record.edited(new_edit(), voiceprints=tuple(sorted({*kept, new.digest})))], [new])
            database.query("DELETE FROM drafts WHERE member = ?", [record.uid])

    def remove(self, name: str) -> None:
        self._edit(name, "removed", removed=time.time())

    def add_waiting(self, new: Sequence[MemberRecord]) -> None:
        """Stores people who are yet to enrol. They take their rules with them when they do."""
        with self.database.transaction():
            doors.require_own_members(self.database)
            if len(records.waiting(self.database)) + len(new) > MOST_WAITING:
                raise MemberError(f"At most {MOST_WAITING} people can be waiting to enrol; remove some first.")
            self._require_free(*(record.name.value for record in new))
            records.save(self.database, new)
            for record in new:
                audit.record(self.database, "change", record.name.value, "added, to enrol later")

    def known_as(self, name: str, former: bool = False) -> list[MemberRecord]:
        """Returns the records of all who have that name or, if they are gone, ever had it. The newest is last.

        With `former`, it returns only those who are gone.
        """
        present, key = records.people(self.database), name_key(name)
        found = [each for each in records.everyone(self.database).values() if key in each.name_keys]
        if former and not (found := [each for each in found if each.uid not in present]):
            raise MemberError(f"Nobody who was removed had the name {name!r}; check the spelling.")
        theirs = [each for each in found if each.uid not in present or name_key(each.name.value) == key]
        if found and not theirs:
            raise MemberError(f"{name!r} is now called {found[0].name.value!r}; give that name.")
        if present.keys().isdisjoint(each.uid for each in theirs):
            _require_apart_in_log(theirs, present.values())
        return sorted(theirs, key=lambda each: (each.uid in present, each.enrolled))

    def erase(self, name: str, former: bool = False) -> None:
        """Removes all who are `known_as` that name, and every trace of their names. It cannot be undone."""
        database = self.database
        with audit.change(database, None, "someone was erased"):
            doors.require_own_members(database)
            # A restore under 0.2.0 could leave a name in the log alone.
            is_logged = audit.entries(database, name, last=1) or audit.entries(database, last=1, nearest=[name])
            if not (theirs := self.known_as(name, former) or (is_logged and [records.new_record(name)])):
                raise MemberError(f"This store holds nothing on {name!r}; check the spelling.")
            records.save(database, [each.erased(stamp_after(each.enrolled)) for each in theirs])
        erasure.compact(database)

    def rename(self, old: str, new: str) -> None:
        with self.database.transaction():
            record, new = self._editable_record(old), new_name(new)
            with audit.change(self.database, new, f"renamed from {record.name.value}"):
                self._require_free(new, for_uid=record.uid)
                records.save(self.database, [record.edited(new_edit(), name=new)])

    def _require_free(self, *names: str, for_uid: str = "") -> None:
        wanted = set(map(visible_key, names))
        for (key,) in self.database.query("SELECT key FROM members WHERE key IS NOT NULL AND uid != ?", [for_uid]):
            if visible_key(key) in wanted:
                raise AlreadyEnrolled(f"{self.get(key).name!r} is already enrolled; choose another name.")
        for uid, record in records.waiting(self.database).items():
            if uid != for_uid and visible_key(record.name.value) in wanted:
                raise MemberError(
                    f"{record.name.value!r} is already waiting to enrol; "
                    "enrol them under just that name, or remove them first."
                )

    def set_enabled(self, name: str, enabled: bool) -> None:
        self._edit(name, "enabled" if enabled else "disabled", enabled=enabled)

    def change_access(self, name: str, change: AccessChange, this_door: str) -> None:
        """Changes the dates, hours, doors or badges of someone who is enrolled or waiting to be."""
        with self.database.transaction():
            edit = access.checked_edit(self.database, self._editable_record(name), change, this_door)
            access.save(self.database, [edit], this_door)

    def expire(self, name: str, last_day: str | When) -> None:
        with self.database.transaction():
            end = self._editable_record(name).permit.changed(None, last_day, None).expires
            self._edit(name, f"expires {show_when(end) if end else 'never'}", expires=end and end.isoformat())

    def add_consent(self, name: str, note: str) -> None:
        """Adds a note of consent to the member's earlier ones."""
        check_consent(note)
        with self.database.transaction():
            record = self._editable_record(name)
            if len(notes := tuple(dict.fromkeys((*record.consent, note)))) > MOST_CONSENT_NOTES:
                raise MemberError(f"A member has at most {MOST_CONSENT_NOTES} notes of consent; leave the note out.")
            with audit.change(self.database, record.name.value, "consent recorded"):
                records.save(self.database, [replace(record, consent=notes)])

    def _edit(self, name: str, what: str, **values: object) -> None:
        with self.database.transaction():
            record = self._editable_record(name)
            with audit.change(self.database, record.name.value, what):
                records.save(self.database, [record.edited(new_edit(), **values)])

    def _editable_record(self, name: str) -> MemberRecord:
        doors.require_own_members(self.database)
        return self._record(name)

    def _record(self, name: str) -> MemberRecord:
        if record := records.person(self.database, name):
            return record
        raise NotEnrolled(name)

    def clear_lockout(self, name: str | None) -> None:
        """Clears one member's lockout, or with no name, all of them. A leader's followers then do the same."""
        database = self.database
        with audit.change(database, None if name is None else self.get(name).name, "lockout cleared"):
            leads = doors.role(database) == "leader"
            if name is None:
                lockouts.clear_all(database)
                if leads:
                    database.set_setting(doors.CLEARED, repr(time.time()))
            else:
                lockouts.clear(database, name)
                if leads:
                    records.save(database, [replace(self._record(name), lockout_cleared=time.time())])

    def keep_only_model(self, model: ModelId) -> None:
        """Erases every voiceprint of another model. The caller has made sure that each member has one of this."""
        doors.require_own_members(self.database)
        with audit.change(self.database, None, f"moved to {model.frontend}"):
            names = json.dumps(models.names_of(self.database, model))
            self.database.query("DELETE FROM voiceprints WHERE model NOT IN (SELECT value FROM json_each(?))", [names])
            if model.name != CAMPPLUS.name:
                self.database.query("DELETE FROM learnt WHERE member IS NOT NULL")


def _require_apart_in_log(gone: Iterable[MemberRecord], present: Iterable[MemberRecord]) -> None:
    """Raises `MemberError` if a removed person's log entries cannot be told from a present member's.

    Entries under one name are told apart by their time. That fails if the member enrolled before the other was
    removed, and took their name afterwards.
    """
    enrolled = {name_key(each.name.value): each.enrolled for each in present}
    for record in gone:
        if enrolled.get(name_key(name := record.name.value), math.inf) < (record.removed.value or 0):
            raise MemberError(
                f"A member was renamed to {name!r}, so the log cannot tell the two apart; "
                "give that member another name for the moment, and try again."
            )


def _member(
    record: MemberRecord, door: str, clock_is_sound: bool, by_model: Sequence[tuple[str, str, int, Seconds]] = ()
) -> Member:
    _, frontend, count, seconds = by_model[0] if by_model else ("", "", 0, 0.0)
    permit, enabled = record.permit, record.enabled.value
    barred = permit.reason_to_deny(time.time(), clock_is_sound) if enabled else "disabled"
    if barred in (None, "outside_hours") and not record.admits_at(door):
        barred = "wrong_door"
    return Member(
        name=clean_name(record.name.value),
        uid=record.uid,
        enabled=enabled,
        permit=permit,
        doors=record.doors.value,
        barred=barred,
        enrolled=record.enrolled,
        consent="\n".join(record.consent) or None,
        models=tuple(model for model, *_ in by_model),
        frontend=frontend,
        voiceprints=count,
        speech_seconds=seconds,
        badges=record.badges.value,
    )
