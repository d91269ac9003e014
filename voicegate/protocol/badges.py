"""This module checks and compares badge numbers. A PIN that is typed at a keypad is a badge number too."""

import re

from voicegate.errors import MemberError

LONGEST_BADGE = 32
"""A number has at most this many characters. The longest id of a contactless card takes 20."""
_BYTES_APART = re.compile(r"[0-9A-F]{2}([-: ][0-9A-F]{2}){3,}")
"""Readers and their tools print a card's id in this way, as in 04:A2:B3:C4."""


def clean_badge(number: str) -> str:
    """Returns a number in capitals, without separators between bytes. Raises `MemberError` if it cannot be one."""
    if not isinstance(number, str):
        raise MemberError(f"A badge number is text, not {type(number).__name__}; give it as a str.")
    text = number.strip().upper()
    text = re.sub("[-: ]", "", text) if _BYTES_APART.fullmatch(text) else text
    if not (re.fullmatch("[0-9A-Z][0-9A-Z-]*", text) and len(text) <= LONGEST_BADGE):
        raise MemberError(
            f"{number[:40]!r} is not a badge number; write up to {LONGEST_BADGE} digits, letters and hyphens."
        )
    if not re.search("[0-9]|^[A-F]+$", text):  # a remark, such as "lost", must not take the place of a badge
        raise MemberError(f"{number[:40]!r} is a word, and not a badge number; write the badge's digits.")
    return text


def badge_key(number: str) -> str:
    """Returns the form in which numbers are compared. It has no leading zeros, because spreadsheets drop them."""
    return clean_badge(number).lstrip("0") or "0"
