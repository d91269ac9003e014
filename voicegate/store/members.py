"""Members and their voiceprints."""

import os
import time
from dataclasses import dataclass
from typing import Any, Literal

from voicegate.access.names import clean_name, name_key, new_name
from voicegate.access.permit import Bar, Permit
from voicegate.audio.units import Seconds
from voicegate.errors import AlreadyEnrolled, MemberError, ModelError, NotEnrolled
from voicegate.store import arrays, audit, lockouts, removals
from voicegate.store.database import Database
from voicegate.store.dating import clock_fault
from voicegate.voice.frontend import Identity, Voiceprint

MOST_MEMBERS = 500
MOST_VOICEPRINTS = 6
LONGEST_CONSENT = 500

How = Literal["new", "add", "replace"]


@dataclass(frozen=True)
class Member:
    name: str
    uid: str
    """Stays the same through a rename, an export and a restore."""
    enabled: bool
    permit: Permit
    barred: Bar | None
    """The reason to reject this member at the time of reading, if there is one."""
    enrolled: float
    consent: str | None
    voiceprints: int
    speech_seconds: Seconds
    staged: bool
    """Whether a voiceprint waits for `voicegate migrate`."""


class Members:
    """`staged` voiceprints belong to the front end that the store is moving to. The gate ignores them."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def all(self) -> list[Member]:
        return self._select("1", [])

    def find(self, name: str) -> Member | None:
        return next(iter(self._select("key = ?", [name_key(name)])), None)

    def get(self, name: str) -> Member:
        if member := self.find(name):
            return member
        raise NotEnrolled(name)

    def _select(self, condition: str, parameters: list[str]) -> list[Member]:
        rows = self.database.query(
            f"""SELECT name, uid, enabled, starts, expires, hours, enrolled, consent,
                total(NOT staged), total(speech_seconds * NOT staged), max(staged)
                FROM members JOIN voiceprints ON member = key WHERE {condition} GROUP BY key ORDER BY key""",
            parameters,
        )
        try:
            clock_is_sound = clock_fault(self.database) is None
            return [_member(row, clock_is_sound) for row in rows]
        except (ValueError, TypeError, AttributeError, MemberError) as error:
            raise self.database.damaged("a member cannot be read") from error

    def identity(self, staged: bool = False) -> Identity | None:
        """The front end and model that the store belongs to. None while it has no members."""
        rows = self.database.query("SELECT frontend, arrays FROM voiceprints WHERE staged = ? LIMIT 1", [staged])
        return self._decode(*rows[0])[0] if rows else None

    def voiceprints(self, name: str, staged: bool = False) -> list[Voiceprint]:
        rows = self.database.query(
            "SELECT frontend, arrays FROM voiceprints WHERE member = ? AND staged = ? ORDER BY id",
            [name_key(name), staged],
        )
        return [self._decode(*row)[1] for row in rows]

    def _decode(self, frontend: str, blob: bytes) -> tuple[Identity, Voiceprint]:
        voiceprint = arrays.unpack(blob, self.database)
        if "probe" not in voiceprint:
            raise self.database.damaged("a voiceprint cannot be read")
        return Identity(frontend, voiceprint.pop("probe")), voiceprint

    def check_enrolment(self, name: str, how: How, staged: bool = False) -> None:
        """Raises what `enrol` would, so that nobody reads prompts for nothing."""
        member = self.get(name) if staged or how == "add" else self.find(name)
        if member is None:
            new_name(name)
            if self.database.query("SELECT count(*) FROM members")[0][0] >= MOST_MEMBERS:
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
        key, query = name_key(name), self.database.query
        what = {"new": "enrolled", "add": "extended", "replace": "replaced"}[how]
        with audit.change(self.database, name, f"{what} for {identity.frontend}" if staged else what):
            self.check_enrolment(name, how, staged)
            if (present := self.identity(staged)) and not present.matches(identity):
                raise ModelError("The store now belongs to another front end or model; enrol again.")
            query(
                "INSERT OR IGNORE INTO members (key, name, uid, enabled, enrolled) VALUES (?, ?, ?, 1, ?)",
                [key, clean_name(name), os.urandom(12).hex(), time.time()],
            )
            if how == "replace":  # nothing of the replaced voice may come back later
                query("DELETE FROM voiceprints WHERE member = ? AND staged >= ?", [key, staged])
                query("DELETE FROM learnt WHERE member = ? AND NOT ?", [key, staged])
            blob = arrays.pack({"probe": identity.probe} | voiceprint)
            query(
                "INSERT INTO voiceprints VALUES (NULL, ?, ?, ?, ?, ?)", [key, staged, identity.frontend, seconds, blob]
            )

    def remove(self, name: str) -> None:
        member = self.get(name)
        with audit.change(self.database, member.name, "removed"):
            self.database.query("DELETE FROM members WHERE key = ?", [name_key(name)])
            lockouts.save(self.database, name, 0)
            removals.note(self.database, member.uid, member.name)

    def rename(self, old: str, new: str) -> None:
        member, new, query = self.get(old), new_name(new), self.database.query
        with audit.change(self.database, new, f"renamed from {member.name}"):
            if (holder := self.find(new)) and holder.uid != member.uid:
                raise AlreadyEnrolled(f"{holder.name!r} is already enrolled; choose another name.")
            keys = [name_key(new), name_key(old)]
            query("PRAGMA defer_foreign_keys = ON")
            query("UPDATE members SET name = ?, key = ? WHERE key = ?", [new, *keys])
            query("UPDATE voiceprints SET member = ? WHERE member = ?", keys)
            query("UPDATE OR REPLACE lockouts SET member = ? WHERE member = ?", keys)
            audit.rename(self.database, member.name, new)

    def set_enabled(self, name: str, enabled: bool) -> None:
        self._update(name, "enabled" if enabled else "disabled", enabled=enabled)

    def set_permit(self, name: str, permit: Permit, what: str | None = None) -> None:
        starts, expires = (when and when.isoformat() for when in (permit.starts, permit.expires))
        hours = "\n".join(map(str, permit.hours))
        self._update(name, what or f"allowed {permit}", starts=starts, expires=expires, hours=hours)

    def set_consent(self, name: str, consent: str) -> None:
        if len(consent) > LONGEST_CONSENT:
            raise MemberError(f"A note of consent has at most {LONGEST_CONSENT} characters; shorten it.")
        self._update(name, "consent recorded", consent=consent)

    def _update(self, name: str, what: str, **columns: object) -> None:
        with self.database.transaction(), audit.change(self.database, self.get(name).name, what):
            assignments = ", ".join(f"{column} = ?" for column in columns)
            self.database.query(f"UPDATE members SET {assignments} WHERE key = ?", [*columns.values(), name_key(name)])

    def promote_staged(self, frontend: str) -> None:
        with audit.change(self.database, None, f"moved to {frontend}"):
            if waiting := [member.name for member in self.all() if not member.staged]:
                raise MemberError(
                    f"Not yet enrolled for {frontend}: {', '.join(waiting)}; "
                    f"run `voicegate enroll NAME --{frontend}` for each."
                )
            self.database.query("DELETE FROM voiceprints WHERE NOT staged")
            self.database.query("DELETE FROM learnt")
            self.database.query("UPDATE voiceprints SET staged = 0")


def _member(row: Any, clock_is_sound: bool) -> Member:
    name, uid, enabled, starts, expires, hours, enrolled, consent, count, seconds, staged = row
    permit = Permit().changed(starts, None, hours.splitlines()).changed(None, expires, None)
    barred = permit.bar(time.time(), clock_is_sound) if enabled == 1 else "disabled"
    return Member(
        clean_name(name), uid, enabled == 1, permit, barred, float(enrolled), consent, int(count), seconds, bool(staged)
    )
