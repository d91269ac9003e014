"""This script brings the catalogues in step with the source, and compiles them. It needs GNU gettext.

    python -m scripts.update_translations

Run it after a change to a marked text, translate what is new or fuzzy in each .po file, and run it again.
"""

import subprocess
import tempfile
from pathlib import Path

from voicegate.system.language import CATALOGUES, DOMAIN

PACKAGE = CATALOGUES.parent.parent


def write_template(path: Path) -> None:
    """Writes every marked text of the package to a .pot file."""
    sources = sorted(PACKAGE.rglob("*.py"))
    options = ["--keyword=translatable", "--from-code=UTF-8", "--no-location", f"--output={path}"]
    subprocess.run(["xgettext", *options, *sources], check=True, stderr=subprocess.DEVNULL)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_template(template := Path(folder, "texts.pot"))
        for catalogue in CATALOGUES.glob(f"*/LC_MESSAGES/{DOMAIN}.po"):
            subprocess.run(["msgmerge", "--quiet", "--update", "--backup=none", catalogue, template], check=True)
            subprocess.run(["msgfmt", "--check-format", "-o", catalogue.with_suffix(".mo"), catalogue], check=True)


if __name__ == "__main__":
    main()
