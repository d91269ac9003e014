"""When a member may come in."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Literal, Self, TypeAlias

from voicegate.errors import MemberError
from voicegate.store.hours import Hours
from voicegate.system.clock import follow_time_zone

MOST_HOURS = 50

When: TypeAlias = date | datetime
"""A whole day, or an instant. Without a zone it is local time, so it follows daylight saving."""
BarReason = Literal["disabled", "expired", "outside_hours", "wrong_door"]


def parse_when(given: str | When) -> When:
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
    if when.year in (date.min.year, date.max.year):  # local time cannot be worked out at the calendar's ends
        return -math.inf if when.year == date.min.year else math.inf
    return (when if isinstance(when, datetime) else datetime.combine(when, time.min)).timestamp()


def end_of(when: When) -> float:
    return start_of(when if isinstance(when, datetime) or when == date.max else when + timedelta(days=1))


def show_when(when: When) -> str:
    return when.isoformat(" ", "seconds" if when.second else "minutes") if isinstance(when, datetime) else str(when)


@dataclass(frozen=True)
class Permit:
    starts: When | None = None
    expires: When | None = None
    """A day is included."""
    hours: tuple[Hours, ...] = ()
    """None at all means any time."""

    @property
    def is_limited(self) -> bool:
        return self != Permit()

    def changed(self, starts: str | When | None, until: str | When | None, hours: str | Iterable[str] | None) -> Self:
        """What is None stays as it is. "always" lifts any limit, as do a start of "now" and an end of "never"."""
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

    def bar(self, now: float, clock_is_sound: bool = True) -> BarReason | None:
        """A limit that the clock cannot vouch for counts as passed."""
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
