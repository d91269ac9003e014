"""This module checks and compares members' names.

Names are free text, and never become paths. Spellings that differ only in case or Unicode form are one name.
"""

import functools
import unicodedata
from collections.abc import Sequence

from voicegate.errors import MemberError

LONGEST_NAME = 64
"""A name has at most this many characters. It was chosen to fit a full name, and to keep events small."""
_REORDERS_TEXT = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
"""Characters of these bidirectional classes can make a name display as another, or garble the line around it."""
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0\ufffc\U0001d159"
"""These count as letters or symbols in Unicode, but draw nothing."""


def clean_name(name: str) -> str:
    """Returns a name in Unicode's NFC form, without outer spaces. Raises `MemberError` if it cannot be a name."""
    if not isinstance(name, str):
        raise MemberError(f"A name is text, not {type(name).__name__}; give it as a str.")
    name = unicodedata.normalize("NFC", name).strip()
    if not 0 < len(name) <= LONGEST_NAME:
        raise MemberError(f"A name has 1 to {LONGEST_NAME} characters; choose another.")
    for character in name:
        control = unicodedata.category(character) in {"Cc", "Cs", "Zl", "Zp"}
        if control or unicodedata.bidirectional(character) in _REORDERS_TEXT:
            raise MemberError(f"A name cannot hold the control character U+{ord(character):04X}; leave it out.")
    return name


def new_name(name: str) -> str:
    """Cleans a name for a new member, and also refuses one that is invisible.

    `clean_name` cannot be that strict, because it must accept every name that an existing store may hold.
    """
    name = clean_name(name)
    if all(unicodedata.category(each)[0] in "CZM" or each in _BLANKS for each in name):
        raise MemberError("That name holds only invisible characters; choose one that can be read.")
    return name


@functools.lru_cache(8192)  # It is cached because a restore compares every name with every other.
def visible_key(name: str) -> str:
    """Returns a name's key without double spaces or format characters, so that names that look the same are equal.

    The name itself may keep those characters, because some scripts need them.
    """
    return " ".join("".join(each for each in name_key(name) if unicodedata.category(each) != "Cf").split())


def name_key(name: str) -> str:
    """Returns the form in which names are compared, which ignores case and Unicode's compatibility variants."""
    return unicodedata.normalize("NFKC", clean_name(name).casefold())


def claim_key(claim: str | None) -> str:
    """Returns the key under which attempts with this claim are counted. Those without a claim share the empty key."""
    return name_key(claim) if claim else ""


def join_names(names: Sequence[str], most: int = 5) -> str:
    """Joins up to `most` names for a message, and says how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
