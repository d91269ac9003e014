"""This module puts a gate together, runs it, and shuts it down."""

import contextlib
import logging
import signal
from collections.abc import Callable
from pathlib import Path

import zmq

from voicegate.audio.files import stream_file
from voicegate.audio.units import Seconds
from voicegate.daemon import recorded_prompts
from voicegate.daemon.announcer import Announcer
from voicegate.daemon.command_loudspeaker import CommandLoudspeaker
from voicegate.daemon.gate_voice import GateVoice
from voicegate.daemon.loop import Daemon
from voicegate.daemon.loudspeaker import Loudspeaker
from voicegate.daemon.shared_microphone import own_microphone
from voicegate.daemon.sources import FileSource, RealtimeSource, Source, StdinSource
from voicegate.decision.answer import possible_codes
from voicegate.errors import Fault, VoicegateError
from voicegate.gate.door import StoredDoor
from voicegate.gate.models import configured_network, load_model
from voicegate.gate.moving import model_to_move_to
from voicegate.gate.recorder import StoreRecorder
from voicegate.protocol.events import Alert
from voicegate.protocol.sockets import RequestSocket, reserve_ipc_path
from voicegate.recognition.voice.model import CAMPPLUS
from voicegate.recognition.voice.neural import fast_copy
from voicegate.store import doors, models
from voicegate.store.database import Database
from voicegate.system.endpoints import admin_endpoint, control_endpoint, ipc_path, local_path
from voicegate.system.memory import has_swap, keep_memory_off_disk
from voicegate.system.settings import Settings
from voicegate.system.systemd import is_network_closed, notify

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
    if settings.needs_network and is_network_closed():
        raise VoicegateError(
            "These settings need the network, which the service lacks; run `sudo voicegate service install`."
        )
    events, local = settings.publish.endpoint, settings.local_endpoint
    with contextlib.ExitStack() as stack:
        for endpoint in (events, control_endpoint(local), admin_endpoint(local)):
            if path := ipc_path(endpoint):
                stack.enter_context(reserve_ipc_path(path))
        door = stack.enter_context(contextlib.closing(StoredDoor(settings, Database.of(settings.store))))
        recorder = _prepare_store(door)
        _fill_caches(door)
        voice = _voice(settings, input_path is None, stack)
        voice.follow(door.last_roster)
        announcer = Announcer(door)
        stack.callback(announcer.publisher.close)
        daemon = Daemon(door, recorder, announcer, voice, read_settings, draw_code)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        stack.callback(context.destroy, 0)
        sockets = [
            RequestSocket(context, control_endpoint(local), 0o660, daemon.handle_request, announcer.alert),
            RequestSocket(context, admin_endpoint(local), 0o600, daemon.handle_admin_request, announcer.alert),
        ]
        signal.signal(signal.SIGHUP, lambda *_: setattr(daemon, "reload_requested", True))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(daemon, "stop_requested", True))
        try:
            announcer.publisher.await_subscribers()
            source = _source(input_path, realtime) if input_path else stack.enter_context(own_microphone(settings))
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
    if settings.gate.name != settings.first_gate and doors.role(members.database) == "follower":
        raise VoicegateError("A follower has one gate; put [gates] at the building's leader, or on a box of its own.")
    members.database.check_integrity()
    if any(each.id.matches(CAMPPLUS.id) for each in models.in_use(members.database)):
        fast_copy.make(configured_network(settings))
    roster = door.roster()
    if roster is None and settings.voice.frontend:
        load_model(settings, settings.voice.frontend)
    if roster and settings.gate.mode == "challenge" and settings.decision.learn:
        model_to_move_to(door)
    members.database.wait_for_locks(_LONGEST_WAIT_FOR_STORE)
    return recorder


def _fill_caches(door: StoredDoor) -> None:
    """Counts the possible codes and prepares the playback check, before anyone is at the door.

    On a small box, doing that during the first attempt can take so long that its audio is dropped as too old.
    """
    if door.settings.gate.mode == "challenge":
        possible_codes(door.settings.challenge.digits)
    if door.last_roster:
        _ = door.last_roster.microphone


def _voice(settings: Settings, has_microphone: bool, stack: contextlib.ExitStack) -> GateVoice:
    """A sound card is used only beside a microphone. A command is used with any input, since the owner named it."""
    chosen = settings.loudspeaker
    if not (settings.gate.mode == "challenge" and chosen.enabled and (has_microphone or chosen.command)):
        return GateVoice(None)
    language, recorded = settings.gate.language, recorded_prompts.load(settings)
    if not chosen.command:
        return GateVoice(Loudspeaker(chosen.device), language, recorded)
    loudspeaker = CommandLoudspeaker(chosen.command, local_path(settings.local_endpoint))
    return GateVoice(stack.enter_context(contextlib.closing(loudspeaker)), language, recorded)


def _source(path: Path, realtime: bool) -> Source:
    source = StdinSource() if str(path) == "-" else FileSource(stream_file(path))
    return RealtimeSource(source) if realtime else source
