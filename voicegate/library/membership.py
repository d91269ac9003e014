"""Keeps the roster in step with the store."""

from voicegate.config.settings import Settings
from voicegate.core.rules import Rules
from voicegate.errors import Fault
from voicegate.library.frontends import frontend_for, require_on_scale_of_new_store, require_tuned
from voicegate.store import doors, learnt
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.voice.frontend import Frontend, Roster


def load_roster(frontend: Frontend, members: Members, staged: bool = False) -> Roster | None:
    with members.database.transaction("DEFERRED"):
        prints = {member.name: members.voiceprints(member.name, staged) for member in members.all()}
        taught = () if staged else (learnt.voices(members.database), learnt.wariness(members.database))
    prints = {name: parts for name, parts in prints.items() if parts}
    try:
        return Roster(frontend, prints, *taught) if prints else None
    except (ValueError, KeyError, IndexError) as error:
        raise members.database.damaged("a voiceprint has the wrong shape") from error


def rules_from(settings: Settings) -> Rules:
    return Rules(
        false_accept_rate=settings.decision.false_accept_rate,
        threshold=settings.decision.threshold,
        hangover=settings.audio.hangover,
        require_claim=settings.gate.require_claim,
        answer_seconds=settings.challenge.seconds,
        challenge_on_speech=settings.challenge.on_speech,
    )


class Membership:
    """The store, and the roster as of its last change."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.rules = settings, rules_from(settings)
        self.roster: Roster | None = None
        self.revision: object = object()
        self.follows_file = True
        """Whether a store that has been made, replaced or deleted since is opened anew."""
        self._database = database

    def members(self, create: bool = False) -> Members:
        old = self._database
        if self.follows_file and (not old.is_in_place() or (create and old.inode is None)):
            self._database = Database.open(
                self.settings.store.dir, create=create, log_entries=self.settings.store.log_entries
            )
            self._database.actor = old.actor
            old.close()
        return Members(self._database)

    def is_current(self) -> bool:
        return self.members().database.setting("revision") == self.revision

    def refresh(self) -> Roster | None:
        if not self.is_current():
            members = self.members()
            with members.database.transaction("DEFERRED"):
                identity = members.identity()
                frontend = identity and frontend_for(self.settings, identity)
                if frontend:
                    require_tuned(frontend, self.settings)
                self.roster = load_roster(frontend, members) if frontend else None
                self.revision = members.database.setting("revision")
        return self.roster

    def trust_fault(self) -> Fault | None:
        """Why nobody may get in just now, at a follower that has not heard from its leader for too long."""
        return doors.trust_fault(self.members().database, self.settings.building.trust_hours)

    def retune(self, settings: Settings) -> None:
        if identity := self.members().identity():
            require_tuned(frontend_for(settings, identity), settings)
            if identity.is_miscomputed:  # the threshold decides such a store's scale, so its roster is loaded again
                self.revision = object()
        else:
            require_on_scale_of_new_store(settings)
        self.settings, self.rules = settings, rules_from(settings)

    def close(self) -> None:
        self._database.close()
