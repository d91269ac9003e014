"""A member's dates, hours and doors, as the fields of a form and back."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from starlette.datastructures import FormData

from voicegate.errors import MemberError
from voicegate.store.hours import Hours
from voicegate.store.permit import MOST_HOURS, Permit, When
from voicegate.web.console.bodies import text_of, texts_of

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MIDNIGHT = ("", "00:00")


@dataclass(frozen=True)
class DateFields:
    day: str = ""
    time: str = ""

    @classmethod
    def of(cls, when: When | None) -> Self:
        if isinstance(when, datetime):
            local = when.astimezone() if when.tzinfo else when
            return cls(str(local.date()), f"{local:%H:%M}")
        return cls(str(when or ""))

    def text(self) -> str:
        if self.time and not self.day:
            raise MemberError(f"The time {self.time} has no date; add the date, or use the weekly hours.")
        return f"{self.day} {self.time}".strip() or "always"


@dataclass(frozen=True)
class HoursFields:
    days: tuple[str, ...] = ()
    start: str = ""
    end: str = ""

    @classmethod
    def of(cls, hours: Hours) -> Self:
        start, end = (f"{minutes // 60 % 24:02}:{minutes % 60:02}" for minutes in (hours.start, hours.end))
        return cls(tuple(DAYS[day] for day in sorted(hours.days)), *(("", "") if start == end else (start, end)))

    def text(self) -> str:
        """A span that is half filled in is refused: any guess could let someone in for longer than was meant."""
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
    starts: DateFields = DateFields()
    until: DateFields = DateFields()
    spans: list[HoursFields] = field(default_factory=list)
    doors: list[str] | None = None
    """None is every door."""

    @classmethod
    def of(cls, permit: Permit, doors: list[str] | None) -> Self:
        return cls(
            DateFields.of(permit.starts), DateFields.of(permit.expires), list(map(HoursFields.of, permit.hours)), doors
        )

    @classmethod
    def read(cls, form: FormData) -> Self:
        starts, until = (DateFields(text_of(form, key), text_of(form, f"{key}_time")) for key in ("starts", "until"))
        spans = (
            HoursFields(tuple(texts_of(form, f"days{row}")), text_of(form, f"start{row}"), text_of(form, f"end{row}"))
            for row in texts_of(form, "span")[: 2 * MOST_HOURS]
        )
        doors = texts_of(form, "door") if text_of(form, "doors") == "some" else None
        return cls(starts, until, [span for span in spans if span != HoursFields()], doors)

    @property
    def digest(self) -> str:
        """A page carries that of the rules that it shows, so that an old page cannot undo a newer change."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    def hours(self) -> list[str]:
        return [span.text() for span in self.spans] or ["always"]

    def permit(self) -> Permit:
        return Permit().changed(self.starts.text(), self.until.text(), self.hours())

    def chosen_doors(self) -> list[str] | None:
        if self.doors == []:
            raise MemberError("No door is ticked; tick at least one, or choose every door.")
        return self.doors
