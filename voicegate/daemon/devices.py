"""Sound devices by name, since their numbers shift, and the rates at which they work."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from voicegate.audio.units import SAMPLE_RATE
from voicegate.errors import Fault

Direction = Literal["input", "output"]
Device = dict[str, Any]
"""As sounddevice describes it."""

_KINDS = {"input": ("microphone", "audio"), "output": ("loudspeaker", "loudspeaker")}
_USUAL_RATES = (48_000, 44_100, 32_000, 16_000, 24_000, 22_050, 96_000, 88_200, 192_000, 11_025, 8_000)
_UNAVAILABLE = -9985  # paDeviceUnavailable
_CARD_NUMBER = re.compile(r"(?<= \(hw:)\d+")


def sound_library() -> Any:
    try:
        import sounddevice  # late, because importing it connects to the sound server
    except OSError as error:
        raise Fault("portaudio_missing", "PortAudio is missing; run `sudo apt install libportaudio2`.") from error
    except Exception as error:  # sounddevice's own error class cannot be imported if this fails
        raise Fault("microphone_absent", f"No microphone: sound does not start ({error}); check ALSA.") from error
    return sounddevice


def cards() -> frozenset[str]:
    """Changes when a sound card is plugged in or out. Cheap, unlike starting PortAudio again."""
    return frozenset(node.name for node in Path("/dev/snd").glob("pcm*") if os.access(node, os.W_OK))


def list_devices(direction: Direction) -> list[Device]:
    """Those that were present and free when PortAudio started. It does not look again by itself."""
    return [device for device in sound_library().query_devices() if device[f"max_{direction}_channels"] > 0]


def find_device(name: str, direction: Direction) -> Device:
    devices = list_devices(direction)
    if name:
        found = _matching(name, devices)
    else:
        found = [device for device in devices if device["index"] == sound_library().default.device[direction]]
    if len(found) == 1:
        return found[0]
    kind, section = _KINDS[direction]
    if not devices:
        raise Fault(f"{kind}_absent", f"No {kind} found; plug one in, join the audio group, or stop what is using it.")
    cause = f"{'More than one' if found else 'No'} {kind} matches {name!r}" if name else f"There is no default {kind}"
    names = ", ".join(repr(device["name"]) for device in found or devices)
    raise Fault(f"{kind}_absent", f"{cause}; set [{section}] device to one of {names}.")


def _matching(name: str, devices: list[Device]) -> list[Device]:
    """The N of "(hw:N,0)" changes between boots, so it only tells two cards of one make apart."""

    def unnumbered(text: str) -> str:
        return _CARD_NUMBER.sub("", text.casefold())

    return (
        [device for device in devices if device["name"] == name]
        or [device for device in devices if name.casefold() in device["name"].casefold()]
        or [device for device in devices if unnumbered(name) in unnumbered(device["name"])]
    )


def working_rate(device: Device, direction: Direction, channels: int) -> int:
    """PortAudio gives one default rate for both directions, yet a headset may capture at 16 kHz and play at 48.

    Asking opens the device for a moment.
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
            if error.args[1:2] == (_UNAVAILABLE,):  # each try would wait a second for it
                break
        else:
            return rate
    kind, section = _KINDS[direction]
    remedy = f"stop what is using it, or set [{section}] device to another"
    raise Fault(f"{kind}_absent", f"Cannot open the {kind} {device['name']!r} ({causes[-1]}); {remedy}.")
