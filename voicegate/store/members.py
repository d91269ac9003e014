"""The members of a store, and the changes that an owner makes to one of them."""

import json
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from voicegate.access.names import as_seen, clean_name, name_key, new_name
from voicegate.access.permit import Bar, Permit
from voicegate.access.record import HERE, Fact, MemberRecord
from voicegate.audio.units import Seconds
from voicegate.errors import AlreadyEnrolled, MemberError, ModelError, NotEnrolled
from voicegate.store import arrays, audit, doors, lockouts, records
from voicegate.store.database import Database
from voicegate.store.dating import clock_fault
from voicegate.store.records import StoredVoiceprint, new_edit
from voicegate.voice.frontend import Identity, Voiceprint

MOST_MEMBERS = 500
MOST_VOICEPRINTS = 6
LONGEST_CONSENT = 500
MOST_CONSENT_NOTES = 100

How = Literal["new", "add", "replace"]


@dataclass(frozen=True)
class Member:
    """An enrolled person, as the library shows them to a program."""

    name: str
    uid: str
    """Stays the same through a rename, an export and a restore."""
    enabled: bool
    permit: Permit
    doors: tuple[str, ...] | None
    """The doors of a building that they may use, with "" for this one. None is every door."""
    barred: Bar | None
    """The reason to reject this member at the time of reading, if there is one."""
    enrolled: float
    consent: str | None
    """Every note of consent, each on a line of its own."""
    voiceprints: int
    speech_seconds: Seconds
    staged: bool
    """Whether a voiceprint waits for `voicegate migrate`."""


