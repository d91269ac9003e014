"""This module reads posted forms into memory, within limits, and turns their fields into rules and enrolments."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from voicegate.errors import AlreadyEnrolled, MemberError
from voicegate.gate.enrolment import Enrolled, Enrolment
from voicegate.gate.gate import Gate
from voicegate.store import records
from voicegate.store.access import AccessChange
from voicegate.store.doors import EVERY_DOOR
from voicegate.store.hours import Hours
from voicegate.store.members import EnrolmentMode
from voicegate.store.permit import MOST_HOURS, Permit, When

MAX_UPLOAD_BYTES = 25_000_000
"""An upload is held in memory, so it is limited. This size was chosen to fit two minutes of CD-quality WAV."""
MAX_UPLOAD_FILES = 10
"""This was chosen as more recordings than one enrolment needs."""
UPLOAD_TOO_LARGE = (
    f"An upload is at most {MAX_UPLOAD_BYTES // 10**6} MB in {MAX_UPLOAD_FILES} files; half a minute of talk is plenty."
)
_MAX_FORM_BYTES = 65_536
"""This limits a form apart from its files. It was chosen to be far above what any of the console's forms sends."""
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MIDNIGHT = ("", "00:00")


class _InMemoryParser(MultiPartParser):
    """This parser keeps uploads off the disk, where Starlette puts any file that is larger than `spool_max_size`."""

    spool_max_size = MAX_UPLOAD_BYTES + _MAX_FORM_BYTES


async def read_form(request: Request, takes_files: bool) -> FormData:
    """Reads a posted form. One that is too long, or does not state its length, is refused before it is read."""
    length = request.headers.get("Content-Length", "")
    if not length.isdecimal() or "Transfer-Encoding" in request.headers:
        raise HTTPException(411, "That request does not say how long it is; use the console's own forms.")
    if int(length) > _MAX_FORM_BYTES + MAX_UPLOAD_BYTES * takes_files:
        raise HTTPException(413, UPLOAD_TOO_LARGE if takes_files else "That form is far too long; shorten it.")
    try:
        if takes_files and request.headers.get("Content-Type", "").startswith("multipart/"):
            # A browser sends each picker that was left empty as a file with no name.
            form = await _InMemoryParser(request.headers, request.stream(), max_files=2 * MAX_UPLOAD_FILES).parse()
            if sum(not isinstance(it, str) and bool(it.filename) for _, it in form.multi_items()) > MAX_UPLOAD_FILES:
                raise MultiPartException("too many files")
            return form
        return await FormParser(request.headers, request.stream()).parse()
    except (MultiPartException, ClientDisconnect) as error:
        raise HTTPException(400, f"The form did not arrive whole, or has over {MAX_UPLOAD_FILES} files.") from error


def text_of(form: FormData, key: str) -> str:
    """Returns a field's text without the space around it. A field that is missing or is a file gives an empty text."""
    return value.strip() if isinstance(value := form.get(key), str) else ""


def texts_of(form: FormData, key: str) -> list[str]:
    """Returns every text that was sent under one name, such as the ticked boxes of a group."""
    return [value for value in form.getlist(key) if isinstance(value, str)]


@dataclass(frozen=True)
class DateFields:
    """This pair of fields holds a date and an optional time of day, as the browser sends them."""

    day: str = ""
    time: str = ""

    @classmethod
    def of(cls, when: When | None) -> Self:
        """Returns the fields that show a permit's start or end, in local time."""
        if isinstance(when, datetime):
            local = when.astimezone() if when.tzinfo else when
            return cls(str(local.date()), f"{local:%H:%M}")
        return cls(str(when or ""))

    def text(self) -> str:
        """Returns the date as `Gate.allow` takes it. Empty fields mean that there is no limit."""
        if self.time and not self.day:
            raise MemberError(f"The time {self.time} has no date; add the date, or use the weekly hours.")
        return f"{self.day} {self.time}".strip() or "always"


