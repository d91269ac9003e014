"""The ways in which the recogniser spells digits."""

import json
from pathlib import Path

from voicegate.errors import ModelError

DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
DIGIT_OF_WORD = {name: str(digit) for digit, name in enumerate(DIGIT_NAMES)} | {"oh": "0", "o": "0"}

SPACE = "▁"
SEPARATORS = (SPACE, ",", ".", "-", SPACE + "-")
SPLIT_WORDS = {SPACE + "Eight": (SPACE + "E", "ight"), SPACE + "Nine": (SPACE + "N", "ine")}
"""The words that have no token of their own."""


class Vocabulary:
    def __init__(self, tokenizer: Path) -> None:
        spellings = dict.fromkeys(SEPARATORS, "") | {digit: digit for digit in "0123456789"}
        for word, digit in DIGIT_OF_WORD.items():
            spellings[SPACE + word] = spellings[SPACE + word.capitalize()] = digit
        self._openings: dict[int, str] = {}
        self._endings: dict[int, dict[int, str]] = {}
        try:
            ids = json.loads(tokenizer.read_bytes())["model"]["vocab"]
            for spelling, digit in spellings.items():
                if spelling in SPLIT_WORDS:
                    head, tail = SPLIT_WORDS[spelling]
                    self._openings[ids[head]] = ""
                    self._endings[ids[head]] = {ids[tail]: digit}
                else:
                    self._openings[ids[spelling]] = digit
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{tokenizer} cannot be read as a tokenizer; run `voicegate model`.") from error

    def after(self, token: int) -> dict[int, str]:
        """The tokens that may follow in a string of digits, each with the digit that it completes, or ""."""
        return self._endings.get(token, self._openings)

    def is_mid_word(self, token: int) -> bool:
        return token in self._endings
