"""Takes members from a backup or an export. Nobody whom the owner has shut out comes back unasked."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from voicegate.access.names import name_key
from voicegate.errors import AlreadyEnrolled, MemberError, ModelError
from voicegate.store import audit, doors, keys, removals
from voicegate.store.copies import copy_member
from voicegate.store.dating import TICK, newest_time, note_time, stamp_after
from voicegate.store.members import MOST_MEMBERS, Member, Members

_BEGUN = "begun"
"""When this store took the place of a lost one. It cannot know all that happened before."""


@dataclass
class Transfer:
    """What a restore or an import did."""

    admitted: list[str] = field(default_factory=list)
    held_back: dict[str, str] = field(default_factory=dict)
    """Why each stays out: removed, disabled or expired."""
    kept_limits: set[str] = field(default_factory=set)
    """Those whose dates, hours or doors here are newer than the copy's, and stay."""
    erased: list[str] = field(default_factory=list)
    """Those who were here, and are not in the backup."""
    dated: float | None = None
    """The newest record in a backup."""
    knew_removals: bool = True
    """False if the store was lost, and with it the knowledge of who was removed after the backup."""


def require_same_frontend(source: Members, target: Members) -> None:
    theirs, ours = source.identity(), target.identity()
    if theirs and ours and not ours.matches(theirs):
        same_kind = theirs.frontend == ours.frontend
        maker = f"another {theirs.frontend} model" if same_kind else f"the {theirs.frontend} front end"
        our_maker = "its own" if same_kind else ours.frontend
        raise ModelError(
            f"{source.database.path} was made with {maker}, and this store with {our_maker}; "
            f"enrol {', '.join(member.name for member in source.all()[:5])} here instead."
        )


class _Intake:
    def __init__(self, source: Members, target: Members, readmit: Iterable[str]) -> None:
        self._source, self._target = source, target
        doors.require_own_members(target.database)
        self._before = target.all()
        self._changed: dict[str, float] = dict(target.database.query("SELECT uid, changed FROM members"))
        self._readmitted: dict[str, float] = dict(target.database.query("SELECT uid, readmitted FROM members"))
        self._readmit = {name_key(name): name for name in readmit}
        self.result = Transfer()
        for name in self._readmit.values():
            if not source.find(name):
                raise MemberError(f"{name!r} is not in {source.database.path}; check the name given to --readmit.")

    def present(self, member: Member) -> list[Member]:
        """Those here who are that person, renamed or not, or who have that name."""
        return [here for here in self._before if here.uid == member.uid or name_key(here.name) == name_key(member.name)]

    def wants(self, member: Member) -> bool:
        present = self.present(member)
        if name_key(member.name) in self._readmit or any(here.uid == member.uid for here in present):
            return True
        if removals.covers(self._target.database, member.uid, member.name, member.enrolled, bool(present)):
            self.result.held_back[member.name] = "removed"
            return False
        return True

    def take(self, member: Member, whole: bool) -> None:
        """`whole` brings what only a store's own backup should: staged voiceprints, and the member's doors."""
        target, name, query = self._target, member.name, self._target.database.query
        copy_member(self._source.database, target.database, name, staged=whole)
        note_time(target.database, member.enrolled)
        ((copied,),) = query("SELECT changed FROM members WHERE uid = ?", [member.uid])
        named = name_key(name) in self._readmit
        newer = next((here for here in self.present(member) if self._changed[here.uid] > copied and not named), None)
        allowed = member.doors if whole else next((here.doors for here in self.present(member)), None)
        if newer and newer.doors not in (None, allowed):
            allowed = newer.doors
            self.result.kept_limits.add(name)
        listed = None if allowed is None else json.dumps(allowed)
        # Not stamped with the present: a building's followers may know of changes that came after this copy.
        last = max(removals.forget(target.database, member.uid), self._changed.get(member.uid, 0))
        query(
            "UPDATE members SET doors = ?, changed = max(changed, ?), readmitted = max(readmitted, ?) WHERE uid = ?",
            [listed, last + TICK if last else 0, self._readmitted.get(member.uid, 0), member.uid],
        )
        if named:
            query("UPDATE members SET changed = ?1, readmitted = ?1 WHERE uid = ?2", [stamp_after(last), member.uid])
        for here in [] if named else self.present(member):
            if _has_expired(here) and not _has_expired(member):
                target.set_permit(name, here.permit)
                self.result.held_back[name] = "expired"
            elif here is newer and here.permit.is_limited and here.permit != member.permit:
                target.set_permit(name, here.permit)
                self.result.kept_limits.add(name)
            if member.enabled and not here.enabled:
                target.set_enabled(name, False)
                self.result.held_back[name] = "disabled"
        if named and (not member.enabled or _has_expired(member)):
            self.result.held_back[name] = f"{member.barred} in the copy itself"
        if name not in self.result.held_back:
            self.result.admitted.append(name)

    def note_who_is_gone(self) -> None:
        """Those shut out count as removed, or a second, older copy would bring them back as they once were."""
        uids = {member.uid for member in self._target.all()}
        for member in (member for member in self._before if member.uid not in uids):
            if not self._target.find(member.name):
                self.result.erased.append(member.name)
                audit.record(self._target.database, "change", member.name, "erased, as the backup lacks them")
            if not member.enabled or _has_expired(member):
                removals.note(self._target.database, member.uid, member.name, stamp_after(self._changed[member.uid]))


