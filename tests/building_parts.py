"""These helpers set up a building: of real processes around a broker, or in one process with no broker at all."""

import os

import numpy as np
import pytest

from tests.broker import Mosquitto
from voicegate.building import joining, links
from voicegate.building.building import Building
from voicegate.building.encryption import FollowerKeys
from voicegate.building.follower import Follower
from voicegate.building.leader import Leader
from voicegate.building.messages import Health
from voicegate.store import database, models
from voicegate.store.database import FILE_NAME


def enrol(gate, name, how="new", identity=None):
    """Enrols a member with a distinct voiceprint, which is made from the first member's and need not fit any voice."""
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
    """Starts a broker, and returns it with a follower's site for each name. Each site's `sync` is its process."""
    broker, sites = Mosquitto(leader, broker_config), []
    for name in names:
        sites.append(new_site().set(gate={"name": name}))
        leader.ok("building", "invite", name, sites[-1].folder / "invite", "--broker", f"127.0.0.1:{broker.port}")
        sites[-1].ok("building", "join", "invite")
    for site in (leader, *sites):
        site.sync = site.start("building", "sync")
    return broker, *sites


class Door:
    """This is a site with its side of the exchange. `restart` makes it forget all that is not in the store."""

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
        if self._side is None and isinstance(self.link, links.LeaderLink):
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
    """A wire takes the broker's place. It passes messages between a leader and its followers, and keeps them."""

    def __init__(self, leader, new_site):
        self.leader, self._new_site = Door(leader), new_site
        self.reports, self.replies = [], []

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
        """Takes one report to the leader, and returns the sealed reply without giving it to the door."""
        self.reports.append(door.side.report(Health()))
        self.replies.append(self.leader.side.reply(door.link.invitation.id, self.reports[-1]))
        return self.replies[-1]

    def settle(self, door):
        """Exchanges messages until the door has nothing more to send or to get. Returns the replies, opened."""
        replies, keys = [], FollowerKeys(door.link)
        while len(replies) < 200:
            door.side.take(sealed := self.ask(door))
            replies.append(keys.open_reply(sealed))
            if replies[-1].step == "revoked" or not door.side.is_busy:
                door.side.save(now=True)
                return replies
        raise AssertionError(f"it never settles: {[reply.step for reply in replies[-6:]]}")

    def state(self, door):
        return self.settle(door)[-1].step


@pytest.fixture
def wire(door, new_site, monkeypatch):
    """Returns a building that the site `door` leads."""
    # No test here cuts the power, so the slow syncs to disk are turned off.
    monkeypatch.setattr(database, "_PRAGMAS", (*database._PRAGMAS, "synchronous = OFF"))
    return Wire(door, new_site)
