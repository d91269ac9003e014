"""Bars for the terminal."""

from rich.text import Text

from voicegate.audio.units import Decibels

WIDTH = 40
_QUIETEST: Decibels = -80


def bar(share: float, style: str, mark: float | None = None) -> Text:
    """`share` and `mark` run from 0 to 1."""
    filled = round(WIDTH * min(max(share, 0), 1))
    marked = None if mark is None else min(max(round(WIDTH * mark), 0), WIDTH - 1)
    cells = (("┃", "bold") if i == marked else ("■", style) if i < filled else ("·", "dim") for i in range(WIDTH))
    return Text.assemble(*cells)


def level_bar(level: Decibels, floor: Decibels | None = None) -> Text:
    return bar(1 - level / _QUIETEST, "red" if level > -8 else "cyan", None if floor is None else 1 - floor / _QUIETEST)
