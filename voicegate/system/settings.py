"""This module declares every setting, with its default and its limits. `config.toml` explains each one.

The limits were chosen to refuse values that can only be mistakes.
"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from msgspec import Meta, Struct, field, structs

from voicegate.errors import ConfigError
from voicegate.system.endpoints import default_endpoint, ipc_path, is_loopback, local_endpoint
from voicegate.system.stream_address import StreamAddress

Mode = Literal["listen", "challenge"]
Language = Literal["en", "de", "es", "fr"]
Frontend = Literal["mfcc", "neural"]
Port = Annotated[int, Meta(ge=1, le=65535)]
Channel = Annotated[int, Meta(ge=1, le=32)]
TopicLevel = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*\Z", max_length=64)]
"""This is the start of an MQTT topic. It cannot hold MQTT's wildcards."""


class Endpoint(str):
    """An endpoint is a ZeroMQ address of the form ipc://ABSOLUTE_PATH or tcp://ADDRESS:PORT."""


def _data_folder() -> Path:
    return platformdirs.user_data_path("voicegate")


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """This is the base of the config's sections. They cannot be changed, and refuse unknown keys."""


class StoreSettings(Section, frozen=True):
    """`[store]` says where the store, its backups and the downloaded models are, and how long the log may grow."""

    dir: Path = field(default_factory=_data_folder)
    models: Path = field(default_factory=lambda: _data_folder() / "models")
    log_entries: Annotated[int, Meta(ge=10, le=1_000_000)] = 50_000
    log_days: Annotated[float, Meta(gt=0, le=36_500)] | None = None
    backups: Path | None = None
    backups_kept: Annotated[int, Meta(ge=1, le=1000)] = 30
    backup_key: Annotated[str, Meta(pattern=r"^age1[0-9a-z]{58}\Z")] | None = None


class AudioSettings(Section, frozen=True):
    """`[audio]` chooses a sound card's microphone or a network one, and the pause that ends an utterance."""

    device: str = ""
    channel: Channel | None = None
    hangover: Annotated[float, Meta(ge=0.3, le=3)] = 1.0
    source: StreamAddress | None = None
    password_file: Path | None = None


class VoiceSettings(Section, frozen=True):
    """`[voice]` chooses the speaker model."""

    frontend: Frontend | None = None
    model: Path | None = None
    previous_model: Path | None = None


class DecisionSettings(Section, frozen=True):
    """`[decision]` says how strict the gate is, and whether it learns from attempts."""

    false_accept_rate: Annotated[float, Meta(ge=1e-9, le=0.1)] = 0.001
    threshold: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None
    learn: bool = True
    check_playback: bool = True


class GateSettings(Section, frozen=True):
    """`[gate]` names the door, and says how an attempt is made there."""

    name: Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]+\Z", max_length=64)] = "front"
    mode: Mode = "listen"
    require_claim: bool = False
    language: Language = "en"


class ChallengeSettings(Section, frozen=True):
    """`[challenge]` says how long a code is, how soon it must be said, and whether speech alone draws one."""

    digits: Annotated[int, Meta(ge=5, le=10)] = 6
    seconds: Annotated[float, Meta(ge=2, le=60)] = 15.0
    on_speech: bool = True


class LoudspeakerSettings(Section, frozen=True):
    """`[loudspeaker]` says whether the gate speaks, and through which device or command."""

    enabled: bool = True
    device: str = ""
    command: list[str] = field(default_factory=list)


class FurtherGateSettings(Section, frozen=True):
    """`[gates.NAME]` adds a gate on the same box, with a doorbell of its own and the same members."""

    source: StreamAddress
    password_file: Path | None = None
    channel: Channel | None = None
    command: list[str] = field(default_factory=list)


class PublishSettings(Section, frozen=True):
    """`[publish]` says where the gate sends its events, and how long a decision stays fresh."""

    endpoint: Endpoint = field(default_factory=lambda: Endpoint(default_endpoint()))
    local: Endpoint | None = None
    curve: bool = False
    valid_seconds: Annotated[float, Meta(ge=0.2, le=10)] = 2.0

    @property
    def uses_curve(self) -> bool:
        """Whether CURVE encryption is on. It always is for an endpoint that other machines can reach."""
        return self.curve or not (ipc_path(self.endpoint) or is_loopback(self.endpoint))


class SubscribeSettings(Section, frozen=True):
    """`[subscribe]` says where commands such as `watch` and `lock` find the gate, and which key they use."""

    endpoint: Endpoint | None = None
    key: Path | None = None


class LockSettings(Section, frozen=True):
    """`[lock]` describes the relay or the command that opens the door."""

    pin: Annotated[int, Meta(ge=0, le=1023)] | None = None
    chip: str | None = None
    active_high: bool | None = None
    pulse_seconds: Annotated[float, Meta(ge=0.05, le=30)] = 3.0
    command: list[str] = field(default_factory=list)
    require_live: bool = True


