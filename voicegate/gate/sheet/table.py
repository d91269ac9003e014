"""This module finds the header and the rows in a CSV file as spreadsheets save it."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from voicegate.errors import SheetError

COLUMNS = ("name", "from", "until", "hours", "doors", "badge")
_OTHER_SPELLINGS = {"door": "doors", "badges": "badge", "expires": "until"}
_SEPARATORS = ",;\t|"
# These limits were chosen to be well above a sheet of all the people that a store can hold.
LARGEST_SHEET = 5_000_000
MOST_ROWS = 5000
_NOT_UTF8 = 'The sheet is not UTF-8 text; in the spreadsheet, save it as "CSV UTF-8".'
TOO_LARGE = f"A sheet is at most {LARGEST_SHEET // 10**6} MB, with {MOST_ROWS} rows; save only the members' rows."


class SheetRow(NamedTuple):
    """This is one row below the header."""

    number: int
    """This is the number that a spreadsheet shows beside the row."""
    cells: dict[str, str]
    """By column, each cell that is not empty."""
    has_surplus: bool
    """Whether it has text beyond the header's last column, as after a separator that was not quoted."""


@dataclass(frozen=True)
class SheetTable:
    """This is the part of a file that a sheet is read from."""

    columns: list[str]
    ignored_columns: list[str]
    rows: list[SheetRow]


def read_sheet(path: Path) -> bytes:
    """Returns a file's bytes, but only as many as it takes to see that it is too large."""
    try:
        with path.open("rb") as file:
            return file.read(LARGEST_SHEET + 1)
    except OSError as error:
        raise SheetError(f"Cannot read {path}: {error.strerror}; check the path and its permissions.") from error


def read_table(content: bytes) -> SheetTable:
    """Raises `SheetError` unless the bytes are UTF-8 text with a header that has a column `name`."""
    if len(content) > LARGEST_SHEET:
        raise SheetError(TOO_LARGE)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SheetError(_NOT_UTF8) from None
    if "\0" in text:  # as in UTF-16
        raise SheetError(_NOT_UTF8)
    headers = {separator: _best_header(text, separator) for separator in _SEPARATORS}
    separator = max(headers, key=lambda each: _fit(headers[each][1]))
    header_number, header = headers[separator]
    if not header:
        raise SheetError(f"The sheet has no header; give it the column name, and any of {', '.join(COLUMNS[1:])}.")
    columns = list(map(_column, header))
    if twice := [column for column, count in Counter(columns).items() if column in COLUMNS and count > 1]:
        raise SheetError(f"The sheet has two columns for {twice[0]}; keep one.")
    rows = []
    for number, cells in _records(text, separator, strict=True):
        known = {column: cell for column, cell in zip(columns, cells, strict=False) if column in COLUMNS and cell}
        if number > header_number and known and list(map(_column, cells)) != columns:
            rows.append(SheetRow(number, known, any(cells[len(columns) :])))
        if len(rows) > MOST_ROWS:
            raise SheetError(TOO_LARGE)
    ignored = [title for title in header if title and _column(title) not in COLUMNS]
    return SheetTable([column for column in columns if column in COLUMNS], ignored, rows)


def _records(text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """With `strict`, a quotation mark that is never closed is an error. Otherwise it would swallow the later rows."""
    number = 0
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        if strict:
            raise SheetError(f"Row {number + 1} is not CSV ({error}); check its quotation marks.") from error


def _column(title: str) -> str:
    title = title.casefold().removesuffix(":").strip()
    return _OTHER_SPELLINGS.get(title, title)


def _fit(cells: list[str]) -> tuple[int, int]:
    """Rates a row as the header: by how many columns it names, and then by how many it has."""
    named = {*map(_column, cells)}.intersection(COLUMNS)
    return (len(named), len(cells)) if "name" in named else (0, 0)


def _best_header(text: str, separator: str) -> tuple[int, list[str]]:
    """Returns the number and the cells of the first row that names the most columns, or no cells if none has `name`."""
    best: tuple[int, list[str]] = 0, []
    for number, cells in _records(text, separator, strict=False):
        if number > 100:  # No title takes more rows than this.
            break
        if _fit(cells)[0] > _fit(best[1])[0]:
            best = number, cells
    return best
