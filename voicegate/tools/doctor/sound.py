"""Checks of the microphone and the loudspeaker."""

import contextlib
from collections.abc import Iterator
from functools import partial

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds
from voicegate.daemon.devices import find_device, list_devices, sound_library, working_rate
from voicegate.daemon.microphone import Capture
from voicegate.daemon.shared_microphone import open_microphone, readings
from voicegate.daemon.sources import Source
from voicegate.errors import Fault, VoicegateError
from voicegate.recognition.voice.enrolment import clipped_share
from voicegate.system.settings import Settings
from voicegate.tools.doctor import tone
from voicegate.tools.doctor.findings import Finding, Notice, check

_LISTEN_SECONDS = 4
_LOUDEST_FLOOR: Decibels = -38
_QUIETEST_SPEECH: Decibels = -55
_SILENCE: Decibels = -100


def examine_sound(settings: Settings, play_tone: bool) -> Iterator[Finding]:
    if not (yield from check("PortAudio", lambda: sound_library().get_portaudio_version()[1])):
        return
    for direction in ("input", "output"):
        for device in list_devices(direction):
            yield Finding("", direction, repr(device["name"]))
    with contextlib.ExitStack() as stack:
        ear = _Ear(settings, stack)
        if (yield from check("microphone", ear.open)):
            yield Finding("", "", f"Say a few words, with a pause: listening for {_LISTEN_SECONDS} s.")
            if (yield from check("level", ear.listen)):
                yield from check("clipping", partial(clipping, ear.heard))
                yield from check("noise floor", partial(floor, ear.heard))
            if ear.loudest_powers:
                yield from check("channels", partial(channels, ear.loudest_powers, settings.audio.channel))
        if play_tone or (settings.gate.mode == "challenge" and settings.loudspeaker.enabled):
            yield from check("loudspeaker", partial(_loudspeaker, settings, ear if len(ear.heard) else None, play_tone))


class _Ear:
    def __init__(self, settings: Settings, stack: contextlib.ExitStack) -> None:
        self._settings, self._stack = settings, stack
        self.heard: Samples = np.zeros(0, np.float32)
        self.loudest_powers: list[float] = []

    def open(self) -> str:
        source = self._stack.enter_context(open_microphone(self._settings))
        self._source: Source = source
        return source.name

    def listen(self) -> str:
        self.heard = self.record(_LISTEN_SECONDS)
        return level(self.heard)

    def record(self, seconds: Seconds) -> Samples:
        pieces = []
        for chunk in readings(self._source):
            pieces.append(chunk.samples)
            if isinstance(chunk, Capture) and chunk.powers:
                self.loudest_powers = list(map(max, chunk.powers, self.loudest_powers or chunk.powers))
            if sum(map(len, pieces)) >= seconds * SAMPLE_RATE:
                break
        return np.concatenate(pieces)


def _levels(heard: Samples) -> Samples:
    piece = SAMPLE_RATE // 20
    levels: Samples = 10 * np.log10(heard[: len(heard) // piece * piece].reshape(-1, piece).var(axis=1) + 1e-12)
    return levels


def channels(powers: list[float], chosen: int | None) -> str:
    levels = 10 * np.log10(np.add(powers, 1e-12))
    shown = ", ".join(
        f"{number}: {'silent' if level < _SILENCE else f'{level:.0f} dBFS'}" for number, level in enumerate(levels, 1)
    )
    if chosen:
        return f"{shown}; listening to {chosen}"
    if len(levels) > 2 or np.ptp(levels) > 20:
        raise Notice(f"{shown}; they may not all carry the voice, so set [audio] channel to the one that does.")
    return f"{shown}; mixed"


def level(heard: Samples) -> str:
    loudest = _levels(heard).max()
    if loudest < _SILENCE:
        raise VoicegateError("The microphone gives only silence; unmute it in alsamixer, or set [audio] device.")
    if loudest < _QUIETEST_SPEECH:
        raise Notice(f"{loudest:.0f} dBFS at most; if you spoke, raise the capture gain in alsamixer.")
    return f"{loudest:.0f} dBFS at the loudest"


def clipping(heard: Samples) -> str:
    if (share := clipped_share(heard)) > 0.001:
        raise VoicegateError(f"{share:.1%} of samples clip; lower the capture gain in alsamixer.")
    return "none"


def floor(heard: Samples) -> str:
    quietest = np.percentile(_levels(heard), 10)
    if quietest > _LOUDEST_FLOOR:
        raise Notice(f"{quietest:.0f} dBFS is noisy; move the microphone away from fans, or closer to the speaker.")
    return f"{quietest:.0f} dBFS"


def _loudspeaker(settings: Settings, ear: _Ear | None, play_tone: bool) -> str:
    try:
        device = find_device(settings.loudspeaker.device, "output")
        count = min(device["max_output_channels"], 2)
        rate = working_rate(device, "output", count)
    except Fault as fault:
        raise fault if play_tone else Notice(f"Codes are not spoken. {fault}") from None
    found = f"{device['name']!r} at {rate} Hz"
    if not play_tone:
        return f"{found}; --tone tries it"
    with tone.playing(device, rate, count):
        during = ear.record(tone.SECONDS + 1.5) if ear else None
    if ear is None or during is None or not tone.is_in(during, ear.heard):
        raise Notice(
            f"The microphone did not hear {found}. If you did not either, raise its volume in alsamixer, or set "
            "[loudspeaker] device. A speakerphone may cancel its own sound."
        )
    return f"{found}; the microphone hears it"
