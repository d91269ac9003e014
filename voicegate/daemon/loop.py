"""This module is the running gate's one loop.

The audio paces it. Sockets, signals and the heartbeat are served between blocks.
"""

import logging
import math
from collections.abc import Callable, Sequence

from msgspec import structs

from voicegate.audio.units import SAMPLE_RATE, Seconds
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.devices import list_devices_again
from voicegate.daemon.gate_voice import GateVoice
from voicegate.daemon.heartbeat import Heartbeat
from voicegate.daemon.loudspeaker import Loudspeaker
from voicegate.daemon.member_requests import answer_about_members
from voicegate.daemon.microphone import Microphone
from voicegate.daemon.shared_microphone import MicrophoneServer
from voicegate.daemon.shown_badge import OP as BADGE_OP
from voicegate.daemon.shown_badge import ShownBadge
from voicegate.daemon.sources import Chunk, Gap, Source
from voicegate.errors import Fault, MemberError, Refused, VoicegateError
from voicegate.gate.door import StoredDoor, require_score_scale
from voicegate.gate.policy import PASSING_FAULTS
from voicegate.gate.recorder import StoreRecorder
from voicegate.gate.session import DaemonHooks, Session
from voicegate.protocol.events import Event, Level
from voicegate.protocol.requests import AttemptRequest, Message, parse_request
from voicegate.protocol.sockets import RequestSocket
from voicegate.system.clock import steady_time
from voicegate.system.settings import Settings

# These times were chosen, not measured.
LATEST_ACCEPT: Seconds = 3.0
"""No accept comes later than this after the audio that it rests on, since the member may have left by then."""
DEAF_AFTER: Seconds = 5.0
"""A live source that gives no audio, or only zeros, for this long is reported as a fault."""
_MUTED_POWER = 1e-11
"""A power below the rounding noise of 16-bit audio, which only a muted source gives."""
_SERVE_EVERY: Seconds = 0.02
"""The sockets are served at most this often, which matters when a file is read faster than real time."""
_LEAST_GAP_BETWEEN_REQUESTS: Seconds = 0.2
"""This limits requests to five a second, which is more than a person at a door makes."""

_MUTED = Fault("microphone_muted", "The microphone is muted or gives only zeros; unmute it.")
_WHY_REFUSED = {
    "locked_out": "Too many attempts; try again in {wait} s.",
    "no_members": "Nobody is enrolled; run `voicegate enroll NAME`.",
    "unknown_badge": "This door does not know that badge; give it to a member with `voicegate allow NAME --badge`.",
    "not_enrolled": "That badge's owner has no voiceprint here; enrol them.",
    "fault": "The gate has a fault; see `voicegate status`.",
}
_BARRED = "That member may not come in here now; `voicegate list` shows their rules."

log = logging.getLogger(__name__)


