"""The `keys` commands manage the clients that may subscribe to the gate over CURVE, ZeroMQ's encryption."""

import json
from pathlib import Path

import click

from voicegate.cli.common import file_named_after, open_gate
from voicegate.cli.output import print_table
from voicegate.store import keys
from voicegate.system.files import require_new, write_private


@click.group(no_args_is_help=False)
def app() -> None:
    """Manage the clients that may subscribe over CURVE."""


client_argument = click.argument("name", help="The client's name.")


@app.command()
@client_argument
@click.argument("file", required=False, type=Path, help="The key file to write. By default NAME.key, here.")
@click.pass_context
def add(context: click.Context, name: str, file: Path | None) -> None:
    """Allow a new client, and write the key file that it connects with."""
    file = file or file_named_after(name, ".key")
    require_new(file)
    # The file is written inside the transaction, so that no client is allowed whose key could not be saved.
    with open_gate(context) as gate, gate.door.members(create=True).database.transaction():
        write_private(file, json.dumps(keys.add_client(gate.store.database, name), indent=1).encode())
    print(f"Wrote {file}. Move it to the client and set [subscribe] key there; it is secret.")


@app.command("list")
@click.pass_context
def list_keys(context: click.Context) -> None:
    """Show the allowed clients."""
    with open_gate(context) as gate:
        print_table(["name", "public key"], keys.allowed_clients(gate.store.database).items())


@app.command()
@client_argument
@click.pass_context
def revoke(context: click.Context, name: str) -> None:
    """Cut a client off, also from a running gate."""
    with open_gate(context) as gate:
        keys.revoke_client(gate.store.database, name)
    print(f"Revoked {name}.")
