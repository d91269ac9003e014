"""This module encrypts and decrypts backups in the age format, and keeps a folder of the latest ones.

The box holds only the public half of the key, so whoever takes a backup's disk, or the box as well, cannot read it.
"""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyrage

from voicegate.errors import ConfigError, KeyNeeded, StoreError
from voicegate.system.config_file import write_changes
from voicegate.system.files import require_new, write_private

_AGE_HEADER = b"age-encryption.org/"
_LARGEST_KEY_FILE = 1_000_000
_DATED_NAME = re.compile(r"voicegate-\d{8}T\d{6}Z\.db(\.age)?")


def make_key(path: Path, config: Path) -> None:
    """Writes a new secret key to `path`, and its public half to the config, so that later backups are encrypted."""
    require_new(path)
    secret = pyrage.x25519.Identity.generate()
    write_private(path, f"# This key opens voicegate's backups for {secret.to_public()}\n{secret}\n".encode())
    try:
        write_changes(config, {("store", "backup_key"): str(secret.to_public())})
    except (OSError, ConfigError):
        path.unlink()
        raise


def encrypted(content: bytes, public_key: str) -> bytes:
    try:
        return bytes(pyrage.encrypt(content, [pyrage.x25519.Recipient.from_str(public_key)]))
    except pyrage.RecipientError as error:
        raise ConfigError("[store] backup_key is damaged; run `voicegate backup-key FILE` for a new one.") from error


@contextmanager
def decrypted(path: Path, key: Path | None) -> Iterator[Path]:
    """Provides the path of a backup in the clear. For an encrypted one, that is a private file for the block."""
    if not (path.is_file() and _starts_with(path, _AGE_HEADER)):
        yield path
        return
    if key is None:
        raise KeyNeeded(
            "bad_copy", f"{path} is an encrypted backup; restore it with the key that `voicegate backup-key` wrote."
        )
    with tempfile.TemporaryDirectory() as folder:
        try:
            with key.open("rb") as file:
                found = re.findall(rb"AGE-SECRET-KEY-\w+", file.read(_LARGEST_KEY_FILE))
            secrets = (pyrage.x25519.Identity.from_str(each.decode()) for each in found)
            pyrage.decrypt_file(str(path), str(clear := Path(folder, "backup")), list(secrets))
        except (pyrage.IdentityError, pyrage.DecryptError, OSError) as error:
            message = f"{key} does not open {path} ({error}); use the key that it was made for, or another copy."
            raise StoreError("bad_copy", message) from error
        yield clear


def _starts_with(path: Path, header: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(header)) == header
    except OSError as error:
        raise StoreError("bad_copy", f"Cannot read {path}: {error.strerror}; check its permissions.") from error


def require_folder(folder: Path) -> None:
    """The folder is never made here, because it may be on a disk that is not mounted."""
    if not folder.is_dir():
        raise ConfigError(f"The folder {folder} of [store] backups is missing; create it, or mount its disk.")


def dated_path(folder: Path, is_encrypted: bool) -> Path:
    """Returns the path for a backup that is made now. The names sort by age, since they are in UTC."""
    return folder / f"voicegate-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.db{'.age' * is_encrypted}"


def dated_backups(folder: Path) -> list[Path]:
    """Returns the folder's backups that `dated_path` named, oldest first."""
    return sorted(path for path in folder.glob("voicegate-*") if _DATED_NAME.fullmatch(path.name))


def rotate(newest: Path, keep: int) -> None:
    """Deletes all but `keep` backups. The newest is kept even if a wrong clock has given it an old name."""
    older = [path for path in dated_backups(newest.parent) if path != newest]
    for path in older[: max(len(older) - (keep - 1), 0)]:
        path.unlink()
