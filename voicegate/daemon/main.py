"""Puts a gate together, runs it, and takes it apart."""

import contextlib
import logging
import signal
from collections.abc import Callable
from pathlib import Path

import zmq

from voicegate.audio.files import stream_file
from voicegate.bus.binding import sole_owner
from voicegate.bus.requests import RequestSocket
from voicegate.config.settings import Settings
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.control import Control
from voicegate.daemon.custody import Custody
from voicegate.daemon.hearing import Hearing
from voicegate.daemon.heartbeat import Heartbeat
from voicegate.daemon.loop import Loop
from voicegate.daemon.speaking import Speaking
from voicegate.errors import Fault
from voicegate.library.gate import Gate
from voicegate.library.translation import as_alert
from voicegate.sound.loudspeaker import Loudspeaker
from voicegate.sound.microphone import Microphone
from voicegate.sound.sources import FileSource, Paced, Source, StdinSource
from voicegate.system.memory import has_swap, keep_memory_off_disk
from voicegate.system.notify import notify
from voicegate.wire.endpoints import admin_endpoint, control_endpoint, ipc_path

log = logging.getLogger(__name__)


def run_gate(
    read_settings: Callable[[], Settings],
    input_path: Path | None = None,
    realtime: bool = False,
    draw_code: Callable[[], str] | None = None,
) -> None:
    """Runs until SIGTERM, a fault or the end of the input. Only tests, from Python, replace `draw_code`."""
    is_locked = keep_memory_off_disk()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    settings = read_settings()
    events, local = settings.publish.endpoint, settings.local_endpoint
    with contextlib.ExitStack() as stack:
        for endpoint in (events, control_endpoint(local), admin_endpoint(local)):
            if path := ipc_path(endpoint):
                stack.enter_context(sole_owner(path))
        gate = stack.enter_context(Gate(settings))
        custody = Custody(gate)
        speaks = input_path is None and settings.gate.mode == "challenge" and settings.loudspeaker.enabled
        speaking = Speaking(Loudspeaker(settings.loudspeaker.device) if speaks else None)
        announcer = Announcer(gate)
        stack.callback(announcer.publisher.close)
        hearing = Hearing(gate, custody, announcer, speaking, input_path is None, draw_code)
        heartbeat = Heartbeat(gate, custody, hearing, announcer)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        stack.callback(context.destroy, 0)
        sockets = [
            RequestSocket(context, control_endpoint(local), 0o660, Control(hearing).handle, announcer.alert),
            RequestSocket(context, admin_endpoint(local), 0o600, hearing.lender.handle, announcer.alert),
        ]
        loop = Loop(gate, hearing, heartbeat, announcer, sockets, read_settings)
        signal.signal(signal.SIGHUP, lambda *_: setattr(loop, "reload_requested", True))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(loop, "stop_requested", True))
        try:
            announcer.publisher.await_subscribers()
            source = _source(input_path, realtime) if input_path else stack.enter_context(Microphone(settings.audio))
            members = len(gate.membership.roster.names) if gate.membership.roster else 0
            if not is_locked and has_swap():
                log.warning("The gate could not lock its memory, so audio may reach swap; see `voicegate doctor`.")
            log.info("Ready: %s mode, %d enrolled, events at %s", settings.gate.mode, members, events)
            notify("READY=1")
            loop.run(source)
        except Fault as fault:
            announcer.record_alert(as_alert(fault))
            heartbeat.send_status("stopped", fault.name)
            raise
        notify("STOPPING=1")
        heartbeat.send_status("stopped", None)


def _source(path: Path, realtime: bool) -> Source:
    source = StdinSource() if str(path) == "-" else FileSource(stream_file(path))
    return Paced(source) if realtime else source
