"""mqtt."""

import typer

from voicegate.cli.common import settings_of, until_stopped
from voicegate.system.extras import require_extra


def mqtt(context: typer.Context) -> None:
    """Bridge the gate to an MQTT broker, with Home Assistant discovery."""
    require_extra("mqtt")
    from voicegate.consumers.mqtt.bridge import run_bridge  # late: it needs that extra

    settings = settings_of(context)
    with until_stopped():
        run_bridge(settings.mqtt, settings.gate_endpoint, settings.subscribe.key)
