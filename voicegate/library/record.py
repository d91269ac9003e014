"""What a door keeps of each decision. Only the daemon's session has one."""

from contextlib import AbstractContextManager

from voicegate.access.lockout import Lockout
from voicegate.core.events import Verdict
from voicegate.library.learning import learn_from
from voicegate.library.membership import Membership
from voicegate.library.translation import rounded
from voicegate.store import audit, lockouts

_RECOGNISED = ("match", "disabled", "expired", "outside_hours", "wrong_door")


class StoreRecord:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership

    def writing(self) -> AbstractContextManager[None]:
        return self._membership.members().database.transaction()

    def keep(self, verdict: Verdict, lockout: Lockout) -> None:
        database = self._membership.members().database
        if verdict.answered:
            lockouts.save(database, verdict.claim, lockout.failures(verdict.claim))
        if verdict.share or verdict.prepaid_share:
            self.keep_allowances(lockout)
        name = verdict.best if verdict.reason in _RECOGNISED else verdict.claim
        kind: audit.Kind = "accept" if verdict.accepted else "reject"
        audit.record(database, kind, name, verdict.reason, rounded(verdict.score), verdict.live)
        if self._membership.settings.decision.learn:
            learn_from(verdict, database)

    def keep_allowances(self, lockout: Lockout) -> None:
        lockouts.save_spent(self._membership.members().database, lockout.spent())
