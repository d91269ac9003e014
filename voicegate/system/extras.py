"""The optional dependencies."""

import importlib.util

from voicegate.errors import VoicegateError

_MODULES = {"report": "matplotlib", "relay": "gpiozero", "mqtt": "paho"}


def has_extra(extra: str) -> bool:
    return importlib.util.find_spec(_MODULES[extra]) is not None


def require_extra(extra: str) -> None:
    if not has_extra(extra):
        raise VoicegateError(f"This needs {_MODULES[extra]}; in the voicegate checkout, run pip install '.[{extra}]'.")
