"""These functions put counts and durations into words, for both the kiosk and the console."""

import math


def as_sentence(phrase: str) -> str:
    """Capitalises the first letter. Unlike `str.capitalize`, it leaves the rest, such as names, as it is."""
    return phrase[:1].upper() + phrase[1:]


def counted(count: int, noun: str) -> str:
    """Returns, for example, "1 member" or "2 members"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def spoken_duration(seconds: float) -> str:
    """Returns a duration in one unit. It rounds up, so that a wait is never longer than it was said to be."""
    for unit, noun, most in ((1, "second", 59), (60, "minute", 90), (3600, "hour", 47)):
        if (count := math.ceil(seconds / unit)) <= most:
            return counted(count, noun)
    return counted(math.ceil(seconds / 86_400), "day")
