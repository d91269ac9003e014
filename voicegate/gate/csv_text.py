"""This module writes CSV in which a spreadsheet runs no cell as a formula, and reads such a cell back."""

import csv
import re
from collections.abc import Iterable, Iterator

_LIKE_A_FORMULA = re.compile(r"'*[=+@-]")
"""Text that starts with apostrophes matches too, so that it differs from a formula that has been guarded with one."""


class _LineReturner:
    """`csv.writer` returns whatever its file's `write` does, so with this as its file it returns each line."""

    def write(self, line: str) -> str:
        return line


def as_csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Yields a line for each row, as it is needed."""
    writer = csv.writer(_LineReturner())
    for row in rows:
        yield writer.writerow(
            f"'{cell}" if isinstance(cell, str) and _LIKE_A_FORMULA.match(cell) else cell for cell in row
        )


def without_formula_guard(cell: str) -> str:
    return cell.removeprefix("'") if _LIKE_A_FORMULA.match(cell) else cell
