"""This module keeps a quicker copy of CAM++ in the user's cache folder. Without one, the original is used.

The copy is made on the box itself, by `rewrite`, which keeps it only if it gives the original's embeddings there.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

_VERSION = 2
"""Raise this whenever `rewrite` changes what it writes."""
_FILE = "network.onnx"
_LONGEST_SECONDS = 60
"""Making a copy takes 2 s on a server. This was chosen to suit a small board, within systemd's time for a start."""


def path_for(original: Path) -> Path:
    """Returns where the copy of a network is, if there is one. Its folder is named after the original's content."""
    digest = _digest(original, original.stat().st_ctime_ns)
    return platformdirs.user_cache_path("voicegate") / f"{digest}-{_VERSION}" / _FILE


@functools.lru_cache(1)
def _digest(path: Path, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def make(original: Path) -> None:
    """Makes the copy unless it is there. Any failure leaves none, and is no fault."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if (copy := path_for(original)).exists():
            return
        copy.parent.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=copy.parent.parent) as scratch:
            (folder := Path(scratch, "copy")).mkdir()
            command = [sys.executable, "-P", "-m", f"{__package__}.rewrite", str(original), str(folder / _FILE)]
            env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[4])}
            subprocess.run(
                command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LONGEST_SECONDS, check=True
            )
            folder.rename(copy.parent)


def discard(copy: Path) -> None:
    """Deletes a copy that has proved to be damaged, so that the next start makes it again."""
    shutil.rmtree(copy.parent, ignore_errors=True)
