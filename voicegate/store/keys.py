"""This module stores the gate's CURVE key, the keys of the clients that may subscribe, and those that were revoked."""

from collections.abc import Iterable

import zmq

from voicegate.errors import VoicegateError
from voicegate.protocol.names import clean_name, name_key, new_name
from voicegate.store import audit
from voicegate.store.database import Database

GATE_SECRET = "curve_secret"
CONSOLE_PASSWORD = "console_password"


def allowed_clients(database: Database) -> dict[str, str]:
    """Returns the public key of each client, by name."""
    return dict(database.query("SELECT name, public_key FROM clients ORDER BY key"))


def add_client(database: Database, name: str) -> dict[str, str]:
    """Makes a key pair for a client, and returns the content of its key file. The store keeps only the public half."""
    public, secret = (key.decode() for key in zmq.curve_keypair())
    with audit.change(database, None, f"key added: {new_name(name)}"):
        if database.query("SELECT 1 FROM clients WHERE key = ?", [name_key(name)]):
            raise VoicegateError(f"A key named {name!r} exists; revoke it first, or choose another name.")
        gate_secret = database.setting(GATE_SECRET) or zmq.curve_keypair()[1].decode()
        database.set_setting(GATE_SECRET, gate_secret)
        database.query("INSERT INTO clients VALUES (?, ?, ?)", [name_key(name), clean_name(name), public])
    return {"gate_public": zmq.curve_public(gate_secret.encode()).decode(), "public": public, "secret": secret}


def revoke_client(database: Database, name: str) -> None:
    with audit.change(database, None, f"key revoked: {clean_name(name)}"):
        if not (rows := database.query("DELETE FROM clients WHERE key = ? RETURNING public_key", [name_key(name)])):
            raise VoicegateError(f"There is no key named {name!r}; `voicegate keys list` shows them.")
        database.query_each("INSERT OR IGNORE INTO revoked_clients VALUES (?)", rows)


def revoked_clients(database: Database) -> list[str]:
    """Returns the public key of every client that was ever revoked."""
    return [key for (key,) in database.query("SELECT public_key FROM revoked_clients")]


def revoke_public_keys(database: Database, public_keys: Iterable[str]) -> list[str]:
    """Takes over revocations that a backup or a follower knows. Returns the names of the clients that this cuts off."""
    database.query_each("INSERT OR IGNORE INTO revoked_clients VALUES (?)", ([key] for key in public_keys))
    rows = database.query("DELETE FROM clients WHERE public_key IN revoked_clients RETURNING name")
    return [name for (name,) in rows]


def restore(backup: Database, store: Database) -> bool:
    """Takes a backup's keys and console password, but only into a store that has none, and never a revoked key.

    Returns whether it took the password.
    """
    if not store.setting(GATE_SECRET) and (secret := backup.setting(GATE_SECRET)):
        store.set_setting(GATE_SECRET, secret)
        clients = backup.query("SELECT key, name, public_key FROM clients")
        store.query_each("INSERT OR IGNORE INTO clients VALUES (?, ?, ?)", clients)
    revoke_public_keys(store, revoked_clients(backup))
    if store.setting(CONSOLE_PASSWORD) or not (hashed := backup.setting(CONSOLE_PASSWORD)):
        return False
    store.set_setting(CONSOLE_PASSWORD, hashed)
    return True
