"""What a running console keeps in memory."""

from dataclasses import dataclass, field

from voicegate.gate.gate import Gate
from voicegate.system.settings import Settings
from voicegate.web.console.microphone import MicrophoneEnrolments
from voicegate.web.console.overview import Monitor
from voicegate.web.console.sign_ins import SignIns
from voicegate.web.console.throttle import Throttle
from voicegate.web.streams import Streams


@dataclass
class Console:
    settings: Settings
    sessions: SignIns = field(default_factory=SignIns)
    throttle: Throttle = field(default_factory=Throttle)
    streams: Streams = field(default_factory=Streams)
    monitor: Monitor = field(default_factory=Monitor)
    sittings: MicrophoneEnrolments = field(default_factory=MicrophoneEnrolments)

    def open_gate(self) -> Gate:
        """Each request and each thread has its own."""
        return Gate(self.settings, actor="console")