class Daemon:
    """The daemon takes audio from a source to the session, and its events to the subscribers and the loudspeaker."""

    def __init__(
        self,
        door: StoredDoor,
        recorder: StoreRecorder,
        announcer: Announcer,
        voice: GateVoice,
        read_settings: Callable[[], Settings],
        draw_code: Callable[[], str] | None,
    ) -> None:
        self.stop_requested = self.reload_requested = False
        """Signal handlers set these."""
        self._door, self._recorder, self._announcer, self._voice = door, recorder, announcer, voice
        self._read_settings = read_settings
        self._captured = self._last_audio = self._last_sound = self._time_reported = steady_time()
        self._outage: Fault | None = None
        hooks = DaemonHooks(recorder, self._say_code, self._is_late, voice.echo.is_prompt)
        self._session = Session(door, SAMPLE_RATE, draw_code, hooks)
        self.heartbeat = Heartbeat(door, self._session, announcer, voice)
        self.microphone_server = MicrophoneServer()
        self._shown_badge = ShownBadge()
        self._is_enrolling = False
        self._next_request: Seconds = 0.0

    def run(self, source: Source, sockets: Sequence[RequestSocket]) -> None:
        """Returns at the end of the input or once a stop is requested. Raises `Fault` if the gate cannot go on."""
        next_serve = 0.0
        while not self.stop_requested:
            try:
                item = source.read()
            except EOFError:
                self._captured = steady_time()
                self._publish(self._session.finish())
                if source.is_live:
                    self._announcer.alert(Fault("input_closed", f"The gate stops, because {source.name} was closed."))
                return
            now = self._report_time()
            if isinstance(item, Chunk):
                self._hear(item)
            elif isinstance(item, Gap):
                if not item.is_expected:
                    self._announcer.alert(Fault("audio_backlog", f"No decision is made on old audio: {item.cause}."))
                self._publish(self._session.interrupt())
            if now >= next_serve:
                next_serve = now + _SERVE_EVERY
                self._serve(source, sockets, now)

    def _report_time(self) -> Seconds:
        """Tells the session how much time has passed, so that an attempt ends even if no audio comes."""
        before, self._time_reported = self._time_reported, steady_time()
        self._publish(self._session.wait(self._time_reported - before))
        return self._time_reported

    def _say_code(self, code: str, is_second: bool) -> Seconds:
        self._voice.follow(self._door.last_roster)
        return self._voice.say_code(code, is_second)

    def _is_late(self) -> bool:
        return steady_time() - self._captured > LATEST_ACCEPT

    def _hear(self, chunk: Chunk) -> None:
        if (now := steady_time()) - self._last_audio > DEAF_AFTER:
            self._last_sound = now  # the time without audio does not count as a time of zeros
        self._captured, self._last_audio, self.heartbeat.is_healthy = chunk.captured, now, True
        if self._is_enrolling:
            self.microphone_server.push(chunk)
        else:
            hears_itself = self._voice.echo.is_audible
            self._publish(self._session.hear(self._voice.echo.clean(chunk.samples), hears_itself))
        if self._is_enrolling or self._session.powers[0] > _MUTED_POWER:
            self._last_sound = now

    def _publish(self, events: list[Event]) -> None:
        if not events:
            return
        self._announcer.announce(events)
        if not self._session.open_code:
            self._voice.give_feedback(events)
        try:
            self._recorder.catch_up()
        except Fault as fault:
            # The decision is on record already, so a passing fault loses only some learning.
            if fault.name not in PASSING_FAULTS:
                raise

    def _serve(self, source: Source, sockets: Sequence[RequestSocket], now: Seconds) -> None:
        publisher = self._announcer.publisher
        publisher.serve()
        for socket in sockets:
            socket.serve()
        self._follow_microphone_client()
        if self.reload_requested:
            self._reload()
        if "level" in publisher.wanted:
            level, floor = (round(10 * math.log10(max(power, 1e-10)), 1) for power in self._session.powers)
            publisher.send(Level(level=level, floor=floor))
        if self.heartbeat.is_due(now):
            self._recorder.require_store_in_place()
            self.heartbeat.is_healthy |= source.reconnects
            self.heartbeat.beat(now, self._is_enrolling, self._source_fault(source, now))
        self._attach_new_loudspeaker(source)

    def _source_fault(self, source: Source, now: Seconds) -> Fault | None:
        """Returns why a live source gives nothing to listen to, if it does not."""
        is_stalled = source.is_live and (source.outage or now - self._last_audio > DEAF_AFTER)
        stall = self.microphone_server.fault = source.stall() if is_stalled else None
        # A program may feed a pipe only once it has asked for a code, so only a lost stream refuses requests.
        self._outage = stall if source.reconnects else None
        if stall and self._session.is_talking:  # speech from before a stall must not be judged after it
            self._publish(self._session.interrupt())
        return stall or (_MUTED if source.is_live and now - self._last_sound > DEAF_AFTER else None)

    def handle_request(self, message: Message) -> Message:
        """Answers the control socket, which cannot open the door or enrol anyone."""
        if not isinstance(request := parse_request(message), AttemptRequest):
            return answer_about_members(self._door, request)
        if request.badge is not None:
            self._shown_badge.note(request.badge)
        if self._outage:
            raise Refused("no_audio", str(self._outage))
        if self.microphone_server.has_client:
            raise Refused("enrolling", "Someone is enrolling; try again when they have finished.")
        if (now := self._report_time()) < self._next_request:
            raise Refused("too_many_requests", "Too many requests; send at most five a second.")
        try:
            events, refusal = self._session.request_with_refusal(request.claim, request.badge)
        except MemberError as error:
            raise Refused("not_enrolled", str(error)) from error
        except Fault as fault:
            if fault.name not in PASSING_FAULTS:
                raise
            raise Refused("fault", str(fault)) from fault
        self._next_request = now + _LEAST_GAP_BETWEEN_REQUESTS
        self._publish(events)
        if refusal:
            wait = math.ceil(refusal.retry_after or 0)
            raise Refused(refusal.reason, _WHY_REFUSED.get(refusal.reason, _BARRED).format(wait=wait), wait)
        if self._session.open_claim:
            self.heartbeat.make_due()
        return {}

    def handle_admin_request(self, message: Message) -> Message:
        """Answers the admin socket, which only the gate's user and root can open."""
        return self._shown_badge.answer() if message.get("op") == BADGE_OP else self.microphone_server.handle(message)

    def _follow_microphone_client(self) -> None:
        if self._is_enrolling != self.microphone_server.has_client:
            self._is_enrolling = not self._is_enrolling
            log.info("Microphone %s.", "lent for a recording" if self._is_enrolling else "returned")
            self._publish(self._session.interrupt())
            self.heartbeat.make_due()

    def _attach_new_loudspeaker(self, source: Source) -> None:
        """Starts to use a loudspeaker that has appeared, once nobody is at the door.

        PortAudio sees a new device only after a restart, which interrupts the microphone.
        """
        loudspeaker = self._voice.loudspeaker
        is_free = self._session.is_idle and not self._is_enrolling
        if isinstance(loudspeaker, Loudspeaker) and loudspeaker.has_appeared and is_free:
            if isinstance(source, Microphone):
                source.rescan()
                # This discards the gap that the restart made. It is no fault, and nobody was speaking.
                source.read()
            else:
                list_devices_again()
            loudspeaker.attach()
            self.heartbeat.make_due()

    def _reload(self) -> None:
        self.reload_requested = False
        try:
            require_score_scale(settings := self._read_settings())
        except VoicegateError as error:
            self._announcer.alert(Fault("bad_config", f"Kept the old settings. {error}"))
            return
        self._door.retune(structs.replace(self._door.settings, decision=settings.decision))
        self._session.refresh()
        log.info("Reloaded [decision]: %s.", settings.decision)
