"""Members and their voiceprints."""

import json
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from voicegate.access.names import as_seen, clean_name, name_key, new_name
from voicegate.access.permit import Bar, Permit
from voicegate.audio.units import Seconds
from voicegate.errors import AlreadyEnrolled, MemberError, ModelError, NotEnrolled
from voicegate.store import arrays, audit, doors, lockouts, removals
from voicegate.store.database import Database
from voicegate.store.dating import clock_fault, stamp_after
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
    doors: tuple[str, ...] | None
    """The doors of a building that they may use, with "" for this one. None is every door."""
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
            f"""SELECT name, uid, enabled, starts, expires, hours, doors, enrolled, consent,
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
        doors.require_own_members(self.database)
        member = self.get(name) if staged or how == "add" else self.find(name)
        if member is None:
            self._require_free(new_name(name))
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
                "INSERT OR IGNORE INTO members (key, name, uid, enabled, enrolled, changed) VALUES (?,?,?,1,?4,?4)",
                [key, clean_name(name), os.urandom(12).hex(), time.time()],
            )
            if how == "replace":  # nothing of the replaced voice may come back later
                query("DELETE FROM voiceprints WHERE member = ? AND staged >= ?", [key, staged])
                query("DELETE FROM learnt WHERE member = ? AND NOT ?", [key, staged])
            blob = arrays.pack({"probe": identity.probe} | voiceprint)
            query(
                "INSERT INTO voiceprints VALUES (NULL, ?, ?, ?, ?, ?)", [key, staged, identity.frontend, seconds, blob]
            )
            if not staged:
                query("UPDATE members SET voice = hex(randomblob(8)) WHERE key = ?", [key])

    def remove(self, name: str) -> None:
        with self.database.transaction(), audit.change(self.database, self._own(name).name, "removed"):
            self.erase(self.get(name).uid)

    def erase(self, uid: str) -> None:
        """`remove`, without its checks and its log entry."""
        for name, changed in self.database.query("DELETE FROM members WHERE uid = ? RETURNING name, changed", [uid]):
            lockouts.save(self.database, name, 0)
            removals.note(self.database, uid, name, stamp_after(changed))

    def rename(self, old: str, new: str) -> None:
        member, new = self._own(old), new_name(new)
        with audit.change(self.database, new, f"renamed from {member.name}"):
            self._require_free(new, member.uid)
            self.move_names({member.name: new})
            removals.note_former_name(self.database, member.uid, member.name)

    def _require_free(self, name: str, for_uid: str = "") -> None:
        holders = {
            as_seen(each): each for (each,) in self.database.query("SELECT name FROM members WHERE uid != ?", [for_uid])
        }
        if holder := holders.get(as_seen(name)):
            raise AlreadyEnrolled(f"{holder!r} is already enrolled; choose another name.")

    def move_names(self, new_names: dict[str, str]) -> None:
        """`rename`, without its checks and its log entry. Members may swap names."""
        query = self.database.query
        query("PRAGMA defer_foreign_keys = ON")
        steps = [(new, f"\n{new}", name_key(old)) for old, new in new_names.items()]  # no name holds a line end
        for name, *keys in steps + [(new, name_key(new), parked) for new, parked, _ in steps]:
            query("UPDATE members SET name = ?, key = ? WHERE key = ?", [name, *keys])
            query("UPDATE voiceprints SET member = ? WHERE member = ?", keys)
            query("UPDATE OR REPLACE lockouts SET member = ? WHERE member = ?", keys)
        audit.rename(self.database, new_names)

    def set_enabled(self, name: str, enabled: bool) -> None:
        self._update(name, "enabled" if enabled else "disabled", enabled=enabled)

    def set_permit(self, name: str, permit: Permit, what: str | None = None) -> None:
        starts, expires = (when and when.isoformat() for when in (permit.starts, permit.expires))
        hours = "\n".join(map(str, permit.hours))
        self._update(name, what or f"allowed {permit}", starts=starts, expires=expires, hours=hours)

    def set_doors(self, name: str, names: str | Iterable[str], this_door: str) -> None:
        """ "all" is every door, also those that join later."""
        with self.database.transaction():
            self._own(name)
            chosen = doors.chosen(self.database, names, this_door)
            listed = None if chosen is None else json.dumps(chosen)
            self._update(name, f"allowed at {doors.describe(chosen, this_door)}", doors=listed)

    def set_consent(self, name: str, consent: str) -> None:
        if not isinstance(consent, str) or len(consent) > LONGEST_CONSENT:
            raise MemberError(f"A note of consent is text of at most {LONGEST_CONSENT} characters; give that.")
        self._update(name, "consent recorded", consent=consent)

    def _update(self, name: str, what: str, **columns: object) -> None:
        with self.database.transaction(), audit.change(self.database, self._own(name).name, what):
            ((changed,),) = self.database.query("SELECT changed FROM members WHERE key = ?", [name_key(name)])
            columns["changed"] = stamp_after(changed)
            assignments = ", ".join(f"{column} = ?" for column in columns)
            self.database.query(f"UPDATE members SET {assignments} WHERE key = ?", [*columns.values(), name_key(name)])

    def _own(self, name: str) -> Member:
        doors.require_own_members(self.database)
        return self.get(name)

    def lockout_waits(self) -> dict[str | None, Seconds]:
        """The wait that is left for each claimed name. None stands for attempts without a claim."""
        names = dict(self.database.query("SELECT key, name FROM members JOIN lockouts ON member = key"))
        return {names.get(key): wait for key, wait in lockouts.waits(self.database).items()}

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
                    database.query("UPDATE members SET cleared = ? WHERE key = ?", [time.time(), name_key(name)])

    def promote_staged(self, frontend: str) -> None:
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
            self.database.query("UPDATE members SET voice = hex(randomblob(8))")


def _member(row: Any, clock_is_sound: bool) -> Member:
    name, uid, enabled, starts, expires, hours, listed, enrolled, consent, count, seconds, staged = row
    permit = Permit().changed(starts, None, hours.splitlines()).changed(None, expires, None)
    barred = permit.bar(time.time(), clock_is_sound) if enabled == 1 else "disabled"
    allowed = None if listed is None else tuple(json.loads(listed))
    if barred in (None, "outside_hours") and not doors.include(allowed, doors.HERE):
        barred = "wrong_door"
    voice = int(count), seconds, bool(staged)
    return Member(clean_name(name), uid, enabled == 1, permit, allowed, barred, float(enrolled), consent, *voice)
