"""The one table of front ends."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from voicegate.voice.frontend import Frontend
from voicegate.voice.mfcc.frontend import Mfcc
from voicegate.voice.mfcc.sameness import MfccSameness
from voicegate.voice.neural.frontend import Neural
from voicegate.voice.neural.sameness import NeuralSameness
from voicegate.voice.sameness import Sameness


@dataclass(frozen=True)
class FrontendKind:
    name: str
    needs_model: bool
    load: Callable[[Path], Frontend]
    """Takes the speaker model's file, which one that needs none ignores."""
    sameness: Callable[[Frontend], Sameness]


BEST = FrontendKind("neural", True, Neural, NeuralSameness)
BUILT_IN = FrontendKind("mfcc", False, lambda _: Mfcc(), lambda _: MfccSameness())
FRONTENDS = {kind.name: kind for kind in (BUILT_IN, BEST)}
