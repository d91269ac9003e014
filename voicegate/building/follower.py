"""This module is a follower's side of the exchange. It reports, checks that each reply is fresh, and acts on it."""

import json
import math
import os
import time

from msgspec.structs import replace

from voicegate.audio.units import Seconds
from voicegate.building import inventory, links, logs
from voicegate.building.contact import QUIET_AFTER, Contact, utc_offset
from voicegate.building.encryption import FollowerKeys
from voicegate.building.messages import Changes, Cursors, Health, Note, Reply, Report
from voicegate.building.snapshot import HashedInventory, hashed
from voicegate.errors import VoicegateError
from voicegate.gate.models import usable_model
from voicegate.store import audit, clock, doors, erasure, lockouts, models
from voicegate.store.members import Members
from voicegate.store.models import StoredModel
from voicegate.system.clock import Moment, steady_time
from voicegate.system.settings import Settings

# These times were chosen, not measured. `benchmarks.building` shows how fast a change arrives with them.
_REPORT_EVERY: Seconds = 1.0
_REPORT_EVERY_WITH_METERS: Seconds = 0.2
_RESEND_AFTER: Seconds = 2.0
_REPLY_TIMEOUT: Seconds = 120
"""A later reply is ignored. This leaves time for a large one on a slow link, and limits a broker's delays."""
_SAVE_EVERY: Seconds = 60
"""The time of being in step is written only this often, to spare a memory card."""
_RETRY_MODEL_EVERY: Seconds = 10
_REFUSALS = {
    "spent": "Another door has used this invitation; run `voicegate building invite` at the leader, and join again.",
    "unconfirmed": "The leader was restored from before this door joined; run `voicegate building confirm` there.",
}