class ReaderSettings(Section, frozen=True):
    """`[reader]` names the badge reader or keypad that `voicegate reader` takes."""

    device: str = ""


class KioskSettings(Section, frozen=True):
    """`[kiosk]` sets the port of the screen at the door."""

    port: Port = 8470


class ConsoleSettings(Section, frozen=True):
    """`[console]` sets the address and the TLS certificate of the owner's console."""

    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Port = 8471
    cert_file: Path | None = None
    key_file: Path | None = None


class MqttSettings(Section, frozen=True):
    """`[mqtt]` says how to reach the MQTT broker, and what the topics start with."""

    host: Annotated[str, Meta(min_length=1)] = "localhost"
    port: Port | None = None
    tls: bool | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None
    prefix: TopicLevel = "voicegate"
    discovery_prefix: TopicLevel = "homeassistant"
    member_switches: bool = False


class BuildingSettings(Section, frozen=True):
    """`[building]` says how long a follower trusts its members without hearing from the leader."""

    trust_hours: Annotated[float, Meta(ge=0.1, le=100_000)] | None = None


class Settings(Section, frozen=True):
    """This is the whole config, with a field for each section."""

    store: StoreSettings = field(default_factory=StoreSettings)
    audio: AudioSettings = field(default_factory=AudioSettings)
    voice: VoiceSettings = field(default_factory=VoiceSettings)
    decision: DecisionSettings = field(default_factory=DecisionSettings)
    gate: GateSettings = field(default_factory=GateSettings)
    challenge: ChallengeSettings = field(default_factory=ChallengeSettings)
    loudspeaker: LoudspeakerSettings = field(default_factory=LoudspeakerSettings)
    publish: PublishSettings = field(default_factory=PublishSettings)
    subscribe: SubscribeSettings = field(default_factory=SubscribeSettings)
    lock: LockSettings = field(default_factory=LockSettings)
    reader: ReaderSettings = field(default_factory=ReaderSettings)
    kiosk: KioskSettings = field(default_factory=KioskSettings)
    console: ConsoleSettings = field(default_factory=ConsoleSettings)
    mqtt: MqttSettings = field(default_factory=MqttSettings)
    building: BuildingSettings = field(default_factory=BuildingSettings)
    gates: dict[str, FurtherGateSettings] = field(default_factory=dict)

    @property
    def first_gate(self) -> str:
        """This is the name of the gate that `[gate]` describes. The store calls that one its own door."""
        return self.gate.name

    @property
    def needs_network(self) -> bool:
        """Whether the gate itself, or the command that it runs, may have to use the network."""
        return bool(self.audio.source or self.loudspeaker.command or not ipc_path(self.publish.endpoint))

    @property
    def stream_passwords(self) -> set[Path]:
        """These are the password files of all the box's network microphones."""
        return set(filter(None, [self.audio.password_file, *(each.password_file for each in self.gates.values())]))

    def for_gate(self, name: str | None) -> "Settings":
        """Returns the settings of one of the box's gates. A further one shares all but its sound and its sockets."""
        if name is None or name.casefold() == self.gate.name.casefold():
            return self
        if (found := next((each for each in self.gates if each.casefold() == name.casefold()), None)) is None:
            raise ConfigError(f"There is no gate {name!r}; choose from {', '.join([self.gate.name, *self.gates])}.")
        own = self.gates[found]
        changes: dict[str, Any] = {
            "gate": structs.replace(self.gate, name=found),
            "audio": AudioSettings("", own.channel, self.audio.hangover, own.source, own.password_file),
            "loudspeaker": LoudspeakerSettings(bool(own.command), command=own.command),
            "publish": PublishSettings(
                Endpoint(f"{local_endpoint(self.local_endpoint)}-{found}"), valid_seconds=self.publish.valid_seconds
            ),
            # The first gate's lock must never open for someone at another door.
            "lock": LockSettings(),
            "reader": ReaderSettings(),
            "subscribe": SubscribeSettings(),
        }
        return _OfFurtherGate(**structs.asdict(self) | changes, first=self.gate.name)

    @property
    def local_endpoint(self) -> str:
        """This is the endpoint that the control and admin sockets are named after."""
        return self.publish.local or self.publish.endpoint

    @property
    def gate_endpoint(self) -> str:
        """This is where a subscriber finds the gate. One that listens on all addresses is reached on loopback."""
        return self.subscribe.endpoint or re.sub(r"//(\*|0\.0\.0\.0):", "//127.0.0.1:", self.publish.endpoint)


class _OfFurtherGate(Settings, frozen=True):
    first: str = ""

    @property
    def first_gate(self) -> str:
        return self.first
