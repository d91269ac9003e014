"""This module joins the prompts, the loudspeaker and the echo filter, so that the gate can speak while it listens."""

from collections.abc import Sequence
from typing import Literal

from voicegate.audio.units import Seconds, duration
from voicegate.daemon.command_loudspeaker import CommandLoudspeaker
from voicegate.daemon.echo import LATEST_ECHO, EchoFilter
from voicegate.daemon.loudspeaker import Loudspeaker
from voicegate.daemon.prompts import Prompts, shipped_prompts
from voicegate.daemon.recorded_prompts import VoiceOfPrompts
from voicegate.errors import Fault
from voicegate.protocol.events import Decision, Event
from voicegate.recognition.voice.roster import Roster
from voicegate.system.settings import Language


class GateVoice:
    """The gate's voice speaks through the loudspeaker, if there is one, and tells the echo filter what was played."""

    def __init__(
        self,
        loudspeaker: Loudspeaker | CommandLoudspeaker | None,
        language: Language = "en",
        recorded: Prompts | None = None,
    ) -> None:
        self.loudspeaker = loudspeaker
        self.echo = EchoFilter(is_remote=bool(loudspeaker and loudspeaker.is_remote))
        # The clips are decoded now, so that nobody at the door has to wait for that.
        self._shipped = shipped_prompts(language) if loudspeaker else Prompts({})
        self._recorded, self._recorded_voice = recorded, recorded and VoiceOfPrompts(recorded)
        self._checked: Roster | None = None
        self._unsafe: Fault | None = None
        """Why the recorded prompts are not in use."""

    @property
    def state(self) -> Literal["off", "present", "absent"]:
        return "off" if self.loudspeaker is None else "present" if self.loudspeaker.is_present else "absent"

    @property
    def warnings(self) -> list[Fault]:
        """These faults call for an alert. A missing sound card is not one, since a door may have only a screen."""
        problem = self.loudspeaker.problem if isinstance(self.loudspeaker, CommandLoudspeaker) else None
        silent = Fault("loudspeaker_absent", f"Codes are not spoken. {problem}") if problem else None
        return [each for each in (self._unsafe, silent) if each]

    @property
    def _prompts(self) -> Prompts:
        return self._shipped if self._unsafe else self._recorded or self._shipped

    @property
    def _may_be_heard(self) -> bool:
        """A command that failed last time may work this time."""
        return bool(self.loudspeaker and (self.loudspeaker.is_present or self.loudspeaker.is_remote))

    def follow(self, roster: Roster | None) -> None:
        """Stops using recorded prompts if their speaker has become a member since."""
        if self._recorded_voice and roster is not self._checked:
            self._checked, self._unsafe = roster, self._recorded_voice.fault_at(roster) if roster else None

    def say_code(self, code: str, second: bool) -> Seconds:
        """Starts to say a code, and returns how long that may take. A remote loudspeaker may start late."""
        if self.loudspeaker is None:
            return 0.0
        prompt = self._prompts.code(code, second)
        self.loudspeaker.play(prompt.samples)
        self.echo.expect_code(prompt, self._may_be_heard)
        if not self._may_be_heard:
            return 0.0
        return duration(prompt.samples) + LATEST_ECHO * self.loudspeaker.is_remote

    def give_feedback(self, events: Sequence[Event]) -> None:
        """Plays the sound for each decision among the events. Call it only while no code is open."""
        self.echo.end_code()
        for event in events:
            sound = self._prompts.feedback(event) if isinstance(event, Decision) and self._may_be_heard else None
            if self.loudspeaker and sound is not None:
                self.loudspeaker.play(sound)
                self.echo.expect_feedback(sound)
