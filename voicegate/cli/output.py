"""These functions print messages, JSON and tables."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len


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


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row on one line, for grep. The columns are as wide as a terminal shows their text."""
    table = [["" if cell is None else str(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )
