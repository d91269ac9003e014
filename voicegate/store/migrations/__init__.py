"""N.sql turns a store of format N - 1 into format N. A blank file is format 0. A released file never changes."""

from pathlib import Path

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"VGat")


def statements_between(old: int, new: int) -> list[str]:
    """One by one, since SQLite's way to run a script would commit half way."""
    scripts = (Path(__file__).with_name(f"{number}.sql") for number in range(old + 1, new + 1))
    statements = [statement for script in scripts for statement in script.read_text().split(";\n")]
    return [*statements, f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {new}"]
