"""Names are free text. They never become paths, and two spellings that look alike are one name."""

import functools
import unicodedata
from collections.abc import Sequence

from voicegate.errors import MemberError

LONGEST_NAME = 64
_REORDERS_TEXT = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0\ufffc\U0001d159"  # letters and symbols that draw nothing


def clean_name(name: str) -> str:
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
    """Stricter than `clean_name`, which must go on reading every name that a store may hold."""
    name = clean_name(name)
    if all(unicodedata.category(each)[0] in "CZM" or each in _BLANKS for each in name):
        raise MemberError("That name holds only invisible characters; choose one that can be read.")
    return name


@functools.lru_cache(8192)  # a restore compares every name with every other
def as_seen(name: str) -> str:
    """The key of a name without its invisible marks, which some scripts need and so may stay in it."""
    return "".join(each for each in name_key(name) if unicodedata.category(each) != "Cf")


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", clean_name(name).casefold())


def claim_key(claim: str | None) -> str:
    """The key under which attempts with this claim are counted. Those without a claim share the empty one."""
    return name_key(claim) if claim else ""


def listed(names: Sequence[str], most: int = 5) -> str:
    """Some names for a message, with the number of any that are left out."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
