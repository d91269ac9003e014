"""Rules about the source that a newcomer can rely on. The layers are checked by lint-imports."""

import ast
import re
from collections import Counter
from pathlib import Path

import voicegate

PACKAGE = Path(voicegate.__file__).parent
SOURCES = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}


def test_only_the_store_writes_sql():
    speaks_sql = re.compile(r"\.query(_each)?\(|import sqlite3|database\.connection")
    assert {path.parts[0] for path, text in SOURCES.items() if speaks_sql.search(text)} == {"store"}


def test_no_two_public_classes_share_a_name():
    nodes = (node for text in SOURCES.values() for node in ast.parse(text).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_error_of_the_library_names_an_option_of_a_command():
    library = (text for path, text in SOURCES.items() if path.parts[0] in ("gate", "store", "recognition", "audio"))
    raises = (node for text in library for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Raise))
    assert [text for text in map(ast.unparse, raises) if re.search(r"[ `]--[a-z]", text)] == []
