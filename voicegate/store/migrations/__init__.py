"""This package holds the migrations. N.sql turns a store of format N - 1 into format N.

A blank file is format 0. A migration that has been released never changes.
"""

from pathlib import Path

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"VGat")


def statements_between(old: int, new: int) -> list[str]:
    """Returns the statements one by one, because `executescript` would commit before the migration is whole."""
    scripts = (Path(__file__).with_name(f"{number}.sql") for number in range(old + 1, new + 1))
    statements = [statement for script in scripts for statement in script.read_text().split(";\n")]
    return [*statements, f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {new}"]
