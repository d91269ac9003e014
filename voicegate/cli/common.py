"""This module gives a command its settings and its gate, and holds the options that several commands take."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from voicegate.errors import VoicegateError
from voicegate.system.config_file import find_config, load_settings
from voicegate.system.settings import Mode, Settings

if TYPE_CHECKING:
    from voicegate.gate.gate import Gate

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ClaimOption = Annotated[str | None, typer.Option(metavar="NAME", help="Check against this member alone.")]
StartsOption = Annotated[
    str | None, typer.Option("--from", metavar="WHEN", help='YYYY-MM-DD, "YYYY-MM-DD HH:MM" or now.')
]
UntilOption = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Likewise; never lifts it. A date includes that day.")
]
HoursOption = Annotated[
    list[str] | None,
    typer.Option(metavar="SPAN", help='As in "Mon-Fri 22:00-06:00", or always. Repeat it; they replace the old hours.'),
]

EXIT_INTERRUPTED = 130
"""Shells report a program that Ctrl-C ended as 128 plus the number of SIGINT."""


def config_of(context: typer.Context) -> Path | None:
    """Returns the config file that `--config` names, or else the one that is found without it, if there is any."""
    return find_config(context.meta.get("config"))


def settings_of(context: typer.Context, default_mode: Mode = "listen") -> Settings:
    """Returns the settings of the gate that `--gate` names, or else of the box's first."""
    return load_settings(config_of(context), default_mode).for_gate(context.meta.get("gate"))


def open_gate(context: typer.Context) -> "Gate":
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
