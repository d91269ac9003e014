"""This module is the leader's side of the exchange. It takes a sealed report, and returns a sealed reply."""

import itertools
import math
import os
import time
from dataclasses import dataclass, field

from voicegate.audio.units import Seconds
from voicegate.building import logs, notes
from voicegate.building.contact import Contact, utc_offset
from voicegate.building.encryption import LeaderKeys, OlderRelease
from voicegate.building.links import LeaderLink
from voicegate.building.messages import MOST_RETURNED_NOTES, Changes, Reply, Report, Step
from voicegate.building.rivals import RivalDetector
from voicegate.building.snapshot import HashedInventory, Snapshot, hashed, outdated
from voicegate.store import clock, doors, unheard
from voicegate.store.members import Members
from voicegate.system.clock import Moment, steady_time

_SAVE_EVERY: Seconds = 300
"""The times at which doors were in step are written only this often. It was chosen to spare a memory card."""
_METERS_TIMEOUT: Seconds = 5
"""Followers send their levels for this long after someone last asked. It was chosen to outlast a page's polling."""
_OLDER_RELEASE = "It runs voicegate 0.2.0, so it keeps its old members and hears of no change; upgrade it."


@dataclass
class _FollowerSession:
    """This is what the leader remembers of one follower. It is not stored, and takes a few messages to rebuild."""

    public_key: bytes
    ticket: bytes = field(default_factory=lambda: os.urandom(16))
    issued: Moment = field(default_factory=Moment.now)
    """When the ticket was issued. A report with it was made later, however long the broker has held that."""
    known_inventories: list[HashedInventory] = field(default_factory=list)
    """What the door held at its last report, and what it will hold if the last changes have arrived."""
    asked: set[tuple[bytes, float]] = field(default_factory=set)
    """The key and version of each note that the door has been asked to return."""
    returned: set[tuple[bytes, float]] = field(default_factory=set)
    """The same for the notes that it has returned, so that none is asked for twice."""
    was_admitted: bool = False
    contact: Contact | None = None


