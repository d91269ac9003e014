"""What most commands need: the settings, the gate, and output that treats names as text."""

import contextlib
import json
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from voicegate.building.building import Building, describe_unheard
from voicegate.gate.gate import Gate
from voicegate.system.config_file import find_config, load_settings
from voicegate.system.settings import Settings

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Name = Annotated[str, typer.Argument(help="The member's name.")]


def config_of(context: typer.Context) -> Path | None:
    return find_config(context.meta.get("config"))


def settings_of(context: typer.Context) -> Settings:
    return load_settings(config_of(context))


def gate_of(context: typer.Context) -> Gate:
    return Gate(settings_of(context))


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind like Ctrl-C, so that a relay is released and a broker told."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        yield


def tell_unheard(gate: Gate, wait: bool = True) -> None:
    """After a change at a leader: names each door that has not confirmed it, or an earlier one."""
    if sentences := describe_unheard(Building(gate).unheard(wait)):
        print(*sentences, "`voicegate building status` shows why, and when that ends.", sep="\n", flush=True)


def count_members(count: int) -> str:
    return f"{count} member{'s' * (count != 1)}"


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, allow_nan=False, default=str), flush=True)


def console(stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else 240)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    console().print(table)


def show_progress(items: Sequence[Any], title: str) -> Iterable[Any]:
    return track(items, title, console=console(stderr=True))
