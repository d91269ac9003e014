"""These tests check random histories of edits, backups, restores, imports and syncs against a model of who may come in.

In the model a store is just the set of decisions that it has heard of. A decision stands unless the store has heard of
another on the same matter that was made with knowledge of it. Someone may come in if all that stands allows it.
"""

import random
from dataclasses import dataclass, field
from datetime import datetime

import pytest

from tests.building_parts import enrol
from voicegate.recognition.voice.model import MFCC
from voicegate.store import records

pytestmark = pytest.mark.slow

TIMES = [datetime(2029, 1, day, hour) for day in (1, 2, 9) for hour in (7, 13)]  # Monday, Tuesday, and Tuesday again
DOORS = {"front": "", "back": "back", "side": "side"}
CHOICES = {
    "starts": {"now": lambda when: True, "2029-01-02": lambda when: when.day >= 2},
    "until": {
        "never": lambda when: True,
        "2029-01-02": lambda when: when.day <= 2,
        "2029-01-08": lambda when: when.day <= 8,
    },
    "hours": {
        "always": lambda when: True,
        "Tue": lambda when: when.day > 1,
        "06:00-09:00": lambda when: when.hour == 7,
    },
}


@dataclass(frozen=True, eq=False)
class Decision:
    """A decision is one edit by the owner, with the earlier decisions on that matter that the store knew of."""

    person: str
    matter: str
    value: object
    knew: frozenset


@dataclass
class Model:
    """The model of one store is the decisions that it has heard of, and the voiceprints that it holds."""

    heard: set = field(default_factory=set)
    voiceprints: set = field(default_factory=set)

    def copy(self):
        return Model(set(self.heard), set(self.voiceprints))

    def decide(self, person, matter, value):
        knew = frozenset(each for each in self.heard if (each.person, each.matter) == (person, matter))
        self.heard.add(Decision(person, matter, value, knew))

    def standing(self, person, matter):
        made = [each for each in self.heard if (each.person, each.matter) == (person, matter)]
        return [each.value for each in made if not any(each in other.knew for other in made)]

    def may_come_in(self, person, voiceprint, door, when):
        return (
            not self.standing(person, "removed")
            and all(self.standing(person, "enabled"))
            and all(voiceprint in voice for voice in self.standing(person, "voice"))
            and all(door in doors or doors == ["all"] for doors in self.standing(person, "doors"))
            and all(CHOICES[rule][value](when) for rule in CHOICES for value in self.standing(person, rule))
        )

    def openings(self, doors):
        return {
            (person, voiceprint, door, when)
            for person, voiceprint in self.voiceprints
            for door in doors
            for when in TIMES
            if self.may_come_in(person, voiceprint, door, when)
        }


def voiceprints(door):
    held = records.sorted_digests(door.database)
    return {(uid, digest) for uid in held for digest in held[uid]}


def openings(door, doors):
    """Returns each member, voiceprint, door and time that would get in. `doors` maps names to the store's own."""
    members = {member.uid: member for member in door.gate.members()}
    return {
        (uid, digest, name, when)
        for uid, digest in voiceprints(door)
        for name, own_name in doors.items()
        for when in TIMES
        if members[uid].enabled
        and (members[uid].doors is None or own_name in members[uid].doors)
        and members[uid].permit.reason_to_deny(when.timestamp()) is None
    }


