"""Sound devices by name, since their numbers shift."""

from typing import Any, Literal

from voicegate.errors import Fault

Direction = Literal["input", "output"]


def sound_library() -> Any:
    try:
        import sounddevice  # late, because importing it connects to the sound server
    except OSError as error:
        raise Fault("portaudio_missing", "PortAudio is missing; run `sudo apt install libportaudio2`.") from error
    except Exception as error:  # sounddevice's own error class cannot be imported if this fails
        raise Fault("microphone_absent", f"No microphone: sound does not start ({error}); check ALSA.") from error
    return sounddevice


def list_devices(direction: Direction) -> list[dict[str, Any]]:
    return [device for device in sound_library().query_devices() if device[f"max_{direction}_channels"] > 0]


def find_device(name: str, direction: Direction) -> dict[str, Any]:
    devices = list_devices(direction)
    if name:
        found = [device for device in devices if device["name"] == name]
        found = found or [device for device in devices if name.casefold() in device["name"].casefold()]
    else:
        found = [device for device in devices if device["index"] == sound_library().default.device[direction]]
    if len(found) == 1:
        return found[0]
    kind, section = ("microphone", "audio") if direction == "input" else ("loudspeaker", "loudspeaker")
    if not devices:
        raise Fault(f"{kind}_absent", f"No {kind} found; plug one in, join the audio group, or stop what is using it.")
    cause = f"{'More than one' if found else 'No'} {kind} matches {name!r}" if name else f"There is no default {kind}"
    names = ", ".join(repr(device["name"]) for device in found or devices)
    raise Fault(f"{kind}_absent", f"{cause}; set [{section}] device to one of {names}.")
