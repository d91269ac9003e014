"""The console's one password. The store holds its argon2 hash, and there is no default."""

import threading
import unicodedata

import argon2

from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.store import audit
from voicegate.store.keys import CONSOLE_PASSWORD

SHORTEST, LONGEST = 10, 200
_hasher = argon2.PasswordHasher()
_one_at_a_time = threading.Lock()  # a hash takes 64 MB


def _plain(password: str) -> str:
    """A phone and a terminal may compose an accent differently, and a phone's keyboard may add a space."""
    return unicodedata.normalize("NFKC", password).strip()


def set_password(gate: Gate, password: str) -> None:
    if not SHORTEST <= len(password := _plain(password)) <= LONGEST:
        raise VoicegateError(f"A password has {SHORTEST} to {LONGEST} characters; a few words make a good one.")
    if not password.isprintable():
        raise VoicegateError("That password holds characters that cannot be typed into a page; give plain UTF-8 text.")
    hashed, database = _hasher.hash(password), gate.door.members(create=True).database
    with database.transaction():
        database.set_setting(CONSOLE_PASSWORD, hashed)
        audit.record(database, "change", None, "console password set")


def stored_hash(gate: Gate) -> str:
    if hashed := gate.store.database.setting(CONSOLE_PASSWORD):
        return hashed
    raise VoicegateError("The console has no password yet; set one with `voicegate console password`.")


def is_right(hashed: str, password: str) -> bool:
    with _one_at_a_time:
        try:
            return _hasher.verify(hashed, _plain(password))
        except (argon2.exceptions.VerificationError, ValueError):
            return False
