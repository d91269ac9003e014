"""The optional dependencies."""

import importlib.util

from voicegate.errors import VoicegateError

_MODULES = {"report": ["matplotlib"], "relay": ["gpiod"], "mqtt": ["paho", "nacl"]}


def has_extra(extra: str) -> bool:
    return all(importlib.util.find_spec(module) for module in _MODULES[extra])


def require_extra(extra: str) -> None:
    if not has_extra(extra):
        raise VoicegateError(f"This needs the {extra} extra; in the voicegate checkout, run pip install '.[{extra}]'.")
