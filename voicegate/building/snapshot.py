"""This module works out what each follower should hold, and the changes that take it there."""

from collections.abc import Collection
from typing import NamedTuple

from voicegate.building import inventory, notes
from voicegate.building.encryption import LeaderKeys
from voicegate.building.messages import Changes, HeldMembers, Inventory, Note
from voicegate.store import doors, models, records
from voicegate.store.members import Members
from voicegate.store.records import StoredVoiceprint

BATCH = 2 << 20
"""Once a reply holds this many bytes of notes and voiceprints, the rest wait for the next.

It was chosen so that a removal which is made meanwhile waits about 2 s at most, on a wireless link of 1 MB a second.
"""


class HashedInventory(NamedTuple):
    """This is an inventory together with the digest by which a door reports it."""

    inventory: Inventory
    digest: bytes


def hashed(held: Inventory) -> HashedInventory:
    return HashedInventory(held, inventory.digest(held))


def outdated(held: HeldMembers, wanted: HeldMembers) -> set[str]:
    """Returns the uids of those whom a door should not have, or has with an old record or an old voiceprint."""
    return {
        uid
        for uid, (digest, voiceprints) in held.items()
        if uid not in wanted or digest != wanted[uid][0] or not {*voiceprints} <= {*wanted[uid][1]}
    }


class Snapshot:
    """A snapshot is a leader's store as of one revision. Make and use it inside a transaction."""

    def __init__(self, members: Members, keys: LeaderKeys, before: "Snapshot | None") -> None:
        """Reads the store. Notes that have not changed since the snapshot `before` are not sealed again."""
        database = members.database
        self._store, self._keys = members, keys
        self.revision = database.setting("revision")
        self.doors = {door.id: door for door in doors.followers(database)}
        self.cleared = float(database.setting(doors.CLEARED) or 0)
        self.models = models.in_use(database)
        self.calibrations = {each.name: each.calibration for each in self.models if each.calibration}
        voiceprints = records.sorted_digests(database)
        self._records = records.enrolled(database)
        self._to_send = {uid: inventory.for_follower(each, voiceprints[uid]) for uid, each in self._records.items()}
        self._members = {uid: (inventory.digest(each), voiceprints[uid]) for uid, each in self._to_send.items()}
        self._sealed: dict[notes.Content, Note] = {
            content: (before and before._sealed.get(content)) or notes.seal(keys, content)
            for content in notes.contents(database)
        }
        self._notes = {note.key: note for note in self._sealed.values()}
        self._versions = {key: note.version for key, note in self._notes.items()}
        self._erased = {notes.key_of_member(keys, uid): each for uid, each in records.erased(database).items()}
        self._wanted: dict[str, HashedInventory] = {}

    def wanted_at(self, door: str) -> HashedInventory:
        """Returns what the door of that name should hold."""
        if door not in self._wanted:
            members = {uid: item for uid, item in self._members.items() if self._records[uid].admits_at(door)}
            self._wanted[door] = hashed(Inventory(members, self._versions))
        return self._wanted[door]

    def other_notes_in(self, held: Inventory) -> set[tuple[bytes, float]]:
        """Returns the key and version of each note that differs from this store's. It may be older or newer."""
        return set(held.notes.items() - self._versions.items())

    def unheard_erasures(self, held: Inventory) -> set[str]:
        """Returns the uids of the erased whose notes a door lacks. An erasure goes with its note."""
        return {each.uid for key, each in self._erased.items() if held.notes.get(key) != self._versions.get(key)}

    def changes_for(self, door: str, held: Inventory, unusable_models: Collection[str]) -> tuple[Changes, Inventory]:
        """Returns the next changes to send, and what the door will then hold.

        Changes to the members that the door has go first and alone, since they include all that shuts anyone out.
        """
        wanted = self.wanted_at(door).inventory.members
        members, versions = dict(held.members), dict(held.notes)
        changes = self._corrections(wanted, members, versions)
        if changes == Changes():
            changes = self._additions(self._usable_part(wanted, members, unusable_models), members, versions)
        changes.records += [self._erased[note.key] for note in changes.notes if note.key in self._erased]
        return changes, Inventory(members, versions)

    def _usable_part(self, wanted: HeldMembers, held: HeldMembers, unusable_models: Collection[str]) -> HeldMembers:
        """Returns what a door should hold if it takes no further voiceprints of those models."""
        if not unusable_models:
            return wanted
        usable, part = records.sorted_digests(self._store.database, unusable_models), {}
        for uid, (digest, _) in wanted.items():
            if voiceprints := tuple(sorted({*usable[uid], *held.get(uid, (b"", ()))[1]})):
                part[uid] = digest, voiceprints
        return part

    def _corrections(self, wanted: HeldMembers, members: HeldMembers, versions: dict[bytes, float]) -> Changes:
        """Returns the changes to members that the door has, and updates `members` and `versions` to the result."""
        changes = Changes()
        for uid in sorted(outdated(members, wanted)):
            _, voiceprints = members.pop(uid)
            if uid not in wanted:
                changes.drop.append(uid)
            else:
                changes.records.append(self._to_send[uid])
                if kept := tuple(each for each in voiceprints if each in wanted[uid][1]):
                    members[uid] = wanted[uid][0], kept
            # The note goes with the change, so that a leader which is lost just after this can learn of it again.
            if note := self._notes.get(notes.key_of_member(self._keys, uid)):
                changes.notes.append(note)
                versions[note.key] = note.version
        return changes

    def _additions(self, wanted: HeldMembers, members: HeldMembers, versions: dict[bytes, float]) -> Changes:
        """Returns a batch of what the door lacks, and updates `members` and `versions` to the result."""
        changes, room = Changes(drop_notes=[key for key in versions if key not in self._notes]), BATCH
        for key in changes.drop_notes:
            del versions[key]
        for key, note in self._notes.items():
            if room > 0 and versions.get(key) != note.version:
                changes.notes.append(note)
                versions[key] = note.version
                room -= len(note.sealed)
        for uid, item in wanted.items():
            if room > 0 and members.get(uid) != item:
                missing = self._voiceprints(uid, {*item[1]} - {*members.get(uid, (b"", ()))[1]})
                changes.records.append(self._to_send[uid])
                changes.voiceprints += missing
                members[uid] = item
                room -= sum(len(each.arrays) for each in missing)
        return changes

    def _voiceprints(self, uid: str, digests: set[str]) -> list[StoredVoiceprint]:
        found = {each.digest: each for each in records.voiceprints_of(self._store.database, uid)}
        # A damaged voiceprint is never sent, because it would stop the followers' gates too.
        if tuple(sorted(found)) != self._members[uid][1]:
            raise self._store.database.damaged("a voiceprint cannot be read")
        return [each for digest, each in found.items() if digest in digests]
