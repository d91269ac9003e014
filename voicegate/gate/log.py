"""Reads the audit log, and puts its entries into words and into CSV."""

import csv
import io
import math
import re
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any, get_args

from voicegate.errors import MemberError, VoicegateError
from voicegate.store import audit
from voicegate.store.database import Database
from voicegate.store.merge import HERE
from voicegate.store.permit import When, end_of, parse_when, start_of

OUTCOMES: tuple[audit.Kind, ...] = get_args(audit.Kind)


def _moment(given: str | When, is_end: bool) -> float:
    if ago := re.fullmatch(r"(\d{1,6})([mhd])", str(given)):
        return time.time() - int(ago[1]) * {"m": 60, "h": 3600, "d": 86_400}[ago[2]]
    try:
        when = parse_when(given)
    except MemberError:
        raise VoicegateError(f"{given!r} is not a time; write YYYY-MM-DD, YYYY-MM-DDTHH:MM, 30m, 12h or 7d.") from None
    return end_of(when) if is_end else start_of(when)


def read_log(
    database: Database,
    this_door: str,
    name: str | None,
    since: str | When | None,
    until: str | When | None,
    outcome: str | None,
    reason: str | None,
    door: str | None,
    last: int | None = None,
    nearest: str | None = None,
) -> list[audit.Entry]:
    if outcome and outcome.lower() not in OUTCOMES:
        raise VoicegateError(f"There is no outcome {outcome!r}; choose from {', '.join(OUTCOMES)}.")
    start, end = _moment(since, False) if since else 0, _moment(until, True) if until else math.inf
    given = {"kind": outcome, "what": reason, "door": door, "nearest": nearest}
    wanted = {column: [value] for column, value in given.items() if value}
    if door and door.casefold() == this_door.casefold():
        wanted["door"].append(HERE)
    found = audit.entries(database, name, start, end, last, **wanted)
    return [entry._replace(door=entry.door or this_door) for entry in found]


def explanation(entry: audit.Entry) -> list[str]:
    """Phrases that tell the owner why a decision went as it did, or which members raised the door's caution."""
    if entry.kind == "change":
        return [f"most often confused with {entry.nearest}"] if entry.nearest else []
    nearest = None if entry.nearest == entry.name else entry.nearest
    return explain(nearest, entry.score, entry.threshold, entry.speech_seconds, entry.snr)


def explain(
    nearest: str | None, score: float | None, threshold: float | None, seconds: float | None, snr: float | None
) -> list[str]:
    """A phrase for each of these figures of a decision that is known."""
    against = "" if threshold is None else f" against {threshold:.1f}"
    phrases = [
        None if score is None else f"score {score:.1f}{against}",
        f"{seconds:.1f} s of speech" if seconds else None,
        None if snr is None else f"{snr:.0f} dB above the noise",
        nearest and f"nearest to {nearest}",
    ]
    return [phrase for phrase in phrases if phrase]


def readable_time(when: float) -> str:
    return datetime.fromtimestamp(when).strftime("%a %Y-%m-%d %H:%M:%S")


def as_row(entry: audit.Entry) -> dict[str, Any]:
    """For programs: the time is ISO 8601 with its offset."""
    return entry._asdict() | {"time": datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="seconds")}


def as_csv(entries: Iterable[audit.Entry]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([audit.Entry._fields, *(map(_as_text, as_row(entry).values()) for entry in entries)])
    return text.getvalue()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name such as =1+1 as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell
