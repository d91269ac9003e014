"""This module turns one person's access into the cells of a sheet, and such cells back into a change."""

import re
from collections.abc import Collection
from datetime import datetime

from dateutil import parser

from voicegate.errors import MemberError
from voicegate.protocol.names import name_key
from voicegate.store.access import EVERY_BADGE, AccessChange
from voicegate.store.doors import describe
from voicegate.store.merge import MemberRecord
from voicegate.store.permit import When, show_when

NO_BADGE = "none"
_WORDS_FOR_A_DATE = ("always", "never", "now")
_PROBES = (datetime(2000, 1, 1, 0, 0), datetime(2004, 3, 3, 3, 0))
"""A date is read with each of these as the default for what it leaves out. The two results then show what that was."""


def cells_of(record: MemberRecord, this_door: str) -> dict[str, str]:
    """Returns a person's row, by column. A cell is empty where they have no limit."""
    permit, doors = record.permit, record.doors.value
    return {
        "name": record.name.value,
        "from": show_when(permit.starts) if permit.starts else "",
        "until": show_when(permit.expires) if permit.expires else "",
        "hours": "; ".join(record.hours.value),
        "doors": "" if doors is None else "; ".join(door or this_door for door in doors) or describe(doors, this_door),
        "badge": "; ".join(record.badges.value),
    }


def change_from(cells: dict[str, str], door_keys: Collection[str]) -> AccessChange:
    """Reads cells that are not empty. Raises `MemberError` for one that is unreadable or ambiguous."""
    badges = _badges(cells["badge"]) if "badge" in cells else None
    return AccessChange(
        starts=_date(cells["from"]) if "from" in cells else None,
        until=_date(cells["until"]) if "until" in cells else None,
        # A comma parts two spans only after a time. Between days it is part of one.
        hours=_split(r"[;\n]|(?<=\d),", cells["hours"]) if "hours" in cells else None,
        doors=_doors(cells["doors"], door_keys) if "doors" in cells else None,
        badges=badges or (),
        drop_badges=() if badges is None else [EVERY_BADGE],
    )


def _split(separator: str, cell: str) -> list[str]:
    return [part.strip() for part in re.split(separator, cell) if part.strip()]


def _date(cell: str) -> str | When:
    """With dots the day comes first, and after a year the month does. Any other order must be clear from the date."""
    if cell.lower() in _WORDS_FOR_A_DATE:
        return cell
    is_year_first, is_dotted = re.match(r"\d{4}", cell), re.match(r"\d\d?\. ?\d\d?\.", cell)
    orders = [False] if is_year_first else [True] if is_dotted else [True, False]
    try:
        readings = {_read_date(cell, day_first) for day_first in orders}
        if re.match(r"\d\d[-/]\d\d[-/]\d\d\b", cell):  # some countries put even a year of two digits first
            readings.add(_read_date(cell, day_first=False, year_first=True))
    except (ValueError, OverflowError):
        raise MemberError(f"{cell[:40]!r} is not a whole date; write it as 2027-12-31 or 31.12.2027.") from None
    if len(readings) > 1:
        choices = " or ".join(sorted(map(show_when, readings)))
        raise MemberError(f"{cell!r} could be {choices}; write the one that you mean in that way.")
    return readings.pop()


def _read_date(text: str, day_first: bool, year_first: bool = False) -> When:
    one, other = (
        parser.parse(text[:60], default=probe, dayfirst=day_first, yearfirst=year_first, tzinfos=_zone)
        for probe in _PROBES
    )
    if one.date() != other.date() or one.year < 1000:
        raise ValueError
    return one if one == other else one.date()


def _zone(name: str | None, offset: int | None) -> int | None:
    """Refuses the name of a zone without its offset, which dateutil would otherwise drop."""
    if name and offset is None:
        raise ValueError
    return offset


def _doors(cell: str, door_keys: Collection[str]) -> list[str]:
    """A separator parts two doors, unless it is within a door's own name."""
    parts = [cell] if "\n" not in cell and len(cell) <= 64 and name_key(cell) in door_keys else _split(r"[;\n]", cell)
    names = [name for part in parts for name in ([part] if name_key(part) in door_keys else _split(",", part))]
    if not names:
        raise MemberError(f"{cell!r} names no door; write their names, or all.")
    return names


def _badges(cell: str) -> list[str]:
    if cell.lower() == NO_BADGE:
        return []
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+|\d{1,3}([.,]\d{3})+", cell, re.IGNORECASE):
        raise MemberError(f"The spreadsheet has turned a badge into the figure {cell}; make that column text.")
    if not (numbers := _split(r"[;,\n]", re.sub(r"^(\d+)[.,]00?$", r"\1", cell.removeprefix("'")))):
        raise MemberError(f"{cell!r} names no badge; write its number, or {NO_BADGE}.")
    return numbers
