"""This module tells whether an optional extra is installed, without importing it."""

import importlib.util

from voicegate.errors import VoicegateError

_MODULES = {"report": ["matplotlib"], "relay": ["gpiod"], "reader": ["evdev"], "mqtt": ["paho", "nacl"]}
"""Each extra in pyproject.toml provides these top-level modules."""


def has_extra(extra: str) -> bool:
    return all(importlib.util.find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str) -> None:
    """Raises a `VoicegateError` that says how to install the extra, if it is missing."""
    if not has_extra(extra):
        raise VoicegateError(f"This needs the {extra} extra; in the voicegate checkout, run pip install '.[{extra}]'.")
