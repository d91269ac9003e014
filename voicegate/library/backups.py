"""Backups, exports, and taking members from either."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from voicegate.config.settings import Settings
from voicegate.errors import AlreadyEnrolled, MemberError, StoreError
from voicegate.library.frontends import frontend_for
from voicegate.library.membership import Membership, load_roster
from voicegate.store import audit, copies, doors, removals, transfer
from voicegate.store.database import FILE_NAME, Database
from voicegate.store.members import Members
from voicegate.system.files import require_new, write_private


def backup(membership: Membership, path: Path) -> None:
    require_new(path)
    database = membership.members().database
    if database.inode is None:
        message = f"There is no store in {membership.settings.store.dir}; for the service's store, use sudo."
        raise StoreError("store_absent", message)
    write_private(path, copies.backup(database))


def export(membership: Membership, path: Path, names: Sequence[str]) -> list[str]:
    require_new(path)
    members = membership.members()
    if not (names := list(names) or [member.name for member in members.all()]):
        raise MemberError("Nobody is enrolled, so there is nothing to export.")
    write_private(path, copies.export(members, names))
    return names


def _require_usable(source: Members, settings: Settings) -> None:
    """No copy may leave a store that the gate cannot run on."""
    if identity := source.identity():
        load_roster(frontend_for(settings, identity, str(source.database.path)), source)


def import_members(membership: Membership, path: Path, replace: bool, readmit: Iterable[str]) -> transfer.Transfer:
    doors.require_own_members(membership.members().database)
    source = copies.open_copy(path)
    with source.database:
        if source.identity() is None:
            raise MemberError(f"{path} holds no members; export again.")
        transfer.require_same_frontend(source, membership.members())
        _require_usable(source, membership.settings)
        return transfer.import_members(source, membership.members(create=True), replace, readmit)


def restore(membership: Membership, path: Path, replace: bool, readmit: Iterable[str]) -> transfer.Transfer:
    doors.require_own_members(membership.members().database)
    source = copies.open_copy(path)
    with source.database:
        _require_usable(source, membership.settings)
        present = len(membership.members().all())
        if present and not audit.entries(source.database):
            raise MemberError(f"{path} is an export, not a backup; use `voicegate import`, which erases nobody.")
        if present and not replace:
            raise AlreadyEnrolled(f"The store's members ({present}) would be overwritten; add --replace to do so.")
        return transfer.restore(source, membership.members(create=True), readmit)


def set_aside_if_corrupt(settings: Settings, backup: Path) -> Path | None:
    """Clears the way for restoring `backup`, if that is sound. Returns where a corrupt store went."""
    try:
        with Database.open(settings.store.dir) as database:
            database.check_integrity()
            members = Members(database)
            for member in members.all():
                members.voiceprints(member.name)
        return None
    except StoreError as error:
        if error.name != "store_corrupt":
            raise
    source = copies.open_copy(backup)
    with source.database:
        _require_usable(source, settings)
    aside = settings.store.dir / f"corrupt-{time.time_ns()}.db"
    (settings.store.dir / FILE_NAME).rename(aside)
    (settings.store.dir / f"{FILE_NAME}-journal").unlink(missing_ok=True)
    with Database.open(settings.store.dir, create=True) as fresh:
        removals.salvage(aside, fresh)
    return aside
