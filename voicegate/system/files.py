"""This module finds the files that ship with the package, and writes files atomically and with the right owner."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voicegate.errors import VoicegateError


def shipped_file(name: str) -> Path:
    """Returns the path of a top-level file of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "shipped" / name if (package / "shipped").is_dir() else package.parent / name


@contextmanager
def umask(mask: int) -> Iterator[None]:
    """Sets the umask for the block. It applies to every thread of the process meanwhile."""
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def write_atomically(path: Path, content: bytes, mode: int) -> None:
    """Writes a file so that a kill cannot leave it half written. A file that exists keeps its owner and its mode."""
    path = path.resolve()
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            if path.exists():
                before = path.stat()
                mode = stat.S_IMODE(before.st_mode)
                if os.geteuid() == 0:
                    os.fchown(descriptor, before.st_uid, before.st_gid)
            os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_private(path: Path, content: bytes) -> None:
    """Writes a secret for the person who typed the command. Only they can read a new file."""
    try:
        write_atomically(path, content, 0o600)
        give_to_sudo_user(path)
    except OSError as error:
        raise VoicegateError(f"Cannot write {path}: {error.strerror}; check the permissions and free space.") from error


def visible_entries(folder: Path) -> list[Path]:
    """Returns a folder's entries in order, without the hidden ones that file managers and zip tools leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def require_new(path: Path) -> None:
    """Refuses a path that exists already, or whose folder does not."""
    if os.path.lexists(path):
        raise VoicegateError(f"{path} exists already; choose another name.")
    require_folder_of(path)


def require_folder_of(path: Path) -> None:
    """Refuses a path that is a folder itself, or whose folder does not exist."""
    if not path.absolute().parent.is_dir() or path.is_dir():
        raise VoicegateError(f"Cannot write {path}; name a file in a folder that exists.")


def give_to_folder_owner(path: Path) -> None:
    """Under root, gives a file to its folder's owner, so that the service can read what root makes in its folder."""
    if os.geteuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def give_to_sudo_user(path: Path) -> None:
    """Under sudo, gives a file to the person who typed the command, who could otherwise not read it."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        os.chown(path, int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1)), follow_symlinks=False)
