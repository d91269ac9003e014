"""This module defines a member's record, and the one way to merge two copies of it, for restore, import and sync.

Each fact in a record has a stamp: the ids of the edits that led to its value. One copy of a fact is newer than another
if its stamp holds the other's last edit. No clock is involved, so a lost store or a wrong date cannot upset the order.
Where neither copy is newer, the stricter value wins.

To add an access rule, give `MemberRecord` a fact for it and `_STRICTER` a function that picks the stricter value.
"""

import hashlib
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from voicegate.protocol.badges import badge_key
from voicegate.protocol.names import name_key
from voicegate.store.hours import Hours, common_hours
from voicegate.store.permit import MOST_HOURS, Permit, end_of, parse_when, start_of

STAMP_LENGTH = 64
"""A stamp remembers this many edits, which keeps a record under 16 kB.

A copy that is more edits behind than this counts as unordered, and that can only make the result stricter.
"""
HERE = ""
"""What a store calls its own door, since the config may rename that."""
ERASED_NAME = "(erased)"

Value = TypeVar("Value")


class Fact(Struct, Generic[Value], frozen=True, array_like=True):
    """A fact is one thing that is known of a member. Its stamp is oldest first, and is empty for a default."""

    value: Value
    stamp: tuple[str, ...] = ()

    def follows(self, other: Self) -> bool:
        """Says whether this was decided with knowledge of the other copy."""
        return not other.stamp or other.stamp[-1] in self.stamp


class MemberRecord(Struct, frozen=True, omit_defaults=True):
    """A record is all that a store knows of one person but their voiceprints.

    It may come before their enrolment, and it outlives their removal.
    """

    uid: str
    """This id stays the same through a rename, an export and a restore."""
    enrolled: float
    """When they enrolled, or until then, when the record was made. It is 0 if that is not known."""
    name: Fact[str]
    removed: Fact[float | None] = Fact(None)
    """The time of the removal."""
    enabled: Fact[bool] = Fact(True)
    starts: Fact[str | None] = Fact(None)
    expires: Fact[str | None] = Fact(None)
    hours: Fact[tuple[str, ...]] = Fact(())
    """Empty means any time."""
    doors: Fact[tuple[str, ...] | None] = Fact(None)
    """None means every door."""
    voiceprints: Fact[tuple[str, ...]] = Fact(())
    """The sorted digests of the voiceprints that may admit this member. A store erases any other."""
    former_names: tuple[str, ...] = ()
    consent: tuple[str, ...] = ()
    """Every note of consent, oldest first."""
    lockout_cleared: float = 0.0
    badges: Fact[tuple[str, ...]] = Fact(())
    erased_names: tuple[str, ...] = ()
    """Of someone who is erased, a salted hash of each name that they had."""

    @property
    def is_erased(self) -> bool:
        return bool(self.erased_names)

    @property
    def is_waiting(self) -> bool:
        """Whether the owner has given them rules, and they have never had a voiceprint."""
        return bool(self.enrolled) and not self.is_removed and self.voiceprints == Fact(())

    @property
    def name_keys(self) -> set[str]:
        """The keys of their name and their earlier names."""
        return set() if self.is_erased else {name_key(self.name.value), *self.former_names}

    def had_name(self, name: str) -> bool:
        """Says whether this is or was their name, even if they are erased."""
        key = name_key(name)
        return self._hash_of(key) in self.erased_names if self.is_erased else key in self.name_keys

    def _hash_of(self, key: str) -> str:
        return hashlib.sha256(f"{self.uid} {key}".encode()).hexdigest()[:16]

    def erased(self, when: float, *other_copies: Self) -> Self:
        """Returns what is left of them after an erasure: the uid, the time, and hashes of the names in any copy."""
        copies = (self, *other_copies)
        hashes = {each for copy in copies for each in (*copy.erased_names, *map(self._hash_of, copy.name_keys))}
        return type(self)(self.uid, 0, Fact(ERASED_NAME), Fact(when), erased_names=tuple(sorted(hashes)))

    @property
    def is_removed(self) -> bool:
        return self.removed.value is not None

    @property
    def permit(self) -> Permit:
        starts, expires = (
            None if fact.value is None else parse_when(fact.value) for fact in (self.starts, self.expires)
        )
        return Permit(starts, expires, tuple(map(Hours.parse, self.hours.value)))

    def admits_at(self, door: str) -> bool:
        """Says whether the member's doors include this one, in any letter case."""
        return self.doors.value is None or door_key(door) in map(door_key, self.doors.value)

    def edited(self, edit: str, **values: object) -> Self:
        """Gives facts new values. `edit` is an id that no other edit has."""
        facts = {
            name: Fact(value, (*getattr(self, name).stamp, edit)[-STAMP_LENGTH:]) for name, value in values.items()
        }
        former_names = {*self.former_names, name_key(self.name.value)} if "name" in values else self.former_names
        return replace(self, **facts, former_names=tuple(sorted(former_names)))._forgetting_if_removed()

    def unstamped(self) -> Self:
        """Returns only the values that decide who gets in, so that two records with the same effect are equal."""
        values = {name: Fact(getattr(self, name).value) for name in _STRICTER}
        return replace(type(self)(self.uid, 0, Fact("")), **values)

    def _forgetting_if_removed(self) -> Self:
        """Of someone who is removed, a store keeps the names, the uid and the stamps, and nothing else."""
        if not self.is_removed:
            return self
        blank = type(self)(self.uid, self.enrolled, self.name)
        forgotten = _STRICTER.keys() - {"removed"}
        facts = {name: Fact(getattr(blank, name).value, getattr(self, name).stamp) for name in forgotten}
        return replace(self, **facts, consent=())


