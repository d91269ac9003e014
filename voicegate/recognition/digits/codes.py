"""The codes that are drawn: those that are easy to say, hear and count."""

import functools
import re
import secrets

SHORTEST = 5
_DIGITS = "0123456789"
_STUMBLES = re.compile(
    "|".join([r"(.)\1", r"(..)\2", *(run[at : at + 4] for run in (_DIGITS, _DIGITS[::-1]) for at in range(7))])
)
"""A digit or a pair said twice running, and counting up or down."""


def is_easy(code: str) -> bool:
    return not _STUMBLES.search(code)


def random_code(digits: int) -> str:
    """Every easy code is as likely as the next."""
    while not is_easy(code := f"{secrets.randbelow(10**digits):0{digits}d}"):
        pass
    return code


@functools.cache
def code_count(digits: int, after: str = "") -> int:
    """How many easy codes there are."""
    if not digits:
        return 1
    return sum(code_count(digits - 1, (after + digit)[-3:]) for digit in _DIGITS if is_easy(after + digit))
