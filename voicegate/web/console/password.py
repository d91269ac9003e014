"""This module sets and checks the console's one password. The store holds its Argon2 hash, and there is no default."""

import threading
import unicodedata

import argon2

from voicegate.errors import VoicegateError
from voicegate.gate.gate import Gate
from voicegate.store import audit
from voicegate.store.keys import CONSOLE_PASSWORD

MIN_PASSWORD_LENGTH = 10
"""This was chosen to rule out most single words. `throttle.py` limits how fast anyone can guess."""
MAX_PASSWORD_LENGTH = 200
"""This was chosen to leave room for any passphrase."""
_hasher = argon2.PasswordHasher()
_one_at_a_time = threading.Lock()
"""Checking a password takes 64 MB, so many checks at once could use up the memory of a small machine."""


def _normalise(password: str) -> str:
    """Removes differences between keyboards, which may compose an accent differently or add a space."""
    return unicodedata.normalize("NFKC", password).strip()


def set_password(gate: Gate, password: str) -> None:
    """Stores the hash of a new password. That ends every session, because each is tied to the old hash."""
    if not MIN_PASSWORD_LENGTH <= len(password := _normalise(password)) <= MAX_PASSWORD_LENGTH:
        raise VoicegateError(
            f"A password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters; a few words make a good one."
        )
    if not password.isprintable():
        raise VoicegateError("That password holds characters that cannot be typed into a page; give plain UTF-8 text.")
    hashed, database = _hasher.hash(password), gate.door.members(create=True).database
    with database.transaction():
        database.set_setting(CONSOLE_PASSWORD, hashed)
        audit.record(database, "change", None, "console password set")


def stored_hash(gate: Gate) -> str:
    """Returns the password's hash, or raises `VoicegateError` if no password has been set."""
    if hashed := gate.store.database.setting(CONSOLE_PASSWORD):
        return hashed
    raise VoicegateError("The console has no password yet; set one with `voicegate console password`.")


def verify_password(hashed: str, password: str) -> bool:
    """Returns whether the password fits the hash. A damaged hash fits no password."""
    with _one_at_a_time:
        try:
            return _hasher.verify(hashed, _normalise(password))
        except (argon2.exceptions.VerificationError, ValueError):
            return False
