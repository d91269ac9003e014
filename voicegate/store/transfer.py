"""This module takes members from a backup or an export, by merging each one's record.

Nobody who is shut out comes back unless the owner names them.
"""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from voicegate.errors import AlreadyEnrolled, MemberError
from voicegate.protocol.badges import badge_key
from voicegate.protocol.names import name_key
from voicegate.store import access, audit, doors, erasure, keys, learnt, models, records, unheard
from voicegate.store.clock import newest_time, note_time, stamp_after
from voicegate.store.copies import with_door_renamed
from voicegate.store.members import MOST_MEMBERS, Members
from voicegate.store.merge import HERE, RULES, MemberRecord, limited_like, merge, readmitted
from voicegate.store.records import new_edit

BEGUN = "begun"
"""The setting that holds when this store took the place of a lost one. It cannot know all that happened before."""


@dataclass
class Transfer:
    """This reports what a restore or an import did. Those who are in the copy go by the names that they have there."""

    admitted: list[str] = field(default_factory=list)
    held_back: dict[str, str] = field(default_factory=dict)
    """Why each stays out: removed, disabled, expired or voice replaced."""
    kept_limits: set[str] = field(default_factory=set)
    """Those whose rules here differ from the copy's, and stay."""
    kept_voices: set[str] = field(default_factory=set)
    """Those whose voiceprints here are newer than the copy's, and stay."""
    conflicts: list[str] = field(default_factory=list)
    """A sentence for each fact on which the copy and the store differed, where neither was known to be newer."""
    unknown_doors: dict[str, list[str]] = field(default_factory=dict)
    """For each imported member, the doors that they are limited to and that this building lacks."""
    erased: list[str] = field(default_factory=list)
    """Those who were here, and are not in the backup."""
    stay_erased: int = 0
    """So many of the copy's members have been erased since. They are left out, and the copy still holds them."""
    dated: float | None = None
    """The newest record in a backup."""
    knew_removals: bool = True
    """False if the store was lost, and with it the knowledge of who was removed after the backup."""
    took_password: bool = False
    """Whether the console's password is now the backup's."""
    set_aside: Path | None = None
    """Where the store's file was moved, if it was corrupt."""


def is_shut_out_by_name(known: Iterable[MemberRecord], name: str, enrolled: float | None = None) -> bool:
    """Says whether someone who had this name is shut out. A person enrolled under it elsewhere may be the same one.

    Once the owner has given the name out again, pass when that person `enrolled`: only a later removal then counts.
    """
    key = name_key(name)
    if enrolled is not None:
        removed_later = (each for each in known if (each.removed.value or 0) >= enrolled)
        return any(each.had_name(key) if each.is_erased else name_key(each.name.value) == key for each in removed_later)
    return any(each.had_name(key) and _why_out(each) for each in known)


def _share_erasures(source: Members, target: Members) -> int:
    """Erases in each of a copy and a store whoever is erased in the other. Returns how many members the copy loses."""
    before, ours, theirs = len(source.all()), records.erased(target.database), records.erased(source.database)
    records.save(source.database, list(ours.values()))
    records.save(target.database, list(theirs.values()))
    return before - len(source.all())


def _why_out(record: MemberRecord) -> str | None:
    if record.is_removed or not record.enabled.value:
        return "removed" if record.is_removed else "disabled"
    return "expired" if record.permit.reason_to_deny(time.time()) == "expired" else None


