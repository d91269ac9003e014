"""This module gives a command its settings and its gate, and holds the options that several commands take."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from voicegate.errors import VoicegateError
from voicegate.system.config_file import find_config, load_settings
from voicegate.system.settings import Mode, Settings

if TYPE_CHECKING:
    from voicegate.gate.gate import Gate
    from voicegate.gate.register import Register

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
claim_option = click.option("--claim", metavar="NAME", help="Check against this member alone.")
starts_option = click.option("--from", "starts", metavar="WHEN", help='YYYY-MM-DD, "YYYY-MM-DD HH:MM" or now.')
until_option = click.option("--until", metavar="WHEN", help="Likewise; never lifts it. A date includes that day.")
hours_option = click.option(
    "--hours",
    multiple=True,
    metavar="SPAN",
    help='As in "Mon-Fri 22:00-06:00", or always. Repeat it; they replace the old hours.',
)


def config_of(context: click.Context) -> Path | None:
    """Returns the config file that `--config` names, or else the one that is found without it, if there is any."""
    return find_config(context.meta.get("config"))


def settings_of(context: click.Context, default_mode: Mode = "listen") -> Settings:
    """Returns the settings of the gate that `--gate` names, or else of the box's first."""
    return load_settings(config_of(context), default_mode).for_gate(context.meta.get("gate"))


def open_register(context: click.Context) -> "Register":
    """Opens the members and the log, for a command that handles no audio and so need not load that code."""
    from voicegate.gate.register import Register

    return Register(settings_of(context))


def open_gate(context: click.Context) -> "Gate":
    # The import is late, so that commands which only talk to a running gate do not load the recognition code.
    from voicegate.gate.gate import Gate

    return Gate(settings_of(context))


def file_named_after(name: str, suffix: str) -> Path:
    """Returns a file in the current folder. Only letters and digits are kept, so a name cannot act as a path."""
    return Path("".join(letter if letter.isalnum() else "-" for letter in name) + suffix)


@contextlib.contextmanager
def hinting(kind: type[VoicegateError], hint: str) -> Iterator[None]:
    """Adds a command's own options to an error of the library, which knows nothing of them."""
    try:
        yield
    except kind as error:
        raise VoicegateError(f"{error} {hint}") from error


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """Runs a block until Ctrl-C, SIGTERM or SIGHUP, and then leaves it without an error.

    All three unwind the stack, so that clean-up code runs: the lock releases its relay, and the bridge tells its
    broker.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        yield
