"""The leader's side of the exchange: a sealed report in, a sealed answer out."""

import itertools
import math
import os
import time
from dataclasses import dataclass, field

from voicegate.audio.units import Seconds
from voicegate.building import logs, notes
from voicegate.building.contact import Contact, utc_offset
from voicegate.building.encryption import LeaderKeys
from voicegate.building.links import Leading
from voicegate.building.messages import MOST_RETURNED_NOTES, Changes, Reply, Report, Step
from voicegate.building.rivals import Rivals
from voicegate.building.snapshot import HashedInventory, Snapshot, hashed, outdated
from voicegate.store import clock, doors, unheard
from voicegate.store.members import Members
from voicegate.system.clock import Moment, steady_time

_SAVE_EVERY: Seconds = 300
_METERS_LAST: Seconds = 5


@dataclass
class _Talk:
    """With one door. It is lost with the process, and costs a few messages to rebuild."""

    public_key: bytes
    ticket: bytes = field(default_factory=lambda: os.urandom(16))
    issued: Moment = field(default_factory=Moment.now)
    """A report with the ticket was made after this, however long the broker has held it."""
    may_hold: list[HashedInventory] = field(default_factory=list)
    asked: set[tuple[bytes, float]] = field(default_factory=set)
    returned: set[tuple[bytes, float]] = field(default_factory=set)
    was_admitted: bool = False
    contact: Contact | None = None


