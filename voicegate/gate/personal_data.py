"""This module gathers all that a store holds on one person, in words that can be given to them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from voicegate.errors import MemberError
from voicegate.gate.door import StoredDoor
from voicegate.gate.lockouts import lockout_waits
from voicegate.gate.log import as_line, readable_time
from voicegate.protocol.names import clean_name, name_key
from voicegate.recognition.digits.own.codebook import DigitCodebooks
from voicegate.store import audit, doors, learnt, lockouts, records
from voicegate.store.members import Members
from voicegate.store.merge import MemberRecord


@dataclass(frozen=True)
class PersonalData:
    """This is all that a store holds on one person. It names nobody else."""

    name: str
    facts: dict[str, str]
    """Each has a heading and a text."""
    log: list[audit.Entry]
    nearest_to: list[audit.Entry]
    """In these entries someone's voice came nearest to theirs. It need not have been they who spoke."""

    @property
    def sections(self) -> dict[str, list[audit.Entry]]:
        """The two lists of entries, under their headings."""
        return {"The log": self.log, "Voices that came nearest to theirs, and may have been anyone's": self.nearest_to}

    def as_text(self) -> str:
        lines = [f"What voicegate holds on {self.name}", ""]
        lines += [f"{heading}: {text}".replace("\n", "\n    ") for heading, text in self.facts.items()]
        for heading, entries in self.sections.items():
            lines += ["", f"{heading}:", *([as_line(entry, show_door=True) for entry in entries] or ["Nothing."])]
        return "\n".join(lines) + "\n"


def personal_data(door: StoredDoor, name: str, former: bool = False) -> PersonalData:
    """Finds someone who is enrolled, waiting or removed. Raises `MemberError` if the store has nothing on them."""
    members, this_door = door.members(), door.settings.first_gate
    database, known = members.database, members.known_as(name, former)
    record = known[-1] if known else None
    name, people = record.name.value if record else clean_name(name), records.people(database)
    # A name may have belonged to someone else before this person had it, or since. That data is not theirs.
    since, given_out = 0.0, {name_key(each.name.value): each.enrolled for each in people.values() if each != record}
    if has_namesake := len(known) > 1 and known[-1].uid in people:
        *earlier, own = known
        removed = max(each.removed.value or 0 for each in earlier)
        # A removal is logged a moment after its time.
        since, known = own.enrolled if own.enrolled > removed else removed + 1, [own]
    names = {name_key(name)}.union(*(each.name_keys for each in known))

    def is_theirs(logged: str | None, when: float) -> bool:
        return logged is not None and name_key(logged) in names and when < given_out.get(name_key(logged), math.inf)

    log = [it._replace(nearest=None) for it in audit.stream(database, names, since) if is_theirs(it.name, it.time)]
    nearest_to = [
        it._replace(name=None, nearest=None)
        for it in audit.stream(database, since=since, nearest=names)
        if is_theirs(it.nearest, it.time) and not is_theirs(it.name, it.time)
    ]
    if not (record or log or nearest_to):
        raise MemberError(f"This store holds nothing on {name!r}; check the spelling.")
    facts = dict(_facts(members, record, known, this_door)) if record else {"Status": "Only the log has this name."}
    if has_namesake:
        facts["Left out"] = "A removed enrolment under this name, which may have been someone else's."
    log, nearest_to = ([entry._replace(door=entry.door or this_door) for entry in each] for each in (log, nearest_to))
    return PersonalData(name, facts, log, nearest_to)


def _facts(
    members: Members, record: MemberRecord, known: list[MemberRecord], this_door: str
) -> Iterator[tuple[str, str]]:
    database, name = members.database, record.name.value
    earlier = sorted({key for each in known for key in each.name_keys} - {name_key(name)})
    yield "Name", name
    yield "Earlier names", ", ".join(earlier) or "None"
    yield "Id", record.uid
    if record.removed.value:
        yield "Status", f"Removed on {readable_time(record.removed.value)}. No voiceprint, rule or badge is kept."
    else:
        yield "Status", "Enabled" if record.enabled.value else "Disabled"
        yield "Added" if record.is_waiting else "Enrolled", readable_time(record.enrolled)
        # A follower is not told which other doors a member may use.
        where = this_door if doors.role(database) == "follower" else doors.describe(record.doors.value, this_door)
        yield "May come in", f"{record.permit}, at {where}"
        yield "Badges", ", ".join(record.badges.value) or "None"
        yield "Consent", "\n".join(record.consent) or "None at this door"
        yield "Voiceprints", "\n".join(_voiceprints(members, record)) or "None"
        yield "Learnt from their attempts", ", ".join(learnt.kinds_held(database, record.uid)) or "Nothing"
        failures, wait = lockouts.failures_of(database, name), lockout_waits(members).get(name)
        yield "Wrong answers in a row", f"{failures}" + (f", so stricter for {wait:.0f} s" if wait else "")
    yield "Recordings", "None. A voiceprint is a set of numbers that is worked out from speech."
    yield "Copies", _copies(members)


def _voiceprints(members: Members, record: MemberRecord) -> Iterator[str]:
    for stored in records.voiceprints_of(members.database, record.uid):
        digits = ", with how they say each digit" if DigitCodebooks.of_voiceprints([members.decode(stored)]) else ""
        yield f"From {stored.speech_seconds:.0f} s of speech, for the model {stored.model}{digits}"


def _copies(members: Members) -> str:
    role, followers = doors.role(members.database), doors.in_use(members.database).values()
    elsewhere = {
        "single": "",
        "leader": f" So may the building's other doors: {', '.join(door.name for door in followers) or 'none'}.",
        "follower": " The building's leader holds more, such as their consent and every door's log.",
    }
    return f"Backups and exports may hold this too.{elsewhere[role]}"
