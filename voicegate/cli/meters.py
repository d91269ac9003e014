"""This module draws what moves in a terminal: progress, and the bars that `enroll` and `watch` show."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.progress import track
from rich.text import Text

from voicegate.audio.units import Decibels

_WIDTH = 40
"""A bar has this many characters, which leaves room for its labels in a terminal of 80 columns."""
_QUIETEST: Decibels = -80
"""The level bar is empty at this level. It was chosen to lie below a quiet room, and affects only the display."""
_LOUD: Decibels = -8
"""The level bar turns red above this, where the peaks of speech come near clipping. It is chosen, not measured."""


def bar(share: float, style: str, mark: float | None = None) -> Text:
    """Draws a bar that is filled to `share`, with an optional line at `mark`. Both run from 0 to 1."""
    filled = round(_WIDTH * min(max(share, 0), 1))
    marked = None if mark is None else min(max(round(_WIDTH * mark), 0), _WIDTH - 1)
    cells = (("┃", "bold") if i == marked else ("■", style) if i < filled else ("·", "dim") for i in range(_WIDTH))
    return Text.assemble(*cells)


def level_bar(level: Decibels, floor: Decibels | None = None) -> Text:
    """Draws a sound level, with a line at the noise floor if that is given."""
    mark = None if floor is None else 1 - floor / _QUIETEST
    return bar(1 - level / _QUIETEST, "red" if level > _LOUD else "cyan", mark)


def rich_console(stderr: bool = False) -> Console:
    """Returns a Rich console that interprets nothing in its text, because a name may look like markup or an emoji."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show_progress(items: Sequence[Any], title: str) -> Iterable[Any]:
    """Yields the items, and draws a progress bar on standard error as they are used."""
    return track(items, title, console=rich_console(stderr=True))
