"""The gate's CURVE key and the clients that may connect."""

import zmq

from voicegate.access.names import clean_name, name_key, new_name
from voicegate.errors import VoicegateError
from voicegate.store import audit
from voicegate.store.database import Database

GATE_SECRET = "curve_secret"
CONSOLE_PASSWORD = "console_password"


def allowed_clients(database: Database) -> dict[str, str]:
    """The public key of each client, by name."""
    return dict(database.query("SELECT name, public_key FROM clients ORDER BY key"))


def add_client(database: Database, name: str) -> dict[str, str]:
    """Returns the content of the client's key file. The store keeps only the public half."""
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
        if not database.query("DELETE FROM clients WHERE key = ? RETURNING 1", [name_key(name)]):
            raise VoicegateError(f"There is no key named {name!r}; `voicegate keys list` shows them.")
