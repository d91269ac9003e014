"""This module changes when, where and with which badges people may come in, for one person or for many at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from voicegate.errors import MemberError
from voicegate.protocol.badges import badge_key, clean_badge
from voicegate.store import audit, doors, records
from voicegate.store.database import Database
from voicegate.store.merge import MemberRecord
from voicegate.store.permit import When

MOST_BADGES = 100
"""The most badges of one person. It was chosen far above real use, to bound the size of a record."""
EVERY_BADGE = "all"


def as_list(texts: str | Iterable[str]) -> list[str]:
    """Lets a caller give one text where several are allowed."""
    return list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]


@dataclass(frozen=True)
class AccessChange:
    """This is a change to a person's access, as the owner gave it. What is None or empty stays as it is."""

    starts: str | When | None = None
    until: str | When | None = None
    hours: Sequence[str] | None = None
    doors: Sequence[str] | None = None
    badges: Sequence[str] = ()
    """These are added."""
    drop_badges: Sequence[str] = ()
    """These are withdrawn first. "all" is every one."""

    @classmethod
    def of(
        cls,
        starts: str | When | None = None,
        until: str | When | None = None,
        hours: str | Iterable[str] | None = None,
        doors: str | Iterable[str] | None = None,
        badges: str | Iterable[str] | None = None,
        drop_badges: str | Iterable[str] | None = None,
    ) -> "AccessChange":
        """Takes the library's arguments, in which a list may also be a single text."""
        spans, places, added, dropped = (
            None if given is None else as_list(given) for given in (hours, doors, badges, drop_badges)
        )
        return cls(starts, until, spans, places, added or (), dropped or ())

    def facts_for(self, record: MemberRecord, database: Database, this_door: str) -> dict[str, object]:
        """Checks the change, and returns the new value of each fact that it names. The others are not decided anew."""
        permit = record.permit.changed(self.starts, self.until, self.hours)
        facts: dict[str, object] = {}
        if self.starts is not None:
            facts["starts"] = permit.starts and permit.starts.isoformat()
        if self.until is not None:
            facts["expires"] = permit.expires and permit.expires.isoformat()
        if self.hours is not None:
            facts["hours"] = tuple(map(str, permit.hours))
        if self.doors is not None:
            facts["doors"] = doors.chosen(database, self.doors, this_door)
        if self.badges or self.drop_badges:
            facts["badges"] = self._badges_of(record)
        return facts

    def _badges_of(self, record: MemberRecord) -> tuple[str, ...]:
        """A badge that the person has already keeps its spelling, and so its leading zeros."""
        held = {badge_key(number): number for number in record.badges.value}
        kept = dict(held)
        for number in self.drop_badges:
            if isinstance(number, str) and number.strip().lower() == EVERY_BADGE:
                kept.clear()
            elif badge_key(number) not in held:
                raise MemberError(f"{record.name.value!r} has no badge {number!r}; `voicegate list` shows theirs.")
            else:
                kept.pop(badge_key(number), None)
        for number in self.badges:
            kept.setdefault(key := badge_key(number), max(held.get(key, ""), clean_badge(number), key=len))
        if len(kept) > MOST_BADGES:
            raise MemberError(f"A person has at most {MOST_BADGES} badges; withdraw some.")
        return tuple(sorted(kept.values()))


class EditedRecord(NamedTuple):
    """This is a person's record before and after a change that is yet to be stored."""

    before: MemberRecord
    after: MemberRecord

    def phrases(self, this_door: str) -> list[str]:
        """Puts the change into words for the log, which never holds a badge number."""
        before, after = self
        old, new = ({badge_key(number) for number in record.badges.value} for record in self)
        has_new_permit = (before.starts, before.expires, before.hours) != (after.starts, after.expires, after.hours)
        phrases = {
            f"allowed {after.permit}": has_new_permit,
            f"allowed at {doors.describe(after.doors.value, this_door)}": before.doors != after.doors,
            "badge withdrawn": old - new,
            "badge added": new - old,
            "enabled" if after.enabled.value else "disabled": before.enabled != after.enabled,
        }
        return [phrase for phrase, applies in phrases.items() if applies]


def badge_owners(people: Iterable[MemberRecord]) -> dict[str, list[MemberRecord]]:
    """Returns who has each badge, by its key. Only copies of a store that were changed apart can give one to two."""
    owners: dict[str, list[MemberRecord]] = {}
    for record in people:
        for number in record.badges.value:
            owners.setdefault(badge_key(number), []).append(record)
    return owners


def owner_of_badge(database: Database, number: str) -> MemberRecord | None:
    """Returns the one person who has this badge, enrolled or not. A text that is no badge number has no owner."""
    try:
        key = badge_key(number)
    except MemberError:
        return None
    owners = badge_owners(records.people(database).values()).get(key, [])
    return owners[0] if len(owners) == 1 else None


def badge_clashes(database: Database, edits: Sequence[EditedRecord]) -> dict[str, str]:
    """Returns, by uid, a sentence for each person who would gain another's badge. Two people may swap theirs."""
    owners = badge_owners((records.people(database) | {each.after.uid: each.after for each in edits}).values())
    return {
        after.uid: f"The badge {number} belongs to {other.name.value!r}; withdraw it from them first."
        for before, after in edits
        for number in set(after.badges.value) - set(before.badges.value)
        for other in owners[badge_key(number)]
        if other.uid != after.uid
    }


def checked_edit(database: Database, record: MemberRecord, change: AccessChange, this_door: str) -> EditedRecord:
    """Works out one person's change without storing it, or raises `MemberError`."""
    edit = EditedRecord(record, record.edited(records.new_edit(), **change.facts_for(record, database, this_door)))
    for clash in badge_clashes(database, [edit]).values() if change.badges else ():
        raise MemberError(clash)
    return edit


def save(database: Database, edits: Sequence[EditedRecord], this_door: str) -> None:
    """Stores and logs checked changes, all or none."""
    with database.transaction():
        records.save(database, [each.after for each in edits])
        for each in edits:
            for phrase in each.phrases(this_door):
                audit.record(database, "change", each.after.name.value, phrase)