class Members:
    """The members of one store.

    `staged` voiceprints belong to the front end that the store is moving to. The gate ignores them.
    """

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

    def _select(self, condition: str, parameters: list[str]) -> list[Member]:
        rows = self.database.query(
            f"""SELECT record, total(NOT staged), total(speech_seconds * NOT staged), max(staged)
                FROM members JOIN voiceprints ON member = uid WHERE {condition} GROUP BY key ORDER BY key""",
            parameters,
        )
        try:
            clock_is_sound = clock_fault(self.database) is None
            return [
                _member(records.decode(self.database, text), clock_is_sound, int(count), seconds, bool(staged))
                for text, count, seconds, staged in rows
            ]
        except MemberError as error:
            raise self.database.damaged("a member cannot be read") from error

    def identity(self, staged: bool = False) -> Identity | None:
        """The front end and model that the store belongs to. None while it has no members."""
        rows = self.database.query("SELECT frontend, arrays FROM voiceprints WHERE staged = ? LIMIT 1", [staged])
        return self.decode(*rows[0])[0] if rows else None

    def voiceprints(self, name: str, staged: bool = False) -> list[Voiceprint]:
        rows = self.database.query(
            "SELECT frontend, arrays FROM voiceprints JOIN members ON member = uid"
            " WHERE key = ? AND staged = ? ORDER BY id",
            [name_key(name), staged],
        )
        return [self.decode(*row)[1] for row in rows]

    def decode(self, frontend: str, blob: bytes) -> tuple[Identity, Voiceprint]:
        """Reads a stored voiceprint, and the identity of the model that made it."""
        voiceprint = arrays.unpack(blob)
        if "probe" not in voiceprint:
            raise self.database.damaged("a voiceprint cannot be read")
        voiceprint.pop("salt", None)
        return Identity(frontend, voiceprint.pop("probe")), voiceprint

    def check_integrity(self) -> None:
        """Reads every record and voiceprint, and raises `StoreError` if any is damaged."""
        self.database.check_integrity()
        records.everyone(self.database)
        for member in self.all():
            for voiceprint in records.voiceprints_of(self.database, member.uid):
                self.decode(voiceprint.frontend, voiceprint.arrays)
        if len(self.all()) != len(records.enrolled(self.database)):
            raise self.database.damaged("a member has no voiceprint")

    def keep_to_one_model(self, preferred: Identity | None) -> None:
        """After a restore has mixed the voiceprints of two models: uses the one that has the most members.

        The other model's voiceprints are staged, and so are kept but not used.
        """
        models: list[tuple[Identity, dict[int, str]]] = [(preferred, {})] if preferred else []
        for row, uid in self.database.query("SELECT id, member FROM voiceprints ORDER BY staged"):
            identity = self.decode(
                *self.database.query("SELECT frontend, arrays FROM voiceprints WHERE id = ?", [row])[0]
            )[0]
            if not any(identity.matches(known) for known, _ in models):
                models.append((identity, {}))
            next(rows for known, rows in models if identity.matches(known))[row] = uid
        in_use = max((rows for _, rows in models), key=lambda rows: len(set(rows.values())), default={})
        changed = self.database.query(
            "UPDATE voiceprints SET staged = NOT staged"
            " WHERE staged = (id IN (SELECT value FROM json_each(?))) RETURNING 1",
            [json.dumps(list(in_use))],
        )
        if changed:
            self.database.query("DELETE FROM learnt")

    def check_enrolment(self, name: str, how: How, staged: bool = False) -> None:
        """Raises what `enrol` would, so that nobody reads prompts for nothing."""
        doors.require_own_members(self.database)
        member = self.get(name) if staged or how == "add" else self.find(name)
        if member is None:
            self._require_free(new_name(name))
            if self.database.query("SELECT count(key) FROM members")[0][0] >= MOST_MEMBERS:
                raise MemberError(f"A store holds at most {MOST_MEMBERS} members; remove one first.")
            return
        count = len(self.voiceprints(name, staged))
        if how == "new" and count:
            raise AlreadyEnrolled(f"{member.name!r} is already enrolled; use --add to extend or --replace to redo.")
        if how == "add" and count >= MOST_VOICEPRINTS:
            raise MemberError(f"{member.name!r} has the most voiceprints allowed; use --replace to start afresh.")

    def enrol(
        self, name: str, how: How, identity: Identity, voiceprint: Voiceprint, seconds: Seconds, staged: bool = False
    ) -> None:
        database, what = self.database, {"new": "enrolled", "add": "extended", "replace": "replaced"}[how]
        with audit.change(database, name, f"{what} for {identity.frontend}" if staged else what):
            self.check_enrolment(name, how, staged)
            if (present := self.identity(staged)) and not present.matches(identity):
                raise ModelError("The store now belongs to another front end or model; enrol again.")
            record = records.by_name(database, name)
            record = record or MemberRecord(os.urandom(12).hex(), time.time(), Fact(clean_name(name)))
            salt = np.frombuffer(os.urandom(8), np.uint16).astype(np.float32)  # so that its digest is its own
            blob = arrays.pack({"probe": identity.probe, "salt": salt} | voiceprint)
            new = StoredVoiceprint(record.uid, staged, identity.frontend, seconds, blob)
            kept = set(record.voiceprints.value)
            if how == "replace":  # a staged voiceprint replaces only the staged ones
                held = records.voiceprints_of(database, record.uid)
                kept = {each.digest for each in held if staged and not each.staged}
            records.save(database, [record.edited(new_edit(), voiceprints=tuple(sorted({*kept, new.digest})))], [new])

    def remove(self, name: str) -> None:
        self._edit(name, "removed", removed=time.time())

    def rename(self, old: str, new: str) -> None:
        with self.database.transaction():
            record, new = self._own(old), new_name(new)
            with audit.change(self.database, new, f"renamed from {record.name.value}"):
                self._require_free(new, record.uid)
                records.save(self.database, [record.edited(new_edit(), name=new)])

    def _require_free(self, name: str, for_uid: str = "") -> None:
        for (key,) in self.database.query("SELECT key FROM members WHERE key IS NOT NULL AND uid != ?", [for_uid]):
            if as_seen(key) == as_seen(name):
                raise AlreadyEnrolled(f"{self.get(key).name!r} is already enrolled; choose another name.")

    def set_enabled(self, name: str, enabled: bool) -> None:
        self._edit(name, "enabled" if enabled else "disabled", enabled=enabled)

    def set_permit(
        self, name: str, permit: Permit, parts: Iterable[str] = ("starts", "expires", "hours"), what: str | None = None
    ) -> None:
        """Sets only the `parts` that the owner named, so that the others do not count as decided afresh."""
        starts, expires = (when and when.isoformat() for when in (permit.starts, permit.expires))
        values = {"starts": starts, "expires": expires, "hours": tuple(map(str, permit.hours))}
        self._edit(name, what or f"allowed {permit}", **{part: values[part] for part in parts})

    def set_doors(self, name: str, names: str | Iterable[str], this_door: str) -> None:
        """The name "all" is every door, also those that join later."""
        with self.database.transaction():
            self._own(name)
            chosen = doors.chosen(self.database, names, this_door)
            self._edit(name, f"allowed at {doors.describe(chosen, this_door)}", doors=chosen)

    def add_consent(self, name: str, note: str) -> None:
        """Earlier notes stay."""
        if not isinstance(note, str) or len(note) > LONGEST_CONSENT:
            raise MemberError(f"A note of consent is text of at most {LONGEST_CONSENT} characters; give that.")
        with self.database.transaction():
            record = self._own(name)
            if len(notes := tuple(dict.fromkeys((*record.consent, note)))) > MOST_CONSENT_NOTES:
                raise MemberError(f"A member has at most {MOST_CONSENT_NOTES} notes of consent; leave the note out.")
            with audit.change(self.database, record.name.value, "consent recorded"):
                records.save(self.database, [replace(record, consent=notes)])

    def _edit(self, name: str, what: str, **values: object) -> None:
        with self.database.transaction():
            record = self._own(name)
            with audit.change(self.database, record.name.value, what):
                records.save(self.database, [record.edited(new_edit(), **values)])

    def _own(self, name: str) -> MemberRecord:
        doors.require_own_members(self.database)
        return self._record(name)

    def _record(self, name: str) -> MemberRecord:
        if record := records.by_name(self.database, name):
            return record
        raise NotEnrolled(name)

    def lockout_waits(self) -> dict[str | None, Seconds]:
        """The wait that is left for each claimed name. None stands for attempts without a claim."""
        return {self._name_of(key): wait for key, wait in lockouts.waits(self.database).items()}

    def _name_of(self, key: str) -> str | None:
        record = records.by_name(self.database, key) if key else None
        return record.name.value if record else None

    def clear_lockout(self, name: str | None) -> None:
        """With no name, all of them. A leader's followers do the same once they see the new time."""
        database = self.database
        with audit.change(database, None if name is None else self.get(name).name, "lockout cleared"):
            leads = doors.role(database) == "leader"
            if name is None:
                lockouts.clear_all(database)
                if leads:
                    database.set_setting(doors.CLEARED, repr(time.time()))
            else:
                lockouts.save(database, name, 0)
                if leads:
                    records.save(database, [replace(self._record(name), lockout_cleared=time.time())])

    def drop_staged(self) -> None:
        self.database.query("DELETE FROM voiceprints WHERE staged")
        records.save(self.database, list(records.enrolled(self.database).values()))

    def promote_staged(self, frontend: str) -> None:
        """The records go on listing the old voiceprints, so that a backup from before can undo the move."""
        doors.require_own_members(self.database)
        with audit.change(self.database, None, f"moved to {frontend}"):
            if waiting := [member.name for member in self.all() if not member.staged]:
                raise MemberError(
                    f"Not yet enrolled for {frontend}: {', '.join(waiting)}; "
                    f"run `voicegate enroll NAME --{frontend}` for each."
                )
            self.database.query("DELETE FROM voiceprints WHERE NOT staged")
            self.database.query("DELETE FROM learnt")
            self.database.query("UPDATE voiceprints SET staged = 0")


def _member(record: MemberRecord, clock_is_sound: bool, count: int, seconds: Seconds, staged: bool) -> Member:
    permit, enabled = record.permit, record.enabled.value
    barred = permit.bar(time.time(), clock_is_sound) if enabled else "disabled"
    if barred in (None, "outside_hours") and not record.admits_at(HERE):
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
        voiceprints=count,
        speech_seconds=seconds,
        staged=staged,
    )