class Leader:
    def __init__(self, members: Members, link: Leading) -> None:
        self._members, self._database = members, members.database
        self._keys, self._topic = LeaderKeys(link.secret), link.topic
        self.rivals = Rivals(self._keys)
        self._talks: dict[str, _Talk] = {}
        self._plan: Snapshot | None = None
        self._meters_until = -math.inf
        self._save_at = steady_time()
        self._saved: dict[str, float] = {}

    def answer(self, door_id: str, sealed: bytes) -> bytes:
        """Raises `Unreadable` for anything that the door of that id did not send."""
        report, public_key = self._keys.open_report(door_id, sealed)
        answer = self._admit(door_id, public_key, report)
        answer.nonce = report.nonce
        return self._keys.seal_answer(door_id, answer)

    def _admit(self, door_id: str, public_key: bytes, report: Report) -> Reply:
        door = self._current_plan().doors.get(door_id)
        if door and door.public_key not in (None, public_key):
            return Reply("spent")
        if door and door.state == "revoked":
            self._talks.pop(door_id, None)
            return Reply("revoked")
        if door_id not in self._talks or self._talks[door_id].public_key != public_key:
            self._talks[door_id] = _Talk(public_key)
        talk = self._talks[door_id]
        if report.ticket != talk.ticket:
            return Reply("again", ticket=talk.ticket)
        self._take(door_id, door, talk, report)
        self._confirm_heard(door_id, talk, report)
        with self._database.transaction("DEFERRED"):
            answer = self._next_step(door_id, talk, report)
            answer.clock = max(time.time(), clock.newest_time(self._database))
        talk.contact = _contact(talk, report, answer.step == "in_step")
        talk.ticket, talk.issued = os.urandom(16), Moment.now()
        answer.ticket, answer.meters = talk.ticket, steady_time() < self._meters_until
        return answer

    def _current_plan(self) -> Snapshot:
        if self._plan is None or self._plan.revision != self._database.setting("revision"):
            with self._database.transaction("DEFERRED"):
                self._plan = Snapshot(self._members, self._keys, self._plan)
        return self._plan

    def _take(self, door_id: str, door: doors.FollowerDoor | None, talk: _Talk, report: Report) -> None:
        if door and door.public_key is None:
            with self._database.transaction():
                doors.pin(self._database, door_id, talk.public_key)
        if door and door.state == "admitted" and report.log:
            logs.take(self._database, door, report.log)
        if report.holdings:
            talk.may_hold = [hashed(report.holdings)]
        if report.notes is not None and talk.asked:
            notes.take_back(self._database, notes.opened(self._keys, report.notes), door_id)
            talk.returned, talk.asked = talk.returned | talk.asked, set()

    def _confirm_heard(self, door_id: str, talk: _Talk, report: Report) -> None:
        """Takes a change off the door's list only once the door itself has reported the result."""
        if not unheard.members_at(self._database, door_id):
            return
        with self._database.transaction():
            plan = self._current_plan()
            wanted = plan.wanted_at(plan.doors[door_id].name)
            if held := next((each for each in (wanted, *talk.may_hold) if each.digest == report.digest), None):
                pending = unheard.members_at(self._database, door_id)
                unheard.confirm(
                    self._database, door_id, pending - outdated(held.holdings.members, wanted.holdings.members)
                )

    def _next_step(self, door_id: str, talk: _Talk, report: Report) -> Reply:
        plan = self._current_plan()
        door = plan.doors.get(door_id)
        if door and door.state == "revoked":
            return Reply("revoked")
        wanted = [plan.wanted_at(door.name)] if door and door.state == "admitted" else []
        held = next((each for each in wanted + talk.may_hold if each.digest == report.digest), None)
        if held is None:
            return Reply("list")
        talk.may_hold = [held]
        if wanted and held is wanted[0]:
            talk.returned.clear()
            return Reply("in_step", cursors=logs.cursors_of(self._database, door_id), cleared=plan.cleared)
        if talk.was_admitted != bool(wanted):  # its word on other doors counts only now
            talk.was_admitted, talk.returned = bool(wanted), set()
        other_notes = plan.other_notes_in(held.holdings)
        talk.returned &= other_notes
        if asked := set(itertools.islice(other_notes - talk.returned, MOST_RETURNED_NOTES)):
            talk.asked = asked
            return Reply("return", wanted_notes=[key for key, _ in asked])
        if not (door and wanted):
            return Reply("unconfirmed")
        changes, after = plan.changes_for(door.name, held.holdings, report.unusable_models)
        if changes == Changes():  # it lacks only voiceprints that it cannot use, and may have others of those members
            step: Step = "in_step" if after.members.keys() == wanted[0].holdings.members.keys() else "behind"
            cursors = logs.cursors_of(self._database, door_id)
            return Reply(step, cursors=cursors, cleared=plan.cleared, models=plan.models)
        talk.may_hold.append(wanted[0] if after == wanted[0].holdings else hashed(after))
        return Reply("apply", changes=changes, models=plan.models if changes.voiceprints else [])

    def contacts(self, meters: bool) -> dict[str, Contact]:
        """By the id of each door that has reported."""
        if meters:
            self._meters_until = steady_time() + _METERS_LAST
        return {door_id: talk.contact for door_id, talk in self._talks.items() if talk.contact}

    def save(self, now: bool = False) -> None:
        """Records whether there is a second leader, and when each door was last in step, for the gate's alerts.

        The times are saved seldom, to spare a memory card, but at once for a door that is back, whose alert it ends.
        """
        if self.rivals.has_rival != bool(self._database.setting(doors.RIVAL)):
            self._database.set_setting(doors.RIVAL, "1" * self.rivals.has_rival)
        synced = {door_id: contact.synced for door_id, contact in self.contacts(False).items() if contact.synced}
        is_back = any(when - self._saved.get(door_id, 0) > 2 * _SAVE_EVERY for door_id, when in synced.items())
        if synced != self._saved and (now or is_back or steady_time() >= self._save_at):
            with self._database.transaction():
                doors.save_synced(self._database, synced)
                clock.note_time(self._database, time.time())
            self._saved, self._save_at = synced, steady_time() + _SAVE_EVERY

    def problem(self) -> str | None:
        """What keeps this leader from leading, with the remedy."""
        if self.rivals.has_rival:
            effect = "No change made here reaches any door" if self.rivals.must_yield else "It is being ignored"
            return (
                f"Another box leads this building too. {effect}; stop `voicegate building sync` at the one that "
                "should not lead."
            )
        if self.rivals.is_dropped_by_broker:
            return f"The broker drops this building's messages; let its access list read and write {self._topic}/#."
        return None


def _contact(talk: _Talk, report: Report, in_step: bool) -> Contact:
    problem = report.problem and logs.plain(report.problem)
    if not talk.issued.wall - clock.SLACK < report.clock < time.time() + clock.SLACK:
        problem = problem or "Its clock differs from the leader's; run `timedatectl set-ntp true` on both."
    if report.utc_offset != utc_offset():
        problem = problem or "Its time zone differs from the leader's, and so do its hours; see `timedatectl`."
    synced = talk.issued.wall if in_step else talk.contact and talk.contact.synced
    return Contact(talk.issued.steady, synced or None, in_step, problem, report.health)
