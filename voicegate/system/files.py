"""Files that ship with the package, and writes that a kill cannot leave half done."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voicegate.errors import VoicegateError


def shipped(name: str) -> Path:
    """A top-level file of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "shipped" / name if (package / "shipped").is_dir() else package.parent / name


@contextmanager
def umask(mask: int) -> Iterator[None]:
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def write_atomically(path: Path, content: bytes, mode: int) -> None:
    """A file that exists keeps its owner and mode."""
    path = path.resolve()
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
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
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def write_private(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content, 0o600)
        give_to_sudo_user(path)
    except OSError as error:
        raise VoicegateError(f"Cannot write {path}: {error.strerror}; check the permissions and free space.") from error


def visible(folder: Path) -> list[Path]:
    """Its entries in order, without those that file managers and zip tools leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise VoicegateError(f"{path} exists already; choose another name.")
    require_folder_of(path)


def require_folder_of(path: Path) -> None:
    if not path.absolute().parent.is_dir() or path.is_dir():
        raise VoicegateError(f"Cannot write {path}; name a file in a folder that exists.")


def give_to_folder_owner(path: Path) -> None:
    """What root makes in the service's folder must stay readable to the service."""
    if os.geteuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def give_to_sudo_user(path: Path) -> None:
    """A private file made under sudo is for the person who typed the command."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        os.chown(path, int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1)), follow_symlinks=False)
