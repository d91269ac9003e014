"""These functions put counts and durations into words, for both the kiosk and the console."""

import math
from gettext import NullTranslations

_ENGLISH = NullTranslations()


def as_sentence(phrase: str) -> str:
    """Capitalises the first letter. Unlike `str.capitalize`, it leaves the rest, such as names, as it is."""
    return phrase[:1].upper() + phrase[1:]


def counted(count: int, noun: str) -> str:
    """Returns, for example, "1 member" or "2 members"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def spoken_duration(seconds: float, words: NullTranslations = _ENGLISH) -> str:
    """Returns a duration in one unit. It rounds up, so that a wait is never longer than it was said to be."""
    if (count := math.ceil(seconds)) < 60:
        return words.ngettext("{} second", "{} seconds", count).format(count)
    if (count := math.ceil(seconds / 60)) <= 90:
        return words.ngettext("{} minute", "{} minutes", count).format(count)
    if (count := math.ceil(seconds / 3600)) < 48:
        return words.ngettext("{} hour", "{} hours", count).format(count)
    count = math.ceil(seconds / 86_400)
    return words.ngettext("{} day", "{} days", count).format(count)
