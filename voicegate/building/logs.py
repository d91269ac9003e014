"""This module carries a follower's log to the leader, each entry once.

The leader says how far it has got, and the follower goes on from there. So neither a lost message nor a kill on either
side can skip or repeat an entry.
"""

import json
from typing import get_args

from voicegate.building.messages import LONGEST_TEXT, MOST_ENTRIES, Cursors, LogBatch, LogLine
from voicegate.errors import MemberError
from voicegate.protocol.names import clean_name
from voicegate.store import audit, doors, records
from voicegate.store.database import Database


def delivered(database: Database, cursors: Cursors) -> dict[audit.Kind, int]:
    """Returns the last serial of each kind that the leader has.

    After a restore here the same serial can be another entry, so the time must match too, or all is sent again.
    """
    serials: dict[audit.Kind, int] = {}
    for kind in get_args(audit.Kind):
        serial, when = cursors.get(kind, (0, 0.0))
        found = audit.own_from(database, kind, serial, 1)
        serials[kind] = serial if found and (found[0][0] > serial or found[0][1].time == when) else 0
    return serials


def undelivered(database: Database, cursors: Cursors) -> dict[audit.Kind, LogBatch]:
    """Returns the next batch of each kind that the leader lacks."""
    log = {}
    for kind, serial in delivered(database, cursors).items():
        if found := audit.own_from(database, kind, serial + 1, MOST_ENTRIES):
            log[kind] = LogBatch([_line(*each) for each in found], after_gap=0 < serial < found[0][0] - 1)
    return log


def _line(serial: int, entry: audit.Entry) -> LogLine:
    """Cuts an entry down to the leader's limits, because one that it refused would hold up the rest for good."""
    numbers = entry.score, entry.threshold, entry.snr, entry.speech_seconds
    score, *figures = (number if number is not None and abs(number) <= 1e12 else None for number in numbers)
    name, actor, nearest = (text and text[:256] for text in (entry.name, entry.actor, entry.nearest))
    what = entry.what[:LONGEST_TEXT]
    return LogLine(serial, max(entry.time, 0), name, what, score, entry.live, actor, nearest, *figures)


def cursors_of(database: Database, door_id: str) -> Cursors:
    """Returns, on a leader, how far a follower's log has arrived."""
    cursors: Cursors = json.loads(doors.log_cursors(database, door_id))
    return cursors


def take(database: Database, door: doors.FollowerDoor, log: dict[audit.Kind, LogBatch]) -> None:
    """Stores a follower's entries under the name that the leader has for it, whatever the door calls itself."""
    with database.transaction():
        cursors, erased = cursors_of(database, door.id), records.erased_names(database)
        for kind, batch in log.items():
            entries = [erased.anonymous(_entry(kind, line, door.name)) for line in batch.lines]
            if batch.after_gap:
                entries.insert(0, audit.Entry(entries[0].time, "alert", None, "log_gap", door=door.name))
            audit.extend(database, [entry for entry in entries if not audit.holds(database, entry)])
            cursors[kind] = batch.lines[-1].serial, batch.lines[-1].time
        doors.save_log_cursors(database, door.id, json.dumps(cursors))


def _entry(kind: audit.Kind, line: LogLine, door: str) -> audit.Entry:
    what, actor = without_control_characters(line.what), line.actor and without_control_characters(line.actor)
    explanation = _safe_name(line.nearest), line.threshold, line.snr, line.speech_seconds
    return audit.Entry(line.time, kind, _safe_name(line.name), what, line.score, line.live, door, actor, *explanation)


def _safe_name(name: str | None) -> str | None:
    try:
        return clean_name(name) if name else None
    except MemberError:
        return "\ufffd"


def without_control_characters(text: str) -> str:
    """Replaces control characters in a follower's text, which could fake another door's line on a terminal."""
    return "".join("\ufffd" if each < " " or "\x7f" <= each <= "\x9f" else each for each in text)
