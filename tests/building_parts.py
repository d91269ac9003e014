"""Buildings for tests: of real processes around a broker, or in one process with the test as the broker."""

import os

import numpy as np
import pytest

from tests.test_mqtt import Mosquitto
from voicegate.building import joining, links
from voicegate.building.building import Building
from voicegate.building.encryption import FollowerKeys
from voicegate.building.follower import Follower
from voicegate.building.leader import Leader
from voicegate.building.messages import Health
from voicegate.store import database, models
from voicegate.store.database import FILE_NAME


def enrol(gate, name, how="new", identity=None):
    """A voiceprint of its own, which need not fit any voice."""
    store = gate.store
    like = store.voiceprints(store.all()[0].name)[0]
    jitter = np.float32(1 + int.from_bytes(os.urandom(3)) / 2e8)
    store.enrol(
        name,
        how,
        identity or models.in_use(store.database)[0].id,
        {key: jitter * each for key, each in like.items()},
        20,
    )


def start_building(leader, new_site, *names, broker_config=""):
    """A broker, and a follower's site for each name. Every door's sync process runs, as its site's `sync`."""
    broker, sites = Mosquitto(leader, broker_config), []
    for name in names:
        sites.append(new_site().set(gate={"name": name}))
        leader.ok("building", "invite", name, sites[-1].folder / "invite", "--broker", f"127.0.0.1:{broker.port}")
        sites[-1].ok("building", "join", "invite")
    for site in (leader, *sites):
        site.sync = site.start("building", "sync")
    return broker, *sites


class Door:
    """A site with its side of the exchange, which `restart` makes forget all that is not in the store."""

    def __init__(self, site):
        self.site, self.gate, self._side = site, site.open(), None

    def restart(self):
        self.gate.close()
        self.gate, self._side = self.site.open(), None

    def lose_store(self):
        (self.site.store / FILE_NAME).unlink()
        self.restart()

    @property
    def database(self):
        return self.gate.store.database

    @property
    def building(self):
        return Building(self.gate)

    @property
    def link(self):
        return links.current(self.database)

    @property
    def side(self):
        if self._side is None and isinstance(self.link, links.Leading):
            self._side = Leader(self.gate.store, self.link)
        elif self._side is None:
            self._side = Follower(self.gate.store, self.link, self.gate.settings)
        return self._side

    @property
    def names(self):
        return [member.name for member in self.gate.members()]

    def dump(self):
        return list(self.database.connection.iterdump())


class Wire:
    """Passes the messages of a leader's followers, and keeps them."""

    def __init__(self, leader, new_site):
        self.leader, self._new_site = Door(leader), new_site
        self.reports, self.answers = [], []

    def invite(self, name):
        path = self.leader.site.folder / f"{len(list(self.leader.site.folder.iterdir()))}.invite"
        joining.invite(self.leader.gate, name, path)
        return path

    def new_door(self, **settings):
        return Door(self._new_site().set(**settings))

    def add(self, name, **settings):
        door = self.new_door(**settings)
        joining.join(door.gate, self.invite(name))
        self.settle(door)
        return door

    def ask(self, door):
        """One report, and the answer to it, which the door has not been given."""
        self.reports.append(door.side.report(Health()))
        self.answers.append(self.leader.side.answer(door.link.invitation.id, self.reports[-1]))
        return self.answers[-1]

    def settle(self, door):
        """Until the door has nothing more to say or to hear. Returns the answers, opened."""
        answers, keys = [], FollowerKeys(door.link)
        while len(answers) < 200:
            door.side.take(sealed := self.ask(door))
            answers.append(keys.open_answer(sealed))
            if answers[-1].step == "revoked" or not door.side.is_busy:
                door.side.save(now=True)
                return answers
        raise AssertionError(f"it never settles: {[answer.step for answer in answers[-6:]]}")

    def state(self, door):
        return self.settle(door)[-1].step


@pytest.fixture
def wire(door, new_site, monkeypatch):
    """A building that the site `door` leads."""
    monkeypatch.setattr(database, "_PRAGMAS", (*database._PRAGMAS, "synchronous = OFF"))  # no test here cuts the power
    return Wire(door, new_site)
