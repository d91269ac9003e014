"""This module defines the dates and hours within which a member may come in, and parses the dates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Literal, Self, TypeAlias

from voicegate.errors import MemberError
from voicegate.store.hours import Hours
from voicegate.system.clock import follow_time_zone

MOST_HOURS = 50
"""The most spans of hours for one member. It was chosen to allow seven a day, and bounds the size of a record."""

When: TypeAlias = date | datetime
"""A whole day, or an instant. Without a zone it is local time, so it follows daylight saving."""
DenialReason = Literal["disabled", "expired", "outside_hours", "wrong_door"]


def parse_when(given: str | When) -> When:
    """Reads a date, a date and time, or "now". Raises `MemberError` for anything else."""
    follow_time_zone()
    text = str(given).strip().upper()
    if text == "NOW":
        return datetime.now().replace(microsecond=0)
    try:
        return date.fromisoformat(text) if len(text) <= len("YYYY-MM-DD") else datetime.fromisoformat(text)
    except ValueError:
        raise MemberError(f'{given!r} is not a date; write YYYY-MM-DD, "YYYY-MM-DD HH:MM", or now.') from None


def _limit(given: str | When, *lifted_by: str) -> When | None:
    return None if str(given).strip().lower() in lifted_by else parse_when(given)


def start_of(when: When) -> float:
    """Returns the Unix time at which a day or an instant begins."""
    # Python cannot work out local time in the first and last years of its calendar.
    if when.year in (date.min.year, date.max.year):
        return -math.inf if when.year == date.min.year else math.inf
    return (when if isinstance(when, datetime) else datetime.combine(when, time.min)).timestamp()


def end_of(when: When) -> float:
    """Returns the Unix time at which it ends, which for a day is the next midnight."""
    return start_of(when if isinstance(when, datetime) or when == date.max else when + timedelta(days=1))


def show_when(when: When) -> str:
    return when.isoformat(" ", "seconds" if when.second else "minutes") if isinstance(when, datetime) else str(when)


@dataclass(frozen=True)
class Permit:
    """A permit says when a member may come in. The default has no limits."""

    starts: When | None = None
    expires: When | None = None
    """If this is a whole day, the member may still come in on it."""
    hours: tuple[Hours, ...] = ()
    """An empty tuple means any time."""

    @property
    def is_limited(self) -> bool:
        return self != Permit()

    def changed(self, starts: str | When | None, until: str | When | None, hours: str | Iterable[str] | None) -> Self:
        """Returns the permit with new limits. An argument that is None leaves its limit as it is.

        "always" lifts any limit, as do a start of "now" and an end of "never".
        """
        permit = self
        if starts is not None:
            permit = replace(permit, starts=_limit(starts, "now", "always"))
        if until is not None:
            permit = replace(permit, expires=_limit(until, "never", "always"))
        if hours is not None:
            texts = [hours] if isinstance(hours, str) else list(hours)
            if not texts:
                raise MemberError('No hours could mean any time or none; give "always", or disable the member.')
            if len(texts) > MOST_HOURS:
                raise MemberError(f"A member has at most {MOST_HOURS} spans of hours; join some, as in Mon-Fri.")
            always = [text.strip().lower() for text in texts] == ["always"]
            permit = replace(permit, hours=() if always else tuple(dict.fromkeys(map(Hours.parse, texts))))
        first, last = permit.starts, permit.expires
        if (starts, until) != (None, None) and first and last and start_of(first) >= end_of(last):
            raise MemberError(
                f"Access would end ({last}) before it starts ({first}); change one date, or disable the member."
            )
        return permit

    def reason_to_deny(self, now: float, clock_is_sound: bool = True) -> DenialReason | None:
        """Returns the reason to keep the member out at `now`, if any. With an unsound clock, any limit is a reason."""
        follow_time_zone()
        if self.expires and (now >= end_of(self.expires) or not clock_is_sound):
            return "expired"
        if self.starts and (now < start_of(self.starts) or not clock_is_sound):
            return "outside_hours"
        local = datetime.fromtimestamp(now)
        if self.hours and not (clock_is_sound and any(hours.cover(local) for hours in self.hours)):
            return "outside_hours"
        return None

    def __str__(self) -> str:
        limits = [
            f"{word} {show_when(when)}" for word, when in (("from", self.starts), ("until", self.expires)) if when
        ]
        return "; ".join([*limits, *map(str, self.hours)]) or "always"
