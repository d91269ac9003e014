"""The gate's own voice: says codes and why an attempt failed, and keeps both out of what is heard."""

from collections.abc import Sequence
from typing import Literal

from voicegate.audio.files import duration
from voicegate.audio.units import Seconds
from voicegate.daemon.echo import EchoFilter
from voicegate.daemon.loudspeaker import Loudspeaker
from voicegate.daemon.prompts import clips, code_prompt, remark_on
from voicegate.protocol.events import Decision, Event


class GateVoice:
    """Speaks through the loudspeaker, if there is one, and tells the echo filter what was played."""

    def __init__(self, loudspeaker: Loudspeaker | None) -> None:
        self.loudspeaker = loudspeaker
        self.echo = EchoFilter()
        if loudspeaker:
            clips()  # now, and not while someone waits

    @property
    def state(self) -> Literal["off", "present", "absent"]:
        return "off" if self.loudspeaker is None else "present" if self.loudspeaker.is_present else "absent"

    def say_code(self, code: str, second: bool) -> Seconds:
        """Returns how long that takes."""
        if self.loudspeaker is None:
            return 0.0
        prompt = code_prompt(code, second)
        self.loudspeaker.play(prompt.samples)
        self.echo.expect_code(prompt, self.loudspeaker.is_present)
        return duration(prompt.samples) if self.loudspeaker.is_present else 0.0

    def remark(self, events: Sequence[Event]) -> None:
        """Call while no code is open."""
        self.echo.forget()
        for event in events:
            sound = remark_on(event) if isinstance(event, Decision) and self.state == "present" else None
            if self.loudspeaker and sound is not None:
                self.loudspeaker.play(sound)
                self.echo.expect_remark(sound)
