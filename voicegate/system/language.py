"""This module translates what visitors and members see, with the gettext catalogues in `locale/`.

The owner's commands, console and messages stay in English. After a change to a marked text, run
`python -m scripts.update_translations`.
"""

import functools
import gettext
from pathlib import Path

from voicegate.system.settings import Language

CATALOGUES = Path(__file__).with_name("locale")
DOMAIN = "voicegate"


@functools.cache
def translation(language: Language) -> gettext.NullTranslations:
    """Returns the catalogue of a language. English is the source, and has none."""
    return gettext.NullTranslations() if language == "en" else gettext.translation(DOMAIN, CATALOGUES, [language])


def translatable(text: str) -> str:
    """Marks a text for the catalogues, where it is translated later than it is written."""
    return text