class History:
    """A history has a leader with two followers, and a single door that members are exported to and from."""

    def __init__(self, wire, seed):
        self.wire, self.chance, self.leader, self.alone = wire, random.Random(seed), wire.leader, wire.new_door()
        self.followers = {name: wire.add(name) for name in ("back", "side")}
        self.models = {door: Model() for door in (self.leader, self.alone, *self.followers.values())}
        self.backups, self.exports, self.steps = [], [], 0
        self.knows_followers = True
        self.like = self.leader.gate.store.voiceprints("ada")[0], MFCC.id
        for name in self.leader.names:
            self.note_voice(self.leader, name)
        self.back_up()
        for name in self.followers:
            self.sync(name)

    def note_voice(self, door, name):
        uid = door.gate.member(name).uid
        own = {each for each in voiceprints(door) if each[0] == uid}
        self.models[door].decide(uid, "voice", frozenset(digest for _, digest in own))
        self.models[door].voiceprints |= own

    def path(self):
        self.steps += 1
        return self.leader.site.folder / f"{self.steps}.db"

    def enrol(self):
        self.leader.gate.store.enrol(name := self.path().stem, "new", self.like[1], self.like[0], 20)
        self.note_voice(self.leader, name)

    def edit(self):
        door = self.chance.choice([self.leader, self.leader, self.alone])
        if not door.names:
            return
        member, gate, model = self.chance.choice(door.gate.members()), door.gate, self.models[door]
        matter = self.chance.choice(["enabled", "enabled", "doors", "voice", "name", "removed", *CHOICES])
        if matter == "name":
            gate.rename(member.name, self.path().stem)
        elif matter == "voice":
            enrol(gate, member.name, "replace")
            self.note_voice(door, member.name)
        elif matter == "removed":
            gate.remove(member.name)
            model.decide(member.uid, matter, True)
        elif matter == "enabled":
            (gate.enable if (value := self.chance.random() < 0.6) else gate.disable)(member.name)
            model.decide(member.uid, matter, value)
        else:
            lists = [["all"], ["front"], *([["back"], ["front", "side"]] if door is self.leader else [])]
            value = self.chance.choice(lists if matter == "doors" else list(CHOICES[matter]))
            gate.allow(member.name, **{matter: value})
            model.decide(member.uid, matter, value)

    def back_up(self):
        self.leader.gate.backup(path := self.path())
        self.backups.append((path, self.models[self.leader].copy(), voiceprints(self.leader)))

    def restore(self):
        path, model, held = self.chance.choice(self.backups)
        ours = self.models[self.leader]
        self.leader.gate.restore(path, replace=True)
        ours.heard |= model.heard
        ours.voiceprints = held | {each for each in ours.voiceprints if each[0] in dict(held)}

    def lose(self):
        self.leader.lose_store()
        self.models[self.leader] = Model()
        self.restore()
        self.leader.restart()

    def export(self):
        door = self.chance.choice([self.leader, self.alone])
        if door.names:
            door.gate.export(path := self.path())
            heard = {each for each in self.models[door].heard if each.person in dict(voiceprints(door))}
            self.exports.append((path, Model(heard, voiceprints(door))))

    def take_in(self):
        if self.exports:
            (path, model), door = self.chance.choice(self.exports), self.chance.choice([self.leader, self.alone])
            door.gate.import_members(path, replace=True)
            self.models[door].heard |= model.heard
            self.models[door].voiceprints |= model.voiceprints

    def sync(self, name=None):
        follower = self.followers[name := name or self.chance.choice(list(self.followers))]
        assert self.wire.state(follower) == "in_step"
        self.models[self.leader].heard |= self.models[follower].heard
        self.models[follower] = self.models[self.leader].copy()
        self.check()
        assert openings(follower, {name: ""}) == openings(self.leader, {name: name})
        assert not [each for each in self.leader.building.unheard() if each.door == name]

    def check(self):
        for door in (self.leader, self.alone):
            model = self.models[door]
            for uid, record in records.everyone(door.database).items():
                voices = set(model.standing(uid, "voice"))
                # The store keeps one of two conflicting voices, and disables the member for the owner to decide.
                if len(voices) > 1 and not record.is_removed:
                    assert frozenset(record.voiceprints.value) in voices
                    model.decide(uid, "voice", frozenset(record.voiceprints.value))
                    model.decide(uid, "enabled", False)
            assert openings(door, DOORS) == model.openings(DOORS)
            model.voiceprints &= voiceprints(door)
        named = {(each.door, each.name) for each in self.leader.building.unheard()}
        for name, follower in self.followers.items():
            surplus = openings(follower, {name: ""}) - openings(self.leader, {name: name})
            for uid in {each[0] for each in surplus} if self.knows_followers else ():
                assert (name, records.by_uid(self.leader.database, uid).name.value) in named

    def step(self):
        actions = {self.edit: 10, self.sync: 4, self.enrol: 1, self.back_up: 2, self.restore: 2, self.lose: 1}
        actions |= {self.export: 2, self.take_in: 2}
        (action,) = self.chance.choices(list(actions), list(actions.values()))
        self.knows_followers &= action != self.lose
        action()
        self.check()


@pytest.mark.parametrize("seed", range(6))
def test_who_may_come_in_after_any_history(wire, seed):
    history = History(wire, seed)
    for _ in range(120):
        history.step()
