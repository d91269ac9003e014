"""This module makes a client for the broker in `[mqtt]`. The bridge and a building's sync both use it.

It needs the mqtt extra.
"""

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from voicegate.errors import VoicegateError
from voicegate.system.config_file import read_secret
from voicegate.system.endpoints import is_loopback
from voicegate.system.settings import MqttSettings


def _uses_tls(settings: MqttSettings) -> bool:
    """Whether to use TLS. Unless `tls` is set, it is on if a certificate is named or the broker is not local."""
    local = settings.host == "localhost" or is_loopback(f"{settings.host}:0")
    return bool(settings.ca_file or settings.cert_file or not local) if settings.tls is None else settings.tls


def broker_address(settings: MqttSettings) -> tuple[str, int]:
    """Returns the broker's host and port. The port defaults to MQTT's registered one, with or without TLS."""
    return settings.host, settings.port or (8883 if _uses_tls(settings) else 1883)


def cause_of_disconnection(flags: paho.DisconnectFlags, reason: object) -> str:
    """Returns the broker's reason if it gave one. Where it gave none, paho's is only "Unspecified error"."""
    return str(reason) if flags.is_disconnect_packet_from_server else "the connection was lost"


def new_client(settings: MqttSettings, client_id: str) -> paho.Client:
    """Returns an MQTT 5 client with the settings' TLS and credentials. It is not yet connected.

    Give the same `client_id` each time. The broker then ends a stale connection as soon as the new one arrives, so the
    stale one's last will cannot be published later.
    """
    client = paho.Client(CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5)
    client.reconnect_delay_set(1, 5)
    if settings.username:
        password = read_secret(settings.password_file) if settings.password_file else None
        client.username_pw_set(settings.username, password)
    if _uses_tls(settings):
        files = [str(path) if path else None for path in (settings.ca_file, settings.cert_file, settings.key_file)]
        try:
            client.tls_set(files[0], files[1], files[2])
        except (OSError, ValueError) as error:
            raise VoicegateError(f"Cannot set up TLS ({error}); check [mqtt] ca_file and cert_file.") from error
    return client
