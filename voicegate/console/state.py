"""What a running console keeps in memory."""

from dataclasses import dataclass, field

from voicegate.config.settings import Settings
from voicegate.console.microphone import Sittings
from voicegate.console.overview import Monitor
from voicegate.console.sessions import Sessions
from voicegate.console.throttle import Throttle
from voicegate.library.gate import Gate
from voicegate.web.streams import Streams


@dataclass
class Console:
    settings: Settings
    sessions: Sessions = field(default_factory=Sessions)
    throttle: Throttle = field(default_factory=Throttle)
    streams: Streams = field(default_factory=Streams)
    monitor: Monitor = field(default_factory=Monitor)
    sittings: Sittings = field(default_factory=Sittings)

    def open_gate(self) -> Gate:
        """Each request and each thread has its own."""
        return Gate(self.settings, actor="console")
