"""This module joins the prompts, the loudspeaker and the echo filter, so that the gate can speak while it listens."""

from collections.abc import Sequence
from typing import Literal

from voicegate.audio.files import duration
from voicegate.audio.units import Seconds
from voicegate.daemon.echo import EchoFilter
from voicegate.daemon.loudspeaker import Loudspeaker
from voicegate.daemon.prompts import clips, code_prompt, feedback_for
from voicegate.protocol.events import Decision, Event


class GateVoice:
    """The gate's voice speaks through the loudspeaker, if there is one, and tells the echo filter what was played."""

    def __init__(self, loudspeaker: Loudspeaker | None) -> None:
        self.loudspeaker = loudspeaker
        self.echo = EchoFilter()
        if loudspeaker:
            # The clips are decoded now, so that nobody at the door has to wait for that.
            clips()

    @property
    def state(self) -> Literal["off", "present", "absent"]:
        return "off" if self.loudspeaker is None else "present" if self.loudspeaker.is_present else "absent"

    def say_code(self, code: str, second: bool) -> Seconds:
        """Starts to say a code, and returns how long that will take."""
        if self.loudspeaker is None:
            return 0.0
        prompt = code_prompt(code, second)
        self.loudspeaker.play(prompt.samples)
        self.echo.expect_code(prompt, self.loudspeaker.is_present)
        return duration(prompt.samples) if self.loudspeaker.is_present else 0.0

    def give_feedback(self, events: Sequence[Event]) -> None:
        """Plays the sound for each decision among the events. Call it only while no code is open."""
        self.echo.end_code()
        for event in events:
            sound = feedback_for(event) if isinstance(event, Decision) and self.state == "present" else None
            if self.loudspeaker and sound is not None:
                self.loudspeaker.play(sound)
                self.echo.expect_feedback(sound)