class Merged(NamedTuple):
    """This is the outcome of `merge`."""

    record: MemberRecord
    conflicts: list[str]
    """For the owner: a clause for each fact whose copies differed and could not be ordered."""


class _NothingInCommon(Exception):
    """No value of a fact allows only what both copies allow."""


def door_key(door: str) -> str:
    """Two names of doors mean the same door if their keys are equal."""
    return door if door == HERE else name_key(door)


def _either(pick: Callable[[list[Any]], Any]) -> Callable[[Any, Any], Any]:
    """Makes the function that picks the stricter value, for a fact in which None means no limit."""
    return lambda ours, theirs: theirs if ours is None else ours if theirs is None else pick([ours, theirs])


def _common_hours(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
    if not (ours and theirs):
        return ours or theirs
    common = common_hours(tuple(map(Hours.parse, ours)), tuple(map(Hours.parse, theirs)))
    if not 0 < len(common) <= MOST_HOURS:
        raise _NothingInCommon
    return tuple(map(str, common))


def _common_doors(both: list[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(door for door in both[0] if door_key(door) in map(door_key, both[1]))


def _common_voiceprints(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
    """Returns those that both list. A copy lists none if all were damaged when its store was migrated."""
    if not (ours and theirs):
        return ours or theirs
    if not (common := tuple(digest for digest in ours if digest in theirs)):
        raise _NothingInCommon
    return common


def _common_badges(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(number for number in ours if badge_key(number) in map(badge_key, theirs))


_STRICTER: dict[str, Callable[[Any, Any], Any]] = {
    "removed": _either(max),
    "enabled": min,
    "starts": _either(lambda both: max(both, key=lambda when: start_of(parse_when(when)))),
    "expires": _either(lambda both: min(both, key=lambda when: end_of(parse_when(when)))),
    "hours": _common_hours,
    "doors": _either(_common_doors),
    "voiceprints": _common_voiceprints,
    "badges": _common_badges,
}
RULES = tuple(name for name in _STRICTER if name not in ("removed", "voiceprints", "badges"))
"""The facts that say when and where a member may come in."""
_IN_WORDS = {"removed": "removal", "enabled": "status", "starts": "first day", "expires": "last day"}


def _joined(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    """Returns a stamp that follows both. Its last edit is derived from them, so a merge always gives the same stamp."""
    last = sorted({*one[-1:], *other[-1:]})
    return (*sorted({*one, *other} - {*last}), *last, derived_edit(*last))[-STAMP_LENGTH:]


def derived_edit(*parts: object) -> str:
    """Returns the id of an edit that any store would make alike from the same parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _newer(ours: Fact[Any], theirs: Fact[Any]) -> Fact[Any] | None:
    """Returns the copy that follows the other, or None if the two cannot be ordered."""
    if ours.follows(theirs) != theirs.follows(ours):
        return ours if ours.follows(theirs) else theirs
    return ours if ours.follows(theirs) and ours.value == theirs.value else None


def merge(ours: MemberRecord, theirs: MemberRecord) -> Merged:
    """Joins two copies of one member's record. Each fact takes its newer value, or else the stricter one.

    If the copies share no hours or no voiceprint, ours are kept and the member is disabled, for the owner to decide.
    An erasure stands against every other copy.
    """
    if erasures := [copy.removed.value or 0 for copy in (ours, theirs) if copy.is_erased]:
        return Merged(ours.erased(max(erasures), theirs), [])
    facts: dict[str, Fact[Any]] = {}
    stricter, disputed = [], []
    for name in ("name", *_STRICTER):
        mine, other = getattr(ours, name), getattr(theirs, name)
        if (newer := _newer(mine, other)) is not None:
            facts[name] = newer
            continue
        value = mine.value
        if name in _STRICTER and mine.value != other.value:
            try:
                value = _STRICTER[name](mine.value, other.value)
                stricter.append(name)
            except _NothingInCommon:
                disputed.append(name)
        facts[name] = Fact(value, _joined(mine.stamp, other.stamp))
    other_names = {name_key(copy.name.value) for copy in (ours, theirs)} - {name_key(facts["name"].value)}
    record = replace(
        ours,
        **facts,
        former_names=tuple(sorted({*ours.former_names, *theirs.former_names, *other_names})),
        consent=tuple(dict.fromkeys((*ours.consent, *theirs.consent))),
        lockout_cleared=max(ours.lockout_cleared, theirs.lockout_cleared),
    )
    if record.is_removed:
        was_disputed = "removed" in stricter and ours.is_removed != theirs.is_removed
        return Merged(record._forgetting_if_removed(), ["one copy has them removed, which stands"] * was_disputed)
    if disputed:
        record = record.edited(derived_edit(*(facts[name].stamp[-1] for name in disputed)), enabled=False)
    conflicts = [f"two copies differ in their {_IN_WORDS.get(name, name)}, so the stricter stands" for name in stricter]
    conflicts += [f"two copies have no {name} in common, so they are disabled" for name in disputed]
    return Merged(record, conflicts)


def readmitted(ours: MemberRecord | None, theirs: MemberRecord, edit: str) -> MemberRecord:
    """Takes a member as the other copy has them. The owner has asked for that, so it follows both copies."""
    both = merge(ours, theirs).record if ours else theirs
    values = {name: getattr(theirs, name).value for name in ("name", *_STRICTER)}
    return replace(both.edited(edit, **values), consent=both.consent or theirs.consent)


def limited_like(record: MemberRecord, namesake: MemberRecord, edit: str) -> MemberRecord:
    """Adds the limits of someone who was enrolled apart under the same name, and so may be the same person."""
    return record.edited(edit, **stricter_rules(record, namesake))


def stricter_rules(record: MemberRecord, other: MemberRecord) -> dict[str, object]:
    """The values that `record` must take so as to allow nothing that the rules of `other` do not."""
    values: dict[str, object] = {}
    for name in RULES:
        own = getattr(record, name).value
        try:
            if (value := _STRICTER[name](own, getattr(other, name).value)) != own:
                values[name] = value
        except _NothingInCommon:
            values["enabled"] = False
    return values
