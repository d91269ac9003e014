"""One person's try at the door: its claim, its deadline, its code and its evidence. The core has at most one open."""

import math
from dataclasses import dataclass

from voicegate.audio.units import Seconds
from voicegate.audio.voice_activity import BLOCK_SECONDS
from voicegate.decision.allowances import Charge
from voicegate.decision.answer import Answer
from voicegate.decision.evidence import EarlierSpeech, Evidence

_AUDIO_DELAY: Seconds = 0.3
"""How much later than the driver's clock the audio may run, in a healthy stream of 100 ms blocks."""


@dataclass(frozen=True)
class FirstAnswer:
    """A right answer that was not enough by itself."""

    code: str
    speech: EarlierSpeech
    share: float
    """The part of a try that it used, which covers the second answer too."""
    overlap_penalty: float
    """This is how far its threshold was raised because other speech lay over its digits."""


@dataclass
class Attempt:
    """What every attempt has. Nothing outside it keeps a copy of its deadline."""

    claim: str | None
    seconds_allowed: Seconds = math.inf
    blocks_heard: int = 0
    seconds_waited: Seconds = 0.0
    """What the driver has reported since the attempt began. It ends an attempt for which no audio comes."""

    @property
    def is_overdue(self) -> bool:
        return max(self.blocks_heard * BLOCK_SECONDS, self.seconds_waited - _AUDIO_DELAY) >= self.seconds_allowed


@dataclass
class ListenAttempt(Attempt):
    """An attempt in listen mode. It begins with speech, or with a request that then waits for speech."""

    evidence: Evidence | None = None
    has_speech: bool = False


@dataclass(kw_only=True)
class ChallengeAttempt(Attempt):
    """An attempt in challenge mode, from the moment at which its code is drawn. A second code is a new one."""

    answer: Answer
    charge: Charge
    """What the first code took from the door's allowance."""
    first: FirstAnswer | None = None
    """Set if this is a second code."""
