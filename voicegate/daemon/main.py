"""This module puts a gate together, runs it, and shuts it down."""

import contextlib
import logging
import signal
from collections.abc import Callable
from pathlib import Path

import zmq

from voicegate.audio.files import stream_file
from voicegate.audio.units import Seconds
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.gate_voice import GateVoice
from voicegate.daemon.loop import Daemon
from voicegate.daemon.loudspeaker import Loudspeaker
from voicegate.daemon.microphone import Microphone
from voicegate.daemon.sources import FileSource, RealtimeSource, Source, StdinSource
from voicegate.errors import Fault
from voicegate.gate.door import StoredDoor
from voicegate.gate.gate import Gate
from voicegate.gate.models import load_model
from voicegate.gate.moving import model_to_move_to
from voicegate.gate.recorder import StoreRecorder
from voicegate.protocol.events import Alert
from voicegate.protocol.sockets import RequestSocket, reserve_ipc_path
from voicegate.system.endpoints import admin_endpoint, control_endpoint, ipc_path
from voicegate.system.memory import has_swap, keep_memory_off_disk
from voicegate.system.settings import Settings
from voicegate.system.systemd import notify

_LONGEST_WAIT_FOR_STORE: Seconds = 0.7
"""This wait was chosen to be longer than a command's write takes, yet short enough that the audio stays fresh."""

log = logging.getLogger(__name__)


def run_gate(
    read_settings: Callable[[], Settings],
    input_path: Path | None = None,
    realtime: bool = False,
    draw_code: Callable[[], str] | None = None,
) -> None:
    """Runs until SIGTERM, a fault or the end of the input. Only tests, from Python, replace `draw_code`."""
    is_memory_locked = keep_memory_off_disk()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    settings = read_settings()
    events, local = settings.publish.endpoint, settings.local_endpoint
    with contextlib.ExitStack() as stack:
        for endpoint in (events, control_endpoint(local), admin_endpoint(local)):
            if path := ipc_path(endpoint):
                stack.enter_context(reserve_ipc_path(path))
        door = stack.enter_context(Gate(settings)).door
        recorder = _prepare_store(door)
        speaks = input_path is None and settings.gate.mode == "challenge" and settings.loudspeaker.enabled
        voice = GateVoice(Loudspeaker(settings.loudspeaker.device) if speaks else None)
        announcer = Announcer(door)
        stack.callback(announcer.publisher.close)
        daemon = Daemon(door, recorder, announcer, voice, read_settings, draw_code)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        stack.callback(context.destroy, 0)
        sockets = [
            RequestSocket(context, control_endpoint(local), 0o660, daemon.handle_request, announcer.alert),
            RequestSocket(context, admin_endpoint(local), 0o600, daemon.microphone_server.handle, announcer.alert),
        ]
        signal.signal(signal.SIGHUP, lambda *_: setattr(daemon, "reload_requested", True))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(daemon, "stop_requested", True))
        try:
            announcer.publisher.await_subscribers()
            source = _source(input_path, realtime) if input_path else stack.enter_context(Microphone(settings.audio))
            members = len(door.last_roster.names) if door.last_roster else 0
            if not is_memory_locked and has_swap():
                log.warning("The gate could not lock its memory, so audio may reach swap; see `voicegate doctor`.")
            log.info("Ready: %s mode, %d enrolled, events at %s", settings.gate.mode, members, events)
            notify("READY=1")
            daemon.run(source, sockets)
        except Fault as fault:
            announcer.send_alert(Alert(alert=fault.name, detail=str(fault)))
            daemon.heartbeat.send_status("stopped", fault.name)
            raise
        notify("STOPPING=1")
        daemon.heartbeat.send_status("stopped", None)


def _prepare_store(door: StoredDoor) -> StoreRecorder:
    """Checks the store and loads the models, so that a fault shows at the start and not while someone waits."""
    recorder, members, settings = StoreRecorder(door), door.members(), door.settings
    door.follows_file = False
    members.database.check_integrity()
    roster = door.roster()
    if roster is None and settings.voice.frontend:
        load_model(settings, settings.voice.frontend)
    if roster and settings.gate.mode == "challenge" and settings.decision.learn:
        model_to_move_to(door)
    members.database.wait_for_locks(_LONGEST_WAIT_FOR_STORE)
    return recorder


def _source(path: Path, realtime: bool) -> Source:
    source = StdinSource() if str(path) == "-" else FileSource(stream_file(path))
    return RealtimeSource(source) if realtime else source
