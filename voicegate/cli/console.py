"""The `console` commands serve the web console, and set its password and its certificate."""

import getpass
import sys
from pathlib import Path

import click

from voicegate.cli.common import config_of, open_gate, settings_of, until_stopped
from voicegate.errors import VoicegateError
from voicegate.system.config_file import user_config
from voicegate.system.memory import keep_memory_off_disk
from voicegate.web.console.app import run_console
from voicegate.web.console.password import MAX_PASSWORD_LENGTH, set_password
from voicegate.web.console.tls import is_local, own_names, read_pair, self_signed, set_up_tls, url_of


@click.group(invoke_without_command=True)
@click.pass_context
def console(context: click.Context) -> None:
    """Serve the web console: doors, members, enrolment and the log."""
    if context.invoked_subcommand is None:
        settings = settings_of(context)
        keep_memory_off_disk()  # The console handles audio, which must not reach the disk.
        with until_stopped():
            run_console(settings)


def _read_password() -> str:
    if not sys.stdin.isatty():
        # A character takes up to 4 bytes, so this is enough for `set_password` to see that a line is too long.
        return sys.stdin.buffer.readline(8 * MAX_PASSWORD_LENGTH).decode("utf-8-sig", "surrogateescape")
    try:
        first, second = getpass.getpass("New password: "), getpass.getpass("Once more: ")
    except EOFError:
        raise click.Abort from None
    if first != second:
        raise VoicegateError("The two passwords differ, so nothing was changed; try again.")
    return first


@console.command()
@click.pass_context
def password(context: click.Context) -> None:
    """Set the password, and sign everyone out. It is asked for, or else is the first line of standard input."""
    with open_gate(context) as gate:
        set_password(gate, _read_password())
    print("The console's password is set. Anyone who was signed in is signed out.")


@console.command()
@click.option("--name", "names", multiple=True, help="A further name that the console is reached by. Repeat it.")
@click.option("--cert", type=Path, metavar="FILE", help="Copy this certificate, and make none.")
@click.option("--key", type=Path, metavar="FILE", help="That certificate's key.")
@click.pass_context
def tls(context: click.Context, names: tuple[str, ...], cert: Path | None, key: Path | None) -> None:
    """Make a certificate, and open the console to the network over HTTPS."""
    if bool(cert) != bool(key) or (cert and names):
        raise VoicegateError("Give --cert together with --key, and then no --name.")
    settings, config = settings_of(context), config_of(context) or user_config()
    pair = read_pair(cert, key) if cert and key else self_signed([*(names), *own_names(settings.console)])
    installed = set_up_tls(config, settings, *pair)
    print(f"Set [console] host, cert_file and key_file in {config}.")
    print("Restart the console (for the service: `sudo systemctl restart voicegate-console`), and open:")
    for name in [name for name in installed.names if not is_local(name)] or ["localhost"]:
        print(f"    {url_of(name, settings.console.port, secure=True)}")
    if not cert:
        print("A browser warns of a certificate that it does not know. Go on if it shows this SHA-256 fingerprint:")
        print(f"    {installed.fingerprint}")
