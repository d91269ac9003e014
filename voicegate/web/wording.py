"""Amounts and phrases as people say them."""

import math


def as_sentence(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def spoken_duration(seconds: float) -> str:
    """Rounded up, so that a wait is never longer than it was said to be."""
    for unit, noun, most in ((1, "second", 59), (60, "minute", 90), (3600, "hour", 47)):
        if (count := math.ceil(seconds / unit)) <= most:
            return counted(count, noun)
    return counted(math.ceil(seconds / 86_400), "day")
