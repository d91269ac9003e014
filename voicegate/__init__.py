"""A voice gate for a door or kiosk."""

import importlib
import logging
from typing import TYPE_CHECKING

from voicegate.errors import (
    AlreadyEnrolled,
    AudioError,
    ConfigError,
    EnrolmentError,
    MemberError,
    ModelError,
    NotEnrolled,
    Refused,
    SheetError,
    StoreError,
    VoicegateError,
)

if TYPE_CHECKING:
    from voicegate.gate.gate import Gate
    from voicegate.gate.session import Session
    from voicegate.store.access import AccessChange

__version__ = "0.2.0"
_LOADED_LATE = {"Gate": "gate.gate", "Session": "gate.session", "AccessChange": "store.access"}
__all__ = [
    "AccessChange",
    "AlreadyEnrolled",
    "AudioError",
    "ConfigError",
    "EnrolmentError",
    "Gate",
    "MemberError",
    "ModelError",
    "NotEnrolled",
    "Refused",
    "Session",
    "SheetError",
    "StoreError",
    "VoicegateError",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> object:
    """The library loads on first use, so that `voicegate.client` needs only pyzmq."""
    if name in _LOADED_LATE:
        return getattr(importlib.import_module(f"voicegate.{_LOADED_LATE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
