"""Reads the audit log, and puts its entries into words and into CSV."""

import itertools
import math
import re
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, get_args

from voicegate.errors import MemberError, VoicegateError
from voicegate.gate.csv_text import as_csv_lines
from voicegate.protocol.names import name_key
from voicegate.store import audit, records
from voicegate.store.access import as_list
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
    name: str | Iterable[str] | None = None,
    since: str | When | None = None,
    until: str | When | None = None,
    outcome: str | None = None,
    reason: str | None = None,
    door: str | None = None,
    last: int | None = None,
    nearest: str | Iterable[str] | None = None,
) -> Iterator[audit.Entry]:
    """Checks the filters at once, and then reads the entries as they are used, oldest first."""
    if outcome and outcome.lower() not in OUTCOMES:
        raise VoicegateError(f"There is no outcome {outcome!r}; choose from {', '.join(OUTCOMES)}.")
    start, end = _moment(since, False) if since else 0, _moment(until, True) if until else math.inf
    given = {"kind": outcome, "what": reason, "door": door}
    wanted = {column: [value] for column, value in given.items() if value}
    if nearest:
        wanted["nearest"] = as_list(nearest)
    if door and door.casefold() == this_door.casefold():
        wanted["door"].append(HERE)
    found: Iterable[audit.Entry] = (
        audit.stream(database, name, start, end, **wanted)
        if last is None
        else audit.entries(database, name, start, end, last, **wanted)
    )
    return (entry._replace(door=entry.door or this_door) for entry in found)


def names_like(database: Database, text: str) -> list[str]:
    """Returns the names that a search means: the one that it spells out, all that hold it, or its later form."""
    key, people = name_key(text), records.people(database).values()
    known = {*audit.names(database), *(record.name.value for record in people)}
    found = [name for name in known if key in name_key(name)]
    found = found or [record.name.value for record in people if record.had_name(text)]
    return [text] if not found or key in map(name_key, found) else found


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


def as_line(entry: audit.Entry, show_door: bool) -> str:
    """Puts an entry into one line, for people."""
    details = filter(
        None, [entry.what, *explanation(entry), entry.live and "live", entry.actor and f"by {entry.actor}"]
    )
    where = f"{entry.door:12}  " if show_door else ""
    return f"{readable_time(entry.time)}  {where}{entry.kind:6}  {entry.name or '-':16}  {', '.join(map(str, details))}"


def as_csv(entries: Iterable[audit.Entry]) -> Iterator[str]:
    """Yields the header and then a line for each entry."""
    return as_csv_lines(itertools.chain([audit.Entry._fields], (as_row(entry).values() for entry in entries)))
