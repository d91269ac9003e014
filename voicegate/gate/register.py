"""This module is the part of `Gate` that manages the members and the log. It loads no code for handling audio."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self, TypeAlias

from voicegate.audio.units import Seconds
from voicegate.errors import ConfigError
from voicegate.gate.door import StoredDoor
from voicegate.gate.lockouts import lockout_waits
from voicegate.gate.log import read_log
from voicegate.store import audit, clock, learnt, records
from voicegate.store.access import AccessChange
from voicegate.store.database import Database
from voicegate.store.doors import require_own_clock_fault
from voicegate.store.members import Member, Members
from voicegate.store.permit import When
from voicegate.system.config_file import find_config, load_settings, settings_from
from voicegate.system.settings import Settings

AnyPath: TypeAlias = str | os.PathLike[str]


class Register:
    """A register is one door's settings and store. It sees what other programs change there."""

    def __init__(self, settings: Settings, *, actor: str | None = None, in_memory: bool = False) -> None:
        """`actor` is who the log says made the changes. A gate `in_memory` starts empty and stores nothing."""
        database = Database.in_memory(Path("memory")) if in_memory else Database.of(settings.store)
        database.actor = actor
        self.door = StoredDoor(settings, database, follows_file=not in_memory)

    @classmethod
    def open(
        cls,
        config: AnyPath | None = None,
        *,
        settings: Mapping[str, Mapping[str, object]] | None = None,
        gate: str | None = None,
    ) -> Self:
        """Takes a config file, or its sections as `settings`. With neither, it looks for the file as the command does.

        `gate` names one of the box's further gates.
        """
        if not isinstance(config, str | os.PathLike | None):
            raise ConfigError("The first argument is a config file's path; give sections as `settings=`.")
        if settings is not None and config is not None:
            raise ConfigError("Give a config file or settings, and not both.")
        return cls((load_settings(find_config(config)) if settings is None else settings_from(settings)).for_gate(gate))

    @property
    def settings(self) -> Settings:
        return self.door.settings

    @property
    def store(self) -> Members:
        return self.door.members()

    def members(self) -> list[Member]:
        return self.store.all()

    def waiting(self) -> list[Member]:
        """Returns those who have rules and are yet to enrol."""
        return self.store.waiting()

    def member(self, name: str) -> Member:
        return self.store.get(name)

    def remove(self, name: str) -> None:
        self.store.remove(name)

    def rename(self, old: str, new: str) -> None:
        self.store.rename(old, new)

    def disable(self, name: str) -> None:
        self.store.set_enabled(name, False)

    def enable(self, name: str) -> None:
        self.store.set_enabled(name, True)

    def allow(
        self,
        name: str,
        *,
        starts: str | When | None = None,
        until: str | When | None = None,
        hours: str | Iterable[str] | None = None,
        doors: str | Iterable[str] | None = None,
        badges: str | Iterable[str] | None = None,
        drop_badges: str | Iterable[str] | None = None,
        new: bool = False,
    ) -> None:
        """What is not given stays as it is. "never" lifts a date, "always" the hours, and "all" the doors.

        `badges` are added, and `drop_badges` are withdrawn. With `new`, it is for someone who will enrol later.
        """
        store = self.door.members(create=new)
        change = AccessChange.of(starts, until, hours, doors, badges, drop_badges)
        with store.database.transaction():
            if new:
                store.add_waiting([records.new_record(name)])
            store.change_access(name, change, self.settings.first_gate)

    def expire(self, name: str, last_day: str | When | None) -> None:
        self.store.expire(name, "never" if last_day is None else last_day)

    def erase(self, name: str, *, former: bool = False) -> None:
        """Removes someone and every trace of their names, for good. They stay out after a restore.

        With `former`, it erases only those who were removed, and not the person who has the name now.
        """
        self.store.erase(name, former)

    def lockouts(self) -> dict[str | None, Seconds]:
        """The wait that is left for each claimed name. None stands for attempts without a claim."""
        return lockout_waits(self.store)

    def clear_lockout(self, name: str | None = None) -> None:
        """With no name, all of them. A building's leader clears them at every door."""
        self.store.clear_lockout(name)

    def unlearn(self, name: str | None = None) -> None:
        """Forgets what the door has learnt of one member or, with no name, everything."""
        store, name = self.store, None if name is None else self.member(name).name
        with audit.change(store.database, name, "learning reset"):
            learnt.forget(store.database, name)

    def trust_clock(self) -> None:
        """Declares the clock right, although the store has records from its future."""
        with audit.change(self.store.database, None, "clock trusted"):
            require_own_clock_fault(self.store.database)
            clock.trust_clock(self.store.database)

    def log(
        self,
        *,
        name: str | None = None,
        since: str | When | None = None,
        until: str | When | None = None,
        outcome: str | None = None,
        reason: str | None = None,
        door: str | None = None,
        last: int | None = None,
        nearest: str | None = None,
    ) -> list[audit.Entry]:
        """Oldest first. A time may also be an age, such as "7d". `last` keeps only so many of the newest."""
        database, this_door = self.store.database, self.settings.first_gate
        return list(read_log(database, this_door, name, since, until, outcome, reason, door, last, nearest))

    def close(self) -> None:
        self.door.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