class Leader:
    """A leader replies to its followers' reports. It does no networking, which is left to `sync`."""

    def __init__(self, members: Members, link: LeaderLink) -> None:
        self._members, self._database = members, members.database
        self._keys, self._topic = LeaderKeys(link.secret), link.topic
        self.rivals = RivalDetector(self._keys)
        self._sessions: dict[str, _FollowerSession] = {}
        self._on_older_release: dict[str, Contact] = {}
        self._snapshot: Snapshot | None = None
        self._meters_until = -math.inf
        self._save_at = steady_time()
        self._saved: dict[str, float] = {}

    def reply(self, door_id: str, sealed: bytes) -> bytes:
        """Returns the reply to a report. Raises `Unreadable` for anything that the door of that id did not send."""
        try:
            report, public_key = self._keys.open_report(door_id, sealed)
        except OlderRelease:
            self._on_older_release[door_id] = Contact(steady_time(), problem=_OLDER_RELEASE)
            raise
        reply = self._reply_to(door_id, public_key, report)
        reply.nonce = report.nonce
        return self._keys.seal_reply(door_id, reply)

    def _reply_to(self, door_id: str, public_key: bytes, report: Report) -> Reply:
        """Checks the door's key and ticket first, so that a replayed report changes nothing."""
        door = self._current_snapshot().doors.get(door_id)
        if door and door.public_key not in (None, public_key):
            return Reply("spent")
        if door and door.state == "revoked":
            self._sessions.pop(door_id, None)
            return Reply("revoked")
        if door_id not in self._sessions or self._sessions[door_id].public_key != public_key:
            self._sessions[door_id] = _FollowerSession(public_key)
        session = self._sessions[door_id]
        if report.ticket != session.ticket:
            return Reply("again", ticket=session.ticket)
        self._store_report(door_id, door, session, report)
        self._confirm_heard(door_id, session, report)
        with self._database.transaction("DEFERRED"):
            reply = self._next_step(door_id, session, report)
            reply.calibrations = self._current_snapshot().calibrations
            reply.clock = max(time.time(), clock.newest_time(self._database))
        session.contact = _contact(session, report, reply.step == "in_step")
        self._on_older_release.pop(door_id, None)
        session.ticket, session.issued = os.urandom(16), Moment.now()
        reply.ticket, reply.meters = session.ticket, steady_time() < self._meters_until
        return reply

    def _current_snapshot(self) -> Snapshot:
        if self._snapshot is None or self._snapshot.revision != self._database.setting("revision"):
            with self._database.transaction("DEFERRED"):
                self._snapshot = Snapshot(self._members, self._keys, self._snapshot)
        return self._snapshot

    def _store_report(
        self, door_id: str, door: doors.FollowerDoor | None, session: _FollowerSession, report: Report
    ) -> None:
        if door and door.public_key is None:
            with self._database.transaction():
                doors.pin(self._database, door_id, session.public_key)
        if door and door.state == "admitted" and report.log:
            logs.take(self._database, door, report.log)
        if report.inventory:
            session.known_inventories = [hashed(report.inventory)]
        if report.notes is not None and session.asked:
            notes.take_back(self._database, notes.opened(self._keys, report.notes), door_id)
            session.returned, session.asked = session.returned | session.asked, set()

    def _confirm_heard(self, door_id: str, session: _FollowerSession, report: Report) -> None:
        """Takes a change off the door's list only once the door itself has reported the result."""
        if not unheard.members_at(self._database, door_id):
            return
        with self._database.transaction():
            snapshot = self._current_snapshot()
            wanted = snapshot.wanted_at(snapshot.doors[door_id].name)
            if held := next(
                (each for each in (wanted, *session.known_inventories) if each.digest == report.digest), None
            ):
                pending = unheard.members_at(self._database, door_id) - snapshot.unheard_erasures(held.inventory)
                unheard.confirm(
                    self._database, door_id, pending - outdated(held.inventory.members, wanted.inventory.members)
                )

    def _next_step(self, door_id: str, session: _FollowerSession, report: Report) -> Reply:
        """Chooses the reply. A door's differing notes are taken back before it is sent any change."""
        snapshot = self._current_snapshot()
        door = snapshot.doors.get(door_id)
        if door and door.state == "revoked":
            return Reply("revoked")
        wanted = [snapshot.wanted_at(door.name)] if door and door.state == "admitted" else []
        held = next((each for each in wanted + session.known_inventories if each.digest == report.digest), None)
        if held is None:
            return Reply("list")
        session.known_inventories = [held]
        if wanted and held is wanted[0]:
            session.returned.clear()
            return Reply("in_step", cursors=logs.cursors_of(self._database, door_id), cleared=snapshot.cleared)
        # A door's notes about other doors count only once it is admitted, so they are asked for again.
        if session.was_admitted != bool(wanted):
            session.was_admitted, session.returned = bool(wanted), set()
        other_notes = snapshot.other_notes_in(held.inventory)
        session.returned &= other_notes
        if asked := set(itertools.islice(other_notes - session.returned, MOST_RETURNED_NOTES)):
            session.asked = asked
            return Reply("return", wanted_notes=[key for key, _ in asked])
        if not (door and wanted):
            return Reply("unconfirmed")
        changes, after = snapshot.changes_for(door.name, held.inventory, report.unusable_models)
        # The door lacks only voiceprints that it cannot use. It is in step if it has others of those members.
        if changes == Changes():
            step: Step = "in_step" if after.members.keys() == wanted[0].inventory.members.keys() else "behind"
            cursors = logs.cursors_of(self._database, door_id)
            return Reply(step, cursors=cursors, cleared=snapshot.cleared, models=snapshot.models)
        session.known_inventories.append(wanted[0] if after == wanted[0].inventory else hashed(after))
        return Reply("apply", changes=changes, models=snapshot.models if changes.voiceprints else [])

    def contacts(self, meters: bool) -> dict[str, Contact]:
        """Returns the last contact with each door that has reported, by its id. `meters` asks them for levels."""
        if meters:
            self._meters_until = steady_time() + _METERS_TIMEOUT
        # A recent exchange comes first, because a broker could replay a report from before a door's upgrade.
        heard = {door_id: session.contact for door_id, session in self._sessions.items() if session.contact}
        return heard | self._on_older_release | {door_id: each for door_id, each in heard.items() if each.is_recent}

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
        """Returns what keeps this leader from leading, with the remedy, or None."""
        if self.rivals.has_rival:
            effect = "No change made here reaches any door" if self.rivals.must_yield else "It is being ignored"
            return (
                f"Another box leads this building too. {effect}; stop `voicegate building sync` at the one that "
                "should not lead."
            )
        if self.rivals.is_dropped_by_broker:
            return f"The broker drops this building's messages; let its access list read and write {self._topic}/#."
        return None


def _contact(session: _FollowerSession, report: Report, in_step: bool) -> Contact:
    problem = report.problem and logs.without_control_characters(report.problem)
    if not session.issued.wall - clock.SLACK < report.clock < time.time() + clock.SLACK:
        problem = problem or "Its clock differs from the leader's; run `timedatectl set-ntp true` on both."
    if report.utc_offset != utc_offset():
        problem = problem or "Its time zone differs from the leader's, and so do its hours; see `timedatectl`."
    synced = session.issued.wall if in_step else session.contact and session.contact.synced
    return Contact(session.issued.steady, synced or None, in_step, problem, report.health, bool(report.unusable_models))
