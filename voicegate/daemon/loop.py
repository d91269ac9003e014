"""The gate's one loop. The audio paces it; sockets, signals and the heartbeat are served between blocks."""

import logging
from collections.abc import Callable, Sequence

from msgspec import structs

from voicegate.audio.units import Seconds
from voicegate.bus.requests import RequestSocket
from voicegate.config.settings import Settings
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.hearing import Hearing
from voicegate.daemon.heartbeat import Heartbeat
from voicegate.errors import Fault, VoicegateError
from voicegate.library.gate import Gate
from voicegate.sound.microphone import Microphone
from voicegate.sound.sources import Source
from voicegate.system.clock import steady_time

_SERVE_EVERY: Seconds = 0.02

log = logging.getLogger(__name__)


class Loop:
    def __init__(
        self,
        gate: Gate,
        hearing: Hearing,
        heartbeat: Heartbeat,
        announcer: Announcer,
        sockets: Sequence[RequestSocket],
        read_settings: Callable[[], Settings],
    ) -> None:
        self.stop_requested = self.reload_requested = False
        self._gate, self._hearing, self._heartbeat, self._announcer = gate, hearing, heartbeat, announcer
        self._sockets, self._read_settings = sockets, read_settings

    def run(self, source: Source) -> None:
        next_serve = 0.0
        while not self.stop_requested:
            try:
                item = source.read()
            except EOFError:
                self._hearing.finish()
                return
            now = steady_time()
            self._hearing.take(item, now)
            if now >= next_serve:
                next_serve = now + _SERVE_EVERY
                self._serve(now)
                self._take_up_loudspeaker(source)

    def _serve(self, now: Seconds) -> None:
        publisher = self._announcer.publisher
        publisher.serve()
        for socket in self._sockets:
            socket.serve()
        if self._hearing.follow_loan():
            self._heartbeat.hurry()
        if self.reload_requested:
            self._reload()
        if publisher.wants_level:
            publisher.send(self._hearing.level())
        self._heartbeat.beat_if_due(now)

    def _take_up_loudspeaker(self, source: Source) -> None:
        loudspeaker = self._hearing.speaking.loudspeaker
        if loudspeaker and loudspeaker.has_appeared and self._hearing.is_idle and isinstance(source, Microphone):
            source.rescan()
            source.read()  # the gap that this makes is no fault, and nobody was speaking
            loudspeaker.attach()
            self._heartbeat.hurry()

    def _reload(self) -> None:
        self.reload_requested = False
        try:
            self._gate.membership.retune(structs.replace(self._gate.settings, decision=self._read_settings().decision))
        except VoicegateError as error:
            self._announcer.alert(Fault("bad_config", f"Kept the old settings. {error}"))
            return
        self._hearing.session.refresh()
        log.info("Reloaded [decision]: %s.", self._gate.settings.decision)