class _Merger:
    """A merger works out what a store's members become with those of a copy, and then stores that."""

    def __init__(
        self, source: Members, target: Members, theirs: dict[str, MemberRecord], readmit: Iterable[str]
    ) -> None:
        self._source, self._target, self._edit = source, target, new_edit()
        self._known, self.enrolled = records.everyone(target.database), records.enrolled(target.database)
        self._in_copy = {member.uid: theirs[member.uid] for member in source.all()}
        self._readmit = set()
        for name in readmit:
            if not (member := source.find(name)):
                raise MemberError(
                    f"{name!r} is not in {source.database.path}, or is erased; check the name to readmit."
                )
            self._readmit.add(member.uid)
        self.result = Transfer()
        self._merged = {uid: record for uid, copy in theirs.items() if (record := self._merge(copy))}
        self.taken = [uid for uid in self._in_copy if self._has_a_voiceprint(uid)]
        """The uids of those in the copy who will be enrolled."""
        self._settle_names()

    def _merge(self, theirs: MemberRecord) -> MemberRecord | None:
        """Returns the merged record, or None for someone who is left out because their name is shut out."""
        uid, name, ours = theirs.uid, theirs.name.value, self._known.get(theirs.uid)
        if uid in self._readmit:
            return readmitted(ours, theirs, self._edit)
        if theirs.is_waiting and not ours and is_shut_out_by_name(self._known.values(), name, theirs.enrolled):
            return None
        if uid in self._in_copy and uid not in self.enrolled:
            name_was_given_out = ours or records.by_name(self._target.database, name)
            if is_shut_out_by_name(self._known.values(), name, theirs.enrolled if name_was_given_out else None):
                return None
        record, conflicts = merge(ours, theirs) if ours else (theirs, [])
        self.result.conflicts += [f"{name}: {conflict}." for conflict in conflicts]
        for conflict in conflicts:
            audit.record(self._target.database, "change", name, conflict)
        return record

    def _has_a_voiceprint(self, uid: str) -> bool:
        listed = self._merged[uid].voiceprints.value if uid in self._merged else ()
        return any(
            digest in listed
            for members in (self._source, self._target)
            for digest in records.digests_of(members.database, uid)
        )

    def _settle_names(self) -> None:
        """Falls back on the copy's names, which cannot clash, if renames on both sides give two members one name."""
        keys = [name_key(self._merged[uid].name.value) for uid in self.taken]
        if len(set(keys)) < len(keys):
            for uid in self.taken:
                self._merged[uid] = self._merged[uid].edited(self._edit, name=self._in_copy[uid].name.value)

    def namesakes(self) -> dict[str, MemberRecord]:
        """Returns, by the uid of each member who is taken, any other person who is enrolled here under that name."""
        others = (self._merged.get(uid, each) for uid, each in self.enrolled.items() if uid not in self._in_copy)
        by_key = {name_key(each.name.value): each for each in others}
        return {uid: by_key[key] for uid in self.taken if (key := name_key(self._merged[uid].name.value)) in by_key}

    def store(self, erase: Iterable[str] = (), remove_namesakes: bool = False) -> None:
        """Stores the result. A namesake gives way to the copy's member, who takes on their limits."""
        database, gone = self._target.database, {uid: self._merged.get(uid, self.enrolled[uid]) for uid in erase}
        for uid, namesake in self.namesakes().items():
            if uid not in self._readmit:
                self._merged[uid] = limited_like(self._merged[uid], namesake, self._edit)
            gone[namesake.uid] = namesake.edited(self._edit, removed=time.time()) if remove_namesakes else namesake
        self._take_rules_of_the_waiting()
        self._keep_badges_single(gone)
        voiceprints = (each for uid in self.taken for each in records.voiceprints_of(self._source.database, uid))
        models.add(database, models.stored(self._source.database))
        records.save(database, list((self._merged | gone).values()), voiceprints, erase=gone)
        if len(self._target.all()) > MOST_MEMBERS:
            raise MemberError(f"A store holds at most {MOST_MEMBERS} members; remove some first.")
        for uid, theirs in self._in_copy.items():
            note_time(database, theirs.enrolled)
            self._report(theirs, self._merged.get(uid))

    def _take_rules_of_the_waiting(self) -> None:
        """Gives a member of the copy the limits and badges that the owner had set for their name beforehand."""
        waiting = {name_key(each.name.value): each for each in records.waiting(self._target.database).values()}
        for uid in self.taken:
            record = self._merged[uid]
            if (ahead := waiting.get(name_key(record.name.value))) and ahead.uid != uid:
                badges = {badge_key(number): number for number in (*ahead.badges.value, *record.badges.value)}
                record = record.edited(self._edit, badges=tuple(sorted(badges.values())))
                self._merged[uid] = limited_like(record, ahead, self._edit)
                self._merged[ahead.uid] = ahead.edited(self._edit, removed=ahead.enrolled)

    def _keep_badges_single(self, gone: Collection[str]) -> None:
        """Leaves a badge with whoever has it here, if the copy gives it to someone else."""
        here = (self._merged.get(uid, each) for uid, each in records.people(self._target.database).items())
        owners = access.badge_owners(each for each in here if each.uid not in gone)
        for uid, record in self._merged.items():
            had = self._known[uid].badges.value if uid in self._known else ()
            others = {
                number: other.name.value
                for number in set(record.badges.value) - set(had)
                for other in owners.get(badge_key(number), ())
                if other.uid != uid
            }
            if others:
                kept = tuple(number for number in record.badges.value if number not in others)
                self._merged[uid] = record.edited(self._edit, badges=kept)
                self.result.conflicts += [f"{record.name.value}: a badge stays with {who}." for who in others.values()]

    def _report(self, theirs: MemberRecord, record: MemberRecord | None) -> None:
        name, result = theirs.name.value, self.result
        why = _why_out(record) if record else "removed"
        if record is None or (why and why != _why_out(theirs)):
            result.held_back[name] = why or "removed"
        elif theirs.uid not in self.taken:
            result.held_back[name] = "voice replaced"
        elif why and theirs.uid in self._readmit:
            result.held_back[name] = f"{why} in the copy itself"
        else:
            result.admitted.append(name := record.name.value)  # they may have been renamed since the copy
            if any(getattr(record, rule).value != getattr(theirs, rule).value for rule in (*RULES, "badges")):
                result.kept_limits.add(name)
            if record.voiceprints.value != theirs.voiceprints.value:
                result.kept_voices.add(name)