class Follower:
    """A follower makes sealed reports and takes sealed replies. It does no networking, which is left to `sync`."""

    def __init__(self, members: Members, link: links.FollowerLink, settings: Settings) -> None:
        self._database, self._link, self._settings = members.database, link, settings
        self._keys, self.door_id = FollowerKeys(link), link.invitation.id
        self.due: Seconds = 0.0
        """When to send the next report."""
        self.wants_meters = self.is_busy = False
        self._unanswered: dict[bytes, Moment] = {}
        """When each report since the last reply was made, by its nonce."""
        self._last: Reply | None = None
        self._held: tuple[object, HashedInventory] | None = None
        self._cursors: Cursors | None = None
        self._usable: set[StoredModel] = set()
        self._unusable: dict[str, str] = {}
        """By name, the leader's models that this door cannot use, and why."""
        self._retry_model_at = self._save_at = -math.inf
        self._contact = Contact()
        self._saved: float | None = None

    def report(self, health: Health, fault: str | None = None) -> bytes:
        """Makes the next report, with whatever the last reply asked for."""
        now, nonce, last = Moment.now(), os.urandom(16), self._last
        self._unanswered = {key: at for key, at in self._unanswered.items() if now.steady < at.steady + _REPLY_TIMEOUT}
        self._unanswered[nonce] = now
        self.due, self._last = now.steady + _RESEND_AFTER, None
        # The last report got no reply. Its ticket may be used up, and a large reply may still be on its way, so this
        # report only asks for a new ticket.
        if last is None:
            return self._keys.seal_report(Report(nonce))
        held = self._inventory()
        report = Report(
            nonce,
            last.ticket,
            held.digest,
            inventory=held.inventory if last.step == "list" else None,
            notes=self._notes(last.wanted_notes) if last.step == "return" else None,
            unusable_models=list(self._unusable),
            log={} if last.cursors is None else logs.undelivered(self._database, last.cursors),
            health=health,
            problem=fault or self._model_problem,
            clock=max(now.wall, 0),
            utc_offset=utc_offset(),
        )
        return self._keys.seal_report(report)

    def _inventory(self) -> HashedInventory:
        revision = self._database.setting("revision")
        if self._held is None or self._held[0] != revision:
            self._held = revision, hashed(inventory.held_by_follower(self._database))
        return self._held[1]

    def _notes(self, keys: list[bytes]) -> list[Note]:
        wanted = set(keys)
        return [Note(*row) for row in doors.notes(self._database) if row[0] in wanted]

    def take(self, sealed: bytes) -> None:
        """Acts on a reply. Raises `Unreadable` if the leader did not send it to this door, and ignores a repeat."""
        reply = self._keys.open_reply(sealed)
        asked = self._unanswered.get(reply.nonce)
        if asked is None or steady_time() >= asked.steady + _REPLY_TIMEOUT:
            return
        # Replies to earlier reports are no longer taken, so the broker cannot roll this door back by reordering.
        self._unanswered.clear()
        self.is_busy = reply.step in ("again", "list", "return", "apply")
        if reply.step == "revoked":
            self._erase_members()
        if reply.models or reply.step == "in_step":
            self._check_models(reply.models)
        if reply.changes and not any(each.model in self._unusable for each in reply.changes.voiceprints):
            self._apply(reply.changes, reply.models)
        models.follow_calibrations(self._database, reply.calibrations)
        if reply.step == "in_step":
            self._follow_lockouts_and_clock(reply)
        if reply.cursors is not None:
            self._cursors = reply.cursors
            self.is_busy = bool(logs.undelivered(self._database, reply.cursors))
        if reply.step != "again":
            synced = asked.wall if reply.step == "in_step" else self._contact.synced
            problem = _REFUSALS.get(reply.step) or self._model_problem
            self._contact = Contact(asked.steady, synced, reply.step == "in_step", problem)
            self.wants_meters = reply.meters
        self._last = reply
        self.due = steady_time() + (
            0 if self.is_busy else _REPORT_EVERY_WITH_METERS if self.wants_meters else _REPORT_EVERY
        )

    @property
    def _model_problem(self) -> str | None:
        return next((f"It cannot use all of the leader's voiceprints. {why}" for why in self._unusable.values()), None)

    def _check_models(self, leaders: list[StoredModel]) -> None:
        """Loads each model that is new. One that cannot be used is tried again now and then."""
        before, may_retry = self._unusable, steady_time() >= self._retry_model_at
        self._unusable = {each.name: before[each.name] for each in leaders if each.name in before and not may_retry}
        for model in (each for each in leaders if each not in self._usable and each.name not in self._unusable):
            self._retry_model_at = steady_time() + _RETRY_MODEL_EVERY
            try:
                usable_model(self._settings, model.id, [*leaders, *models.stored(self._database)])
                self._usable.add(model)
            except VoicegateError as error:
                self._unusable[model.name] = str(error)
        if self._unusable.keys() - before.keys():
            audit.record(self._database, "alert", None, "model_differs")

    def _apply(self, changes: Changes, leaders_models: list[StoredModel]) -> None:
        self._held, self._save_at = None, -math.inf
        with self._database.transaction():
            # The owner may have made this door leave the building since the report was sent.
            if links.current(self._database) != self._link:
                return
            models.add(self._database, leaders_models)
            inventory.apply(self._database, changes)
        erasure.compact(self._database)

    def _erase_members(self) -> None:
        """Erases the members, because a door that will hear of no more removals must not go on admitting people."""
        with self._database.transaction():
            if links.current(self._database) == self._link:
                with audit.change(self._database, None, "revoked by the leader; members erased"):
                    inventory.erase_members(self._database)
                    doors.stop_following(self._database)
                    links.save(self._database, replace(self._link, revoked=True))

    def _follow_lockouts_and_clock(self, reply: Reply) -> None:
        database, now = self._database, time.time()
        if reply.cleared and reply.cleared != float(database.setting(doors.CLEARED) or 0):
            with database.transaction():
                lockouts.clear_all(database)
                database.set_setting(doors.CLEARED, repr(reply.cleared))
                database.mark_changed()
        if (is_ahead := reply.clock > now + clock.SLACK) != bool(database.setting(doors.LEADER_IS_AHEAD)):
            database.set_setting(doors.LEADER_IS_AHEAD, "1" * is_ahead)
        is_behind = clock.clock_fault(database) is not None
        if is_ahead and not is_behind:
            clock.note_time(database, reply.clock)
        elif is_behind and abs(reply.clock - now) <= clock.SLACK:
            clock.trust_clock(database)

    def contacts(self, meters: bool) -> dict[str, Contact]:
        """Returns the contact with the leader, in the same form as `Leader.contacts`."""
        return {doors.HERE: self._contact}

    def save(self, now: bool = False) -> None:
        """Records when this door was last in step: after a change, once contact is lost, and else once a minute."""
        contact = self._contact
        is_due = now or steady_time() >= min(self._save_at, contact.heard + QUIET_AFTER)
        if not (is_due and contact.synced and contact.synced != self._saved):
            return
        with self._database.transaction():
            if links.current(self._database) == self._link:
                self._database.set_setting(doors.SYNCED, repr(contact.synced))
                clock.note_time(self._database, contact.synced)
                delivered = logs.delivered(self._database, self._cursors or {})
                self._database.set_setting(audit.DELIVERED, json.dumps(delivered))
        self._saved = contact.synced
        self._save_at = steady_time() + _SAVE_EVERY if contact.is_recent else -math.inf
