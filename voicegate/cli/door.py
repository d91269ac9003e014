"""These commands run or drive the programs at a door: run, request, lock, reader, kiosk and mqtt.

Each imports its program only when it runs. The lock's process therefore holds no web server and no recognition code,
and only `mqtt` needs the mqtt extra.
"""

from pathlib import Path
from typing import get_args

import click

from voicegate.cli.common import claim_option, settings_of, until_stopped
from voicegate.client import request_attempt
from voicegate.errors import VoicegateError
from voicegate.protocol.events import Mode
from voicegate.protocol.requests import require_ok
from voicegate.system.extras import require_extra


@click.command()
@click.option(
    "--input",
    "input_path",
    type=Path,
    metavar="FILE",
    help="Read this, not the microphone. - is 16 kHz mono s16le on stdin.",
)
@click.option("--realtime", is_flag=True, help="Read the input at the speed of speech.")
@click.option(
    "--default-mode", type=click.Choice(get_args(Mode)), default="listen", help="The mode if the config names none."
)
@click.pass_context
def run(context: click.Context, input_path: Path | None, realtime: bool, default_mode: Mode) -> None:
    """Run the gate."""
    from voicegate.daemon.main import run_gate

    if input_path and str(input_path).lower().startswith(("rtsp:", "rtsps:")):
        raise VoicegateError(
            "--input takes a file; put a doorbell's address in [audio] source, as docs/doorbell.md shows."
        )
    run_gate(lambda: settings_of(context, default_mode), input_path, realtime)


@click.command()
@claim_option
@click.option("--badge", metavar="NUMBER", help="Check against this badge's owner alone.")
@click.pass_context
def request(context: click.Context, claim: str | None, badge: str | None) -> None:
    """Ask the running gate to start an attempt, as a button or badge reader would."""
    require_ok(request_attempt(settings_of(context).local_endpoint, claim, badge=badge))
    print("The attempt has started.")


@click.command()
@click.option("--release", is_flag=True, help="Only release the relay, and exit.")
@click.pass_context
def lock(context: click.Context, release: bool) -> None:
    """Pulse a relay or run a command on each fresh, live accept."""
    from voicegate.consumers.lock import release_relay, run_lock

    with until_stopped():
        if release:
            release_relay(lambda: settings_of(context))
        else:
            run_lock(settings_of(context))


@click.command()
@click.option("--list", "list_devices", is_flag=True, help="Only show the devices that could be one.")
@click.pass_context
def reader(context: click.Context, list_devices: bool) -> None:
    """Pass on the numbers from a USB badge reader or keypad, and keep its keys from the console."""
    require_extra("reader")
    from voicegate.consumers.reader.device import keyboards, run_reader

    if list_devices:
        print(*keyboards() or ["No USB keyboard or keyboard-type reader is plugged in."], sep="\n")
        return
    with until_stopped():
        run_reader(settings_of(context))


@click.command()
@click.pass_context
def kiosk(context: click.Context) -> None:
    """Serve a full-screen page for the door, on loopback."""
    from voicegate.web.kiosk.server import run_kiosk

    with until_stopped():
        run_kiosk(settings_of(context))


@click.command()
@click.pass_context
def mqtt(context: click.Context) -> None:
    """Bridge the gate to an MQTT broker, with Home Assistant discovery."""
    require_extra("mqtt")
    from voicegate.consumers.mqtt.bridge import run_bridge

    with until_stopped():
        run_bridge(settings_of(context))
