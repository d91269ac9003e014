"""These functions print messages, JSON, tables and progress. A name is always printed as text, never as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.progress import track
from rich.table import Table

_PIPED_WIDTH = 240
"""Piped output has no width of its own. This one was chosen to keep a table's row on one line, for grep."""


def count_members(count: int) -> str:
    return f"{count} member{'s' * (count != 1)}"


def print_note(message: str) -> None:
    """Prints to standard error, so that the message does not mix with results that a program reads."""
    print(message, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, allow_nan=False, default=str), flush=True)


def print_json_list(items: Iterable[object]) -> None:
    """Prints what `print_json` would for a list, without holding all of it."""
    print("[", end="")
    for number, item in enumerate(items):
        print(", " * bool(number), json.dumps(item, ensure_ascii=False, allow_nan=False), sep="", end="")
    print("]", flush=True)


def rich_console(stderr: bool = False) -> Console:
    """Returns a Rich console that interprets nothing in its text, because a name may look like markup or an emoji."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    rich_console().print(table)


def show_progress(items: Sequence[Any], title: str) -> Iterable[Any]:
    """Yields the items, and draws a progress bar on standard error as they are used."""
    return track(items, title, console=rich_console(stderr=True))
