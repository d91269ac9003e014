"""A follower's side of the exchange: it asks, checks that the answer is to that very question, and acts on it."""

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
from voicegate.store import audit, clock, doors, lockouts, models
from voicegate.store.members import Members
from voicegate.store.models import StoredModel
from voicegate.system.clock import Moment, steady_time
from voicegate.system.settings import Settings

_ASK_EVERY: Seconds = 1.0
_WITH_METERS: Seconds = 0.2
_ASK_AGAIN_AFTER: Seconds = 2.0
_QUESTIONS_LAST: Seconds = 120
_SAVE_EVERY: Seconds = 60
_RETRY_MODEL_EVERY: Seconds = 10
_REFUSALS = {
    "spent": "Another door has used this invitation; run `voicegate building invite` at the leader, and join again.",
    "unconfirmed": "The leader was restored from before this door joined; run `voicegate building confirm` there.",
}


class Follower:
    def __init__(self, members: Members, link: links.Following, settings: Settings) -> None:
        self._database, self._link, self._settings = members.database, link, settings
        self._keys, self.door_id = FollowerKeys(link), link.invitation.id
        self.due: Seconds = 0.0
        """When to send the next report."""
        self.wants_meters = self.is_busy = False
        self._questions: dict[bytes, Moment] = {}
        """When each report since the last answer was made, by its nonce."""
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
        now, nonce, last = Moment.now(), os.urandom(16), self._last
        self._questions = {key: at for key, at in self._questions.items() if now.steady < at.steady + _QUESTIONS_LAST}
        self._questions[nonce] = now
        self.due, self._last = now.steady + _ASK_AGAIN_AFTER, None
        if last is None:  # the ticket may be used up, and a large answer may still be on its way
            return self._keys.seal_report(Report(nonce))
        held = self._holdings()
        report = Report(
            nonce,
            last.ticket,
            held.digest,
            holdings=held.holdings if last.step == "list" else None,
            notes=self._notes(last.wanted_notes) if last.step == "return" else None,
            unusable_models=list(self._unusable),
            log={} if last.cursors is None else logs.undelivered(self._database, last.cursors),
            health=health,
            problem=fault or self._model_problem,
            clock=max(now.wall, 0),
            utc_offset=utc_offset(),
        )
        return self._keys.seal_report(report)

    def _holdings(self) -> HashedInventory:
        revision = self._database.setting("revision")
        if self._held is None or self._held[0] != revision:
            self._held = revision, hashed(inventory.held_by_follower(self._database))
        return self._held[1]

    def _notes(self, keys: list[bytes]) -> list[Note]:
        wanted = set(keys)
        return [Note(*row) for row in doors.notes(self._database) if row[0] in wanted]

    def take(self, sealed: bytes) -> None:
        """Raises `Unreadable` for anything that the leader did not send to this door, and ignores a repeat."""
        answer = self._keys.open_answer(sealed)
        asked = self._questions.get(answer.nonce)
        if asked is None or steady_time() >= asked.steady + _QUESTIONS_LAST:
            return
        self._questions.clear()  # so that the next answer is one that the leader makes after this one
        self.is_busy = answer.step in ("again", "list", "return", "apply")
        if answer.step == "revoked":
            self._give_up_members()
        if answer.models or answer.step == "in_step":
            self._check_models(answer.models)
        if answer.changes and not any(each.model in self._unusable for each in answer.changes.voiceprints):
            self._apply(answer.changes, answer.models)
        if answer.step == "in_step":
            self._follow_lockouts_and_clock(answer)
        if answer.cursors is not None:
            self._cursors = answer.cursors
            self.is_busy = bool(logs.undelivered(self._database, answer.cursors))
        if answer.step != "again":
            synced = asked.wall if answer.step == "in_step" else self._contact.synced
            problem = _REFUSALS.get(answer.step) or self._model_problem
            self._contact = Contact(asked.steady, synced, answer.step == "in_step", problem)
            self.wants_meters = answer.meters
        self._last = answer
        self.due = steady_time() + (0 if self.is_busy else _WITH_METERS if self.wants_meters else _ASK_EVERY)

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
            if links.current(self._database) != self._link:  # the owner has just made this door leave
                return
            models.add(self._database, leaders_models)
            inventory.apply(self._database, changes)

    def _give_up_members(self) -> None:
        """A door that will hear of no more removals must not go on admitting people."""
        with self._database.transaction():
            if links.current(self._database) == self._link:
                with audit.change(self._database, None, "revoked by the leader; members erased"):
                    inventory.erase_members(self._database)
                    doors.stop_following(self._database)
                    links.save(self._database, replace(self._link, revoked=True))

    def _follow_lockouts_and_clock(self, answer: Reply) -> None:
        database, now = self._database, time.time()
        if answer.cleared and answer.cleared != float(database.setting(doors.CLEARED) or 0):
            with database.transaction():
                lockouts.clear_all(database)
                database.set_setting(doors.CLEARED, repr(answer.cleared))
                database.mark_changed()
        is_behind = clock.clock_fault(database) is not None
        if answer.clock > now + clock.SLACK and not is_behind:
            clock.note_time(database, answer.clock)
        elif is_behind and abs(answer.clock - now) <= clock.SLACK:
            clock.trust_clock(database)

    def contacts(self, meters: bool) -> dict[str, Contact]:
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
