"""Judges one recording as a whole, through the same core that guards the door."""

from collections.abc import Iterable
from dataclasses import dataclass

from voicegate.audio.units import Samples
from voicegate.core.events import Event, Talk, Verdict
from voicegate.core.listener import Listener


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    looks: list[Talk]
    """Those of the attempt that gave the verdict."""


def judge(listener: Listener, chunks: Iterable[Samples]) -> Outcome:
    """A recording with long pauses holds several attempts. The first accept stands, or else the longest attempt."""
    events: list[Event] = [event for chunk in chunks for event in listener.feed(chunk)] + listener.finish()
    outcomes: list[Outcome] = []
    looks: list[Talk] = []
    for event in events:
        if isinstance(event, Talk) and event.state == "progress":
            looks.append(event)
        elif isinstance(event, Verdict):
            outcomes.append(Outcome(event, looks))
            looks = []
            if event.accepted:
                return outcomes[-1]
    silence = Outcome(Verdict("no_speech"), [])
    return max(outcomes, key=lambda outcome: outcome.verdict.speech_seconds, default=silence)
