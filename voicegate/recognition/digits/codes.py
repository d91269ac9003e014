"""This module draws and counts the codes. Only those that are easy to say and to hear are used."""

import functools
import re
import secrets

SHORTEST = 5
"""The fewest digits in a code. There are under 10,000 easy codes of four, too few for the bound on guessing."""
_DIGITS = "0123456789"
_HARD_PATTERNS = re.compile(
    "|".join([r"(.)\1", r"(..)\2", *(run[at : at + 4] for run in (_DIGITS, _DIGITS[::-1]) for at in range(7))])
)
"""This matches a digit or a pair that comes twice running, and four digits that count up or down."""


def is_easy(code: str) -> bool:
    return not _HARD_PATTERNS.search(code)


def random_code(digits: int) -> str:
    """Draws an easy code of so many digits. Every easy code is equally likely."""
    while not is_easy(code := f"{secrets.randbelow(10**digits):0{digits}d}"):
        pass
    return code


@functools.cache
def code_count(digits: int, after: str = "") -> int:
    """Counts the easy codes of so many digits. `after` holds the preceding digits, for the recursion."""
    if not digits:
        return 1
    return sum(code_count(digits - 1, (after + digit)[-3:]) for digit in _DIGITS if is_easy(after + digit))