def _has_expired(member: Member) -> bool:
    """`barred` would hide that of someone who is disabled too."""
    return member.barred == "expired" or member.permit.bar(time.time()) == "expired"


def import_members(source: Members, target: Members, replace: bool, readmit: Iterable[str] = ()) -> Transfer:
    with target.database.transaction():
        require_same_frontend(source, target)
        intake = _Intake(source, target, readmit)
        wanted = list(filter(intake.wants, source.all()))
        for here in (here for member in wanted for here in intake.present(member)):
            if not replace:
                raise AlreadyEnrolled(f"{here.name!r} is already enrolled here; use --replace to overwrite.")
            target.database.query("DELETE FROM members WHERE uid = ?", [here.uid])
        for member in wanted:
            with audit.change(target.database, member.name, "imported"):
                intake.take(member, whole=False)
        intake.note_who_is_gone()
        if len(target.all()) > MOST_MEMBERS:
            raise MemberError(f"A store holds at most {MOST_MEMBERS} members; import fewer.")
    return intake.result


def restore(source: Members, target: Members, readmit: Iterable[str] = ()) -> Transfer:
    """Members become the backup's. A store with keys keeps its own, so a revoked key stays revoked. Logs merge."""
    backup, store = source.database, target.database
    with audit.change(store, None, "restored from a backup"):
        intake = _Intake(source, target, readmit)
        intake.result.dated = newest_time(backup) or None
        intake.result.knew_removals = _knows_what_followed(source, target)
        if not _share_history(source, target):
            store.set_setting(_BEGUN, repr(stamp_after(newest_time(backup))))
        inherits = doors.role(store) == "single" and not (
            store.setting(doors.LEFT) and doors.role(backup) == "follower"
        )
        if inherits and backup.setting(audit.DELIVERED):
            store.set_setting(audit.DELIVERED, "{}")
        _merge_logs(source, target)
        store.query("DELETE FROM members")
        store.query("DELETE FROM learnt")
        for member in filter(intake.wants, source.all()):
            intake.take(member, whole=True)
        intake.note_who_is_gone()
        removals.merge(backup, store)
        if inherits:
            doors.copy_building(backup, store)
        if not store.setting(keys.CONSOLE_PASSWORD) and (hashed := backup.setting(keys.CONSOLE_PASSWORD)):
            store.set_setting(keys.CONSOLE_PASSWORD, hashed)
        if not store.setting(keys.GATE_SECRET) and (secret := backup.setting(keys.GATE_SECRET)):
            store.set_setting(keys.GATE_SECRET, secret)
            for row in backup.query("SELECT key, name, public_key FROM clients"):
                store.query("INSERT INTO clients VALUES (?, ?, ?)", row)
    return intake.result


def _knows_what_followed(source: Members, target: Members) -> bool:
    begun = float(target.database.setting(_BEGUN) or 0)
    return _share_history(source, target) and newest_time(source.database) >= begun


def _share_history(source: Members, target: Members) -> bool:
    changes = "SELECT time FROM audit WHERE door = '' AND kind = 'change'"
    return not set(source.database.query(changes)).isdisjoint(target.database.query(changes))


def _merge_logs(source: Members, target: Members) -> None:
    both = (*audit.entries(source.database), *audit.entries(target.database))
    merged = {entry._replace(name=None): entry for entry in both}  # a rename may have changed the name since
    newest = newest_time(target.database)
    target.database.query("DELETE FROM audit")
    audit.extend(target.database, sorted(merged.values(), key=lambda entry: entry.time))
    target.database.set_setting("newest", repr(max(newest, newest_time(source.database))))