def import_members(
    source: Members, target: Members, this_door: str, replace: bool, readmit: Iterable[str] = ()
) -> Transfer:
    """Adds the members of an export. They keep their doors, by name."""
    database = target.database
    with database.transaction():
        doors.require_own_members(database)
        stay_erased = _share_erasures(source, target)
        theirs = {
            uid: with_door_renamed(each, this_door, HERE) for uid, each in records.enrolled(source.database).items()
        }
        merger = _Merger(source, target, theirs, readmit)
        present = [*(merger.enrolled[uid] for uid in theirs if uid in merger.enrolled), *merger.namesakes().values()]
        if present and not replace:
            raise AlreadyEnrolled(
                f"{present[0].name.value!r} is already enrolled here; ask to replace them if you mean that."
            )
        merger.store(remove_namesakes=True)
        merger.result.stay_erased = stay_erased
        door_keys = doors.other_doors(database)
        for member in (member for member in target.all() if member.uid in merger.taken):
            audit.record(database, "change", member.name, "imported")
            if unknown := [door for door in member.doors or () if door != HERE and name_key(door) not in door_keys]:
                merger.result.unknown_doors[member.name] = unknown
    erasure.compact(database)
    return merger.result


def restore(
    source: Members, target: Members, this_door: str, readmit: Iterable[str], erase_others: bool, was_salvaged: bool
) -> Transfer:
    """Makes the members the backup's, but keeps whatever was decided about them since. The logs are merged."""
    backup, store = source.database, target.database
    with audit.change(store, None, "restored from a backup"):
        is_export, stay_erased = audit.is_blank(backup), _share_erasures(source, target)
        is_own_backup = audit.shares_history(backup, store)
        knew_removals = is_own_backup and newest_time(backup) >= float(store.setting(BEGUN) or 0)
        if not is_own_backup:
            store.set_setting(BEGUN, repr(stamp_after(newest_time(backup))))
        if doors.restore(backup, store):
            unheard.copy(backup, store)
        audit.merge(backup, store)

        theirs = records.everyone(backup)
        if is_export:  # It calls this door by its name.
            theirs = {uid: with_door_renamed(each, this_door, HERE) for uid, each in theirs.items()}
        merger = _Merger(source, target, theirs, readmit)
        result, in_backup = merger.result, {member.uid for member in source.all()}
        merger.store(erase=merger.enrolled.keys() - in_backup if erase_others else ())
        enrolled = records.enrolled(store)
        for uid in merger.enrolled.keys() - enrolled.keys() - in_backup:
            result.erased.append(name := merger.enrolled[uid].name.value)
            audit.record(store, "change", name, "erased, as the backup lacks them")
        result.erased.sort(key=name_key)

        # Learnt voices are taken only for members who return. For the others, what the store has is newer, or was
        # unlearnt on purpose.
        returned = {uid for uid in enrolled.keys() - merger.enrolled.keys() if _same_voice(source, target, uid)}
        learnt.adopt(backup, store, returned, with_caution=was_salvaged or not knew_removals)
        records.erased_names(store).remove_from_log(store)
        result.stay_erased, result.took_password = stay_erased, keys.restore(backup, store)
        result.dated, result.knew_removals = newest_time(backup) or None, knew_removals
    erasure.compact(store)
    return result


def _same_voice(source: Members, target: Members, uid: str) -> bool:
    return records.digests_of(source.database, uid) <= records.digests_of(target.database, uid)
