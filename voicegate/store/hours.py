"""This module parses and compares the weekly hours in which a member may come in. They go by local time."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from voicegate.errors import MemberError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_FORM = re.compile(r"([a-z, -]*?) ?(?:(\d{1,2}):([0-5]\d)-(\d{1,2}):([0-5]\d))?")


@dataclass(frozen=True)
class Hours:
    """Hours are one span of the day, on some days of the week, such as "Mon-Fri 08:00-18:00"."""

    days: frozenset[int]
    """The days on which they begin. Monday is 0."""
    start: int
    end: int
    """Both are minutes after midnight. An end before the start is on the next day."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads hours as the owner writes them, or raises `MemberError`."""
        tidy = re.sub(" ?[-\u2013\u2014] ?", "-", " ".join(text.lower().split()))
        try:
            if not (tidy and len(tidy) < 100 and (found := _FORM.fullmatch(tidy))):
                raise ValueError
            days = frozenset(day for run in re.split("[, ]+", found[1] or "mon-sun") for day in _run_of_days(run))
            start, end = 0, _DAY_MINUTES
            if found[2]:
                start, end = (60 * int(found[at]) + int(found[at + 1]) for at in (2, 4))
            if start >= _DAY_MINUTES or end > _DAY_MINUTES:
                raise ValueError
        except ValueError:
            raise MemberError(
                f'{text!r} are not hours; write "Tue 06:00-09:00", "Mon-Fri 22:00-06:00" or "Sat,Sun 00:00-24:00".'
            ) from None
        if start == end:
            raise MemberError(f"{text!r} could mean no time or all day; for a whole day, write 00:00-24:00.")
        return cls(days, start, end or _DAY_MINUTES)

    def cover(self, local: datetime) -> bool:
        """Says whether a local time lies within these hours."""
        minute, day = 60 * local.hour + local.minute, local.weekday()
        if self.start < self.end:
            return day in self.days and self.start <= minute < self.end
        return (day in self.days and minute >= self.start) or ((day - 1) % 7 in self.days and minute < self.end)

    def __str__(self) -> str:
        runs = re.finditer("x+", "".join("x" if day in self.days else " " for day in range(7)))
        days = ",".join(
            "-".join(_DAYS[day][:3].title() for day in sorted({run.start(), run.end() - 1})) for run in runs
        )
        return f"{days} {self.start // 60:02}:{self.start % 60:02}-{self.end // 60:02}:{self.end % 60:02}"


def common_hours(one: tuple[Hours, ...], other: tuple[Hours, ...]) -> tuple[Hours, ...]:
    """Returns the hours that both cover. If one lies wholly within the other, it is returned as it was written."""
    first, second = _minutes_of_week(one), _minutes_of_week(other)
    if first <= second or second <= first:
        return one if first <= second else other
    common, days = first & second, defaultdict(set)
    for day in range(7):
        minutes = "".join("x" if day * _DAY_MINUTES + minute in common else " " for minute in range(_DAY_MINUTES))
        for run in re.finditer("x+", minutes):
            days[run.span()].add(day)
    return tuple(Hours(frozenset(on), start, end) for (start, end), on in days.items())


def _minutes_of_week(spans: tuple[Hours, ...]) -> set[int]:
    return {
        (day * _DAY_MINUTES + minute) % (7 * _DAY_MINUTES)
        for span in spans
        for day in span.days
        for minute in range(span.start, span.end + _DAY_MINUTES * (span.end < span.start))
    }


def _run_of_days(run: str) -> list[int]:
    first, dash, last = run.partition("-")
    begin, end = _day(first), _day(last if dash else first)
    return [(begin + step) % 7 for step in range((end - begin) % 7 + 1)]


def _day(word: str) -> int:
    (day,) = (number for number, name in enumerate(_DAYS) if len(word) > 1 and name.startswith(word))
    return day