@dataclass(frozen=True)
class HoursFields:
    """These fields hold one span of weekly hours. If both times are empty, the span covers its days in full."""

    days: tuple[str, ...] = ()
    start: str = ""
    end: str = ""

    @classmethod
    def of(cls, hours: Hours) -> Self:
        """Returns the fields that show a stored span."""
        start, end = (f"{minutes // 60 % 24:02}:{minutes % 60:02}" for minutes in (hours.start, hours.end))
        return cls(tuple(DAYS[day] for day in sorted(hours.days)), *(("", "") if start == end else (start, end)))

    def text(self) -> str:
        """Returns the span as `Gate.allow` takes it.

        A span that is half filled in is refused, because any guess could let someone in for longer than was meant.
        """
        if not self.days:
            raise MemberError("Some hours have no day; tick their days, or clear their times.")
        if bool(self.start) != bool(self.end):
            raise MemberError("Some hours have only one of their two times; give both, or neither for all day.")
        if self.start in _MIDNIGHT and self.end in _MIDNIGHT:
            return ",".join(self.days)
        if self.start == self.end:
            raise MemberError("Some hours end as they begin; for all day, leave both times empty.")
        return f"{','.join(self.days)} {self.start}-{self.end}"


@dataclass(frozen=True)
class RulesForm:
    """This form holds a member's dates, weekly hours and doors.

    It keeps what was typed without checking it, so that a form with a mistake can be shown again as it was.
    """

    starts: DateFields = DateFields()
    until: DateFields = DateFields()
    spans: list[HoursFields] = field(default_factory=list)
    doors: list[str] | None = None
    """None means every door."""

    @classmethod
    def of(cls, permit: Permit, doors: list[str] | None) -> Self:
        """Returns the form that shows stored rules."""
        return cls(
            DateFields.of(permit.starts), DateFields.of(permit.expires), list(map(HoursFields.of, permit.hours)), doors
        )

    @classmethod
    def read(cls, form: FormData) -> Self:
        """Returns the form as it was posted, without the spans that were left empty."""
        starts, until = (DateFields(text_of(form, key), text_of(form, f"{key}_time")) for key in ("starts", "until"))
        spans = (
            HoursFields(tuple(texts_of(form, f"days{row}")), text_of(form, f"start{row}"), text_of(form, f"end{row}"))
            for row in texts_of(form, "span")[: 2 * MOST_HOURS]
        )
        doors = texts_of(form, "door") if text_of(form, "doors") == "some" else None
        return cls(starts, until, [span for span in spans if span != HoursFields()], doors)

    @property
    def digest(self) -> str:
        """This hash identifies the rules. A page posts it back, so that an old page cannot undo a newer change."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    def change_from(self, before: Self) -> AccessChange:
        """Returns only what differs from `before`, so a date that was left alone keeps its zone and seconds."""
        if self.doors == []:
            raise MemberError("No door is ticked; tick at least one, or choose every door.")
        hours = [span.text() for span in self.spans]
        has_same_hours = [*map(HoursFields.of, dict.fromkeys(map(Hours.parse, hours)))] == before.spans
        has_same_doors = (self.doors and {*self.doors}) == (before.doors and {*before.doors})
        return AccessChange(
            starts=None if self.starts == before.starts else self.starts.text(),
            until=None if self.until == before.until else self.until.text(),
            hours=None if has_same_hours else hours or ["always"],
            doors=None if has_same_doors else self.doors or [EVERY_DOOR],
        )


@dataclass(frozen=True)
class EnrolmentForm:
    """This is what the owner entered on the enrolment page. It is kept until the voice has been recorded."""

    name: str
    consent: str
    uid: str | None = None
    """This is set for a member who is recorded again, and for someone who was waiting to enrol."""
    how: EnrolmentMode = "new"
    limits: AccessChange = field(default_factory=AccessChange)

    def begin(self, gate: Gate) -> Enrolment:
        """Checks the name and the rules against the store as it is now, and starts the enrolment."""
        if self.uid and not ((person := records.person(gate.store.database, self.name)) and person.uid == self.uid):
            raise MemberError(f"{self.name} has been removed or renamed meanwhile; start again from the members.")
        try:
            enrolment = gate.begin_enrolment(self.name, add=self.how == "add", replace=self.how == "replace")
        except AlreadyEnrolled:
            raise AlreadyEnrolled(
                f"{self.name} is already enrolled; choose another name, or record them again from their page."
            ) from None
        enrolment.check(self.consent, self.limits)
        return enrolment

    def finish(self, enrolment: Enrolment) -> Enrolled:
        """Saves the voiceprint in one step with the consent and the rules, so nobody is admitted without them."""
        return enrolment.finish(self.consent, self.limits)
