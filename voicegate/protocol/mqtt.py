"""A client for the broker of `[mqtt]`, with its TLS and credentials."""

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from voicegate.errors import VoicegateError
from voicegate.system.config_file import read_text
from voicegate.system.endpoints import is_loopback
from voicegate.system.settings import MqttSettings


def _uses_tls(settings: MqttSettings) -> bool:
    local = settings.host == "localhost" or is_loopback(f"{settings.host}:0")
    return bool(settings.ca_file or settings.cert_file or not local) if settings.tls is None else settings.tls


def broker_address(settings: MqttSettings) -> tuple[str, int]:
    return settings.host, settings.port or (8883 if _uses_tls(settings) else 1883)


def new_client(settings: MqttSettings, client_id: str) -> paho.Client:
    """MQTT 5, not yet connected. Give the same id each time: the broker then ends a connection that was left behind
    as soon as the new one comes, and so cannot publish its will later.
    """
    client = paho.Client(CallbackAPIVersion.VERSION2, client_id, protocol=paho.MQTTv5)
    client.reconnect_delay_set(1, 5)
    if settings.username:
        password = read_text(settings.password_file).partition("\n")[0] if settings.password_file else None
        client.username_pw_set(settings.username, password)
    if _uses_tls(settings):
        files = [str(path) if path else None for path in (settings.ca_file, settings.cert_file, settings.key_file)]
        try:
            client.tls_set(files[0], files[1], files[2])
        except (OSError, ValueError) as error:
            raise VoicegateError(f"Cannot set up TLS ({error}); check [mqtt] ca_file and cert_file.") from error
    return client
