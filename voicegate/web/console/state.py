"""This module holds the state of a running console, which the application and all its pages share."""

import threading
from dataclasses import dataclass, field

from voicegate.gate.gate import Gate
from voicegate.system.settings import Settings
from voicegate.web.console.microphone import MicrophoneEnrolments
from voicegate.web.console.overview import OverviewMonitor
from voicegate.web.console.sessions import ConsoleSessions
from voicegate.web.console.throttle import SignInThrottle
from voicegate.web.streams import EventStreams


@dataclass
class Console:
    """This is all that a running console keeps in memory between requests."""

    settings: Settings
    sessions: ConsoleSessions = field(default_factory=ConsoleSessions)
    throttle: SignInThrottle = field(default_factory=SignInThrottle)
    streams: EventStreams = field(default_factory=EventStreams)
    monitor: OverviewMonitor = field(default_factory=OverviewMonitor)
    enrolments: MicrophoneEnrolments = field(default_factory=MicrophoneEnrolments)
    erasing: threading.Lock = field(default_factory=threading.Lock)

    def open_gate(self) -> Gate:
        """Opens a gate whose changes are logged as "by console". Each request and each thread opens its own."""
        return Gate(self.settings, actor="console")
