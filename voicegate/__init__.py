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

__version__ = "0.2.0"
__all__ = [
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
    if name in ("Gate", "Session"):
        return getattr(importlib.import_module(f"voicegate.gate.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
