"""What each follower should hold, and the changes that take it there."""

import json
from typing import NamedTuple

from voicegate.building import holdings, notes
from voicegate.building.makers import maker_of
from voicegate.building.messages import Changes, Holdings, Note, Voice
from voicegate.building.sealing import LeaderKeys
from voicegate.store import arrays, doors
from voicegate.store.members import Members

BATCH = 2 << 20
"""Once an answer holds so many bytes of voiceprints, the rest wait for the next."""


class Known(NamedTuple):
    holdings: Holdings
    digest: bytes


def known(held: Holdings) -> Known:
    return Known(held, holdings.digest(held))


class Plan:
    """A leader's store as of one revision. Make and use it inside a transaction."""

    def __init__(self, members: Members, keys: LeaderKeys, before: "Plan | None") -> None:
        database = members.database
        self._database = database
        self.revision = database.setting("revision")
        self.doors = {door.id: door for door in doors.followers(database)}
        self.cleared = float(database.setting(doors.CLEARED) or 0)
        self.maker = maker_of(members)
        read = list(holdings.read_rules(database))
        self._rules = {rules.uid: rules for rules, _ in read}
        self._members = {rules.uid: (holdings.digest(rules), tag) for rules, tag in read}
        limited = database.query("SELECT uid, doors FROM members WHERE doors IS NOT NULL")
        self._allowed = {uid: json.loads(listed) for uid, listed in limited}
        self._sealed: dict[notes.Fact, Note] = {
            fact: (before and before._sealed.get(fact)) or notes.seal(keys, fact) for fact in notes.facts(database)
        }
        self._outdated = notes.outdated(keys, self._sealed)
        self._sound_tags: set[str] = before._sound_tags if before else set()
        self._notes = {note.key: note for note in self._sealed.values()}
        self._stamps = {key: note.stamp for key, note in self._notes.items()}
        self._wanted: dict[str, Known] = {}

    def wanted_at(self, door: str) -> Known:
        if door not in self._wanted:
            members = {uid: item for uid, item in self._members.items() if doors.include(self._allowed.get(uid), door)}
            self._wanted[door] = known(Holdings(members, self._stamps))
        return self._wanted[door]

    def news_in(self, held: Holdings) -> set[tuple[bytes, float]]:
        """The key and stamp of each note that is later than what this store knows."""
        later = ((key, stamp) for key, stamp in held.notes.items() if stamp > self._stamps.get(key, -1))
        return {(key, stamp) for key, stamp in later if key not in self._outdated}

    def _voice(self, uid: str, tag: str) -> Voice:
        voice = holdings.read_voice(self._database, uid, tag)
        if tag not in self._sound_tags:  # damage here must not stop every other gate too
            for _, _, blob in voice.prints:
                arrays.unpack(blob, self._database)
            self._sound_tags.add(tag)
        return voice

    def changes_for(self, door: str, held: Holdings, with_voices: bool) -> tuple[Changes, Holdings]:
        """The next batch, and what the door will then hold. Whatever shuts someone out is in the first."""
        wanted, after = self.wanted_at(door).holdings.members, {}
        changes = Changes(
            drop_notes=[key for key in held.notes if key not in self._stamps],
            notes=[note for key, note in self._notes.items() if held.notes.get(key) != note.stamp],
        )
        room = BATCH if with_voices else 0
        for uid in sorted(wanted, key=lambda uid: uid not in held.members):
            (rules, tag), (held_rules, held_tag) = wanted[uid], held.members.get(uid, (None, None))
            if tag != held_tag:
                if room <= 0:
                    continue  # a voice that has been replaced goes now, even if the new one must wait
                changes.voices.append(self._voice(uid, tag))
                room -= sum(len(blob) for _, _, blob in changes.voices[-1].prints)
            if rules != held_rules:
                changes.rules.append(self._rules[uid])
            after[uid] = wanted[uid]
        changes.drop = [uid for uid in held.members if uid not in after]
        return changes, Holdings(after, self._stamps)
