"""Backups, exports, and taking members from either."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from voicegate.errors import AlreadyEnrolled, ConfigError, MemberError, ModelError, StoreError
from voicegate.gate import backup_files
from voicegate.gate.door import StoredDoor
from voicegate.gate.models import best_model_among
from voicegate.store import audit, copies, doors, models, salvage, transfer
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.system.files import require_new, write_private
from voicegate.system.settings import Settings


def backup(door: StoredDoor, path: Path) -> None:
    """Copies the whole store to a new file, which is encrypted if the settings have a key."""
    require_new(path)
    database, key = door.members().database, door.settings.store.backup_key
    if database.inode is None:
        message = f"There is no store in {door.settings.store.dir}; for the service's store, use sudo."
        raise StoreError("store_absent", message)
    with suppress(StoreError):  # A store that cannot be written to needs its backup most.
        audit.drop_old(database)
    content = copies.backup(database)
    write_private(path, backup_files.encrypted(content, key) if key else content)


def backup_with_rotation(door: StoredDoor) -> Path:
    """Adds a dated backup to the folder `[store] backups`, deletes the oldest ones there, and returns its path."""
    store = door.settings.store
    if store.backups is None:
        raise ConfigError("Name a file for the backup, or set [store] backups to a folder.")
    backup_files.require_folder(store.backups)
    backup(door, path := backup_files.dated_path(store.backups, bool(store.backup_key)))
    if door.members().all():  # The backups of a store that was lost must not give way to those of its empty successor.
        backup_files.rotate(path, store.backups_kept)
    return path


def _open_copy(path: Path, key: Path | None) -> Members:
    with backup_files.decrypted(path, key) as clear:
        return copies.open_copy(clear, shown_as=path)


def export(door: StoredDoor, path: Path, names: Sequence[str]) -> list[str]:
    require_new(path)
    members = door.members()
    if not (names := list(names) or [member.name for member in members.all()]):
        raise MemberError("Nobody is enrolled, so there is nothing to export.")
    write_private(path, copies.export(members, names, door.settings.first_gate))
    return names


def _require_usable(source: Members, settings: Settings) -> None:
    """Refuses a copy with a member whose models are all missing here, since that member could not get in."""
    stored = models.in_use(source.database)
    for member in {member.models: member for member in source.all()}.values():
        try:
            best_model_among(settings, [each for each in stored if each.name in member.models])
        except ModelError as error:
            raise ModelError(f"{member.name!r} of {source.database.path} cannot be used here. {error}") from error


def import_members(door: StoredDoor, path: Path, replace: bool, readmit: Iterable[str]) -> transfer.Transfer:
    doors.require_own_members(door.members().database)
    source = _open_copy(path, None)
    with source.database:
        if not source.all():
            raise MemberError(f"{path} holds no members; export again.")
        _require_usable(source, door.settings)
        target = door.members(create=True)
        return transfer.import_members(source, target, door.settings.first_gate, replace, readmit)


def restore(
    settings: Settings,
    path: Path,
    replace: bool,
    readmit: Iterable[str],
    actor: str | None = None,
    key: Path | None = None,
) -> transfer.Transfer:
    """Restores into the store that the settings name. A corrupt store is first rebuilt from what can be read of it."""
    source = _open_copy(path, key)
    with source.database:
        _require_usable(source, settings)
        set_aside = salvage.rebuild(settings.store.dir) if salvage.is_corrupt(settings.store.dir) else None
        with Database.of(settings.store, create=True) as database:
            database.actor, target = actor, Members(database)
            is_export = audit.is_blank(source.database)
            if not set_aside:
                doors.require_own_members(database)
                present = len(target.all())
                if present and is_export:
                    raise MemberError(
                        f"{path} is an export, not a backup; use `voicegate import`, which erases nobody."
                    )
                if present and not replace:
                    raise AlreadyEnrolled(
                        f"The store's members ({present}) would be overwritten; ask to replace them if you mean that."
                    )
            done = transfer.restore(
                source,
                target,
                settings.first_gate,
                readmit,
                erase_others=replace and not is_export,
                was_salvaged=bool(set_aside),
            )
    done.set_aside = set_aside
    return done
