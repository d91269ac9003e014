"""This module finds sound devices by name, since their numbers shift, and finds a sample rate at which they work."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from voicegate.audio.units import SAMPLE_RATE
from voicegate.errors import Fault

Direction = Literal["input", "output"]
Device = dict[str, Any]
"""A device as sounddevice describes it."""

_NOUN_AND_SECTION = {"input": ("microphone", "audio"), "output": ("loudspeaker", "loudspeaker")}
"""For each direction, what messages call the device, and the section of the config that names it."""
_USUAL_RATES = (48_000, 44_100, 32_000, 16_000, 24_000, 22_050, 96_000, 88_200, 192_000, 11_025, 8_000)
"""The standard rates, in the order in which they are tried. Many USB microphones offer only the first two."""
_PA_DEVICE_UNAVAILABLE = -9985
"""This is PortAudio's error code paDeviceUnavailable."""
_CARD_NUMBER = re.compile(r"(?<= \(hw:)\d+")


def sound_library() -> Any:
    """Returns the sounddevice module, or raises `Fault` if it cannot start."""
    try:
        # The import comes late, because it connects to the sound server.
        import sounddevice
    except OSError as error:
        raise Fault("portaudio_missing", "PortAudio is missing; run `sudo apt install libportaudio2`.") from error
    except Exception as error:
        # The error class of sounddevice cannot be named here, since its import has just failed.
        raise Fault("microphone_absent", f"No microphone: sound does not start ({error}); check ALSA.") from error
    return sounddevice


def list_devices_again() -> None:
    """Restarts PortAudio, which lists its devices only when it starts. That ends every stream."""
    sound_library()._terminate()
    sound_library()._initialize()


def sound_card_nodes() -> frozenset[str]:
    """Returns the names of ALSA's usable device nodes, which change when a sound card is plugged in or out.

    This is cheap, unlike starting PortAudio again.
    """
    return frozenset(node.name for node in Path("/dev/snd").glob("pcm*") if os.access(node, os.W_OK))


def list_devices(direction: Direction) -> list[Device]:
    """Returns the devices that were present and free when PortAudio started. It does not look again by itself."""
    return [device for device in sound_library().query_devices() if device[f"max_{direction}_channels"] > 0]


def find_device(name: str, direction: Direction) -> Device:
    """Returns the one device that matches `name`, or the default device if it is empty. Raises `Fault` otherwise."""
    devices = list_devices(direction)
    if name:
        found = _matching(name, devices)
    else:
        found = [device for device in devices if device["index"] == sound_library().default.device[direction]]
    if len(found) == 1:
        return found[0]
    kind, section = _NOUN_AND_SECTION[direction]
    if not devices:
        raise Fault(f"{kind}_absent", f"No {kind} found; plug one in, join the audio group, or stop what is using it.")
    cause = f"{'More than one' if found else 'No'} {kind} matches {name!r}" if name else f"There is no default {kind}"
    names = ", ".join(repr(device["name"]) for device in found or devices)
    raise Fault(f"{kind}_absent", f"{cause}; set [{section}] device to one of {names}.")


def _matching(name: str, devices: list[Device]) -> list[Device]:
    """Matches the whole name, or else a part of it, or else a part without the card's number.

    The N of "(hw:N,0)" changes between boots, so it serves only to tell two cards of one make apart.
    """

    def unnumbered(text: str) -> str:
        return _CARD_NUMBER.sub("", text.casefold())

    return (
        [device for device in devices if device["name"] == name]
        or [device for device in devices if name.casefold() in device["name"].casefold()]
        or [device for device in devices if unnumbered(name) in unnumbered(device["name"])]
    )


def working_rate(device: Device, direction: Direction, channels: int) -> int:
    """Returns a rate that the device accepts, and prefers those of 16 kHz or more. It opens the device briefly.

    PortAudio's default rate is not enough: it gives one for both directions, yet a headset may capture at 16 kHz and
    play at 48 kHz.
    """
    sounddevice = sound_library()
    check = sounddevice.check_input_settings if direction == "input" else sounddevice.check_output_settings
    rates = dict.fromkeys((int(device["default_samplerate"]), *_USUAL_RATES))
    causes = []
    for rate in sorted(rates, key=lambda rate: rate < SAMPLE_RATE):
        try:
            check(device["index"], channels, "float32", samplerate=rate)
        except sounddevice.PortAudioError as error:
            causes.append(error.args[0])
            # The device is busy, and each further try would wait a second for it.
            if error.args[1:2] == (_PA_DEVICE_UNAVAILABLE,):
                break
        else:
            return rate
    kind, section = _NOUN_AND_SECTION[direction]
    remedy = f"stop what is using it, or set [{section}] device to another"
    raise Fault(f"{kind}_absent", f"Cannot open the {kind} {device['name']!r} ({causes[-1]}); {remedy}.")
