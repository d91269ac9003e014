"""What a session needs to know of its door: the settings, the roster, and whether a recognised member may come in."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from voicegate.decision.rules import LOWEST_THRESHOLD, Rules
from voicegate.errors import Fault, ModelError
from voicegate.gate.roster import RosterBuilder
from voicegate.protocol.events import PlaybackCheck, Reason
from voicegate.protocol.names import join_names
from voicegate.recognition.voice.roster import Roster
from voicegate.store import access, doors
from voicegate.store.clock import clock_fault
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.store.merge import HERE
from voicegate.system.settings import Settings

_DEFAULT_SETTINGS = Settings()


class Denial(NamedTuple):
    """Why a member whose voice has just matched must stay out."""

    reason: Reason
    fault: Fault | None = None
    """Something behind that reason which the owner should be alerted of."""


class Door(ABC):
    """The settings and the members that a `Session` decides by."""

    def __init__(self, settings: Settings) -> None:
        self.retune(settings)

    def retune(self, settings: Settings) -> None:
        """Takes new settings. An attempt that is open goes on under them."""
        self.settings, self.rules = (
            settings,
            Rules(
                false_accept_rate=settings.decision.false_accept_rate,
                threshold=settings.decision.threshold,
                hangover=settings.audio.hangover,
                require_claim=settings.gate.require_claim,
                answer_seconds=settings.challenge.seconds,
                challenge_on_speech=settings.challenge.on_speech,
                check_playback=settings.decision.check_playback,
            ),
        )

    @abstractmethod
    def roster(self) -> Roster | None:
        """The members as they stand now. It is the same object for as long as their voices and names are."""

    @abstractmethod
    def denial(self, name: str) -> Denial | None:
        """Why this member may not come in now, if there is a reason."""

    def owner_of_badge(self, number: str) -> str | None:
        """The name of whoever has this badge, enrolled or not."""
        return None


class FixedDoor(Door):
    """A door with no store, whose members never change and have no limits. It is for measuring."""

    def __init__(self, roster: Roster | None, rules: Rules) -> None:
        self.settings, self.rules, self._roster = _DEFAULT_SETTINGS, rules, roster

    def roster(self) -> Roster | None:
        return self._roster

    def denial(self, name: str) -> Denial | None:
        return None


def require_score_scale(settings: Settings) -> None:
    """Refuses a threshold that cannot have been meant as a score. Read as one, a cosine would let strangers in."""
    if (threshold := settings.decision.threshold) is not None and threshold <= LOWEST_THRESHOLD:
        raise ModelError(
            f"[decision] threshold = {threshold:g} is on the wrong scale: it takes a score above {LOWEST_THRESHOLD:g}, "
            "such as 3.6, and no cosine; take the key out, or let `voicegate tune` write one.",
            "bad_threshold",
        )


class StoredDoor(Door):
    """A door whose members are in a store. It sees what other programs change there."""

    def __init__(self, settings: Settings, database: Database, follows_file: bool = True) -> None:
        super().__init__(settings)
        self.follows_file = follows_file
        """Whether a store that has been made, replaced or deleted since is opened anew."""
        self.revision: object = object()
        """The store's revision as of the roster."""
        self._builder = RosterBuilder()
        self._use(database)

    def _use(self, database: Database) -> None:
        self._database, name = database, self.settings.gate.name
        database.door, database.further_gates = name if name in self.settings.gates else HERE, (*self.settings.gates,)

    def members(self, create: bool = False) -> Members:
        """With `create`, a store that does not exist yet is made."""
        old = self._database
        if self.follows_file and (not old.is_in_place() or (create and old.inode is None)):
            self._use(Database.of(self.settings.store, create=create))
            self._database.actor = old.actor
            old.close()
        return Members(self._database)

    def roster(self) -> Roster | None:
        require_score_scale(self.settings)
        members = self.members()
        if members.database.setting("revision") != self.revision:
            with members.database.transaction("DEFERRED"):
                self._builder.build(members, self.settings)
                self.revision = members.database.setting("revision")
        return self._builder.roster

    @property
    def last_roster(self) -> Roster | None:
        """The roster as it was last built. Reading this does not touch the store."""
        return self._builder.roster

    def denial(self, name: str) -> Denial | None:
        if fault := self.trust_fault():
            return Denial("fault", fault)
        members = self.members()
        if (member := members.find(name)) is None:
            return Denial("interrupted")
        if member.barred is None:
            return None
        return Denial(member.barred, None if member.barred == "disabled" else clock_fault(members.database))

    def owner_of_badge(self, number: str) -> str | None:
        record = access.owner_of_badge(self.members().database, number)
        return record.name.value if record else None

    def trust_fault(self) -> Fault | None:
        """Why nobody may get in just now, at a follower that has not heard from its leader for too long."""
        return doors.trust_fault(self.members().database, self.settings.building.trust_hours)

    @property
    def playback_check(self) -> PlaybackCheck:
        """Whether a played voice would be noticed here, as of the last roster."""
        if not self.rules.check_playback:
            return "off"
        return "no_low_end" if self.last_roster and not self.last_roster.microphone.has_low_end else "on"

    def model_fault(self) -> Fault | None:
        """Why some members are not in the roster, although others are."""
        if not (left_out := self._builder.left_out):
            return None
        error = next(iter(left_out.values()))
        return Fault(error.name, f"{join_names(list(left_out))} cannot get in. {error}")

    def close(self) -> None:
        self._database.close()
