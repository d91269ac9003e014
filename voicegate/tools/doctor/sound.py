"""These checks listen to the microphone for a few seconds, and can play a tone through the loudspeaker."""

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

# These limits were chosen, not measured on real microphones. They affect only doctor's findings, and not the gate.
_LISTEN_SECONDS = 4
"""This is long enough for a few words and a pause, in which the noise floor shows."""
_LOUDEST_FLOOR: Decibels = -38
"""Noise above this level comes close to the level of ordinary speech."""
_QUIETEST_SPEECH: Decibels = -55
"""At about this level, WebRTC's voice activity detector misses much of the speech."""
_SILENCE: Decibels = -100
"""This is less than one step of 16-bit audio, so only a muted or dead input stays below it."""
_MOST_CLIPPED = 0.001
"""This share of clipped samples is far below what an enrolment tolerates, so the gain is corrected before that."""
_WIDEST_CHANNEL_SPREAD: Decibels = 20
"""Channels whose levels differ by more than this are unlikely to carry the same voice."""


def examine_sound(settings: Settings, play_tone: bool) -> Iterator[Finding]:
    """Lists the sound devices and checks the microphone. It checks the loudspeaker if that is needed or asked for."""
    if not (yield from check("PortAudio", lambda: sound_library().get_portaudio_version()[1])):
        return
    for direction in ("input", "output"):
        for device in list_devices(direction):
            yield Finding("", direction, repr(device["name"]))
    with contextlib.ExitStack() as stack:
        microphone = _MicrophoneCheck(settings, stack)
        if (yield from check("microphone", microphone.open)):
            yield Finding("", "", f"Say a few words, with a pause: listening for {_LISTEN_SECONDS} s.")
            if (yield from check("level", microphone.listen)):
                yield from check("clipping", partial(check_clipping, microphone.heard))
                yield from check("noise floor", partial(check_noise_floor, microphone.heard))
            if microphone.loudest_powers:
                yield from check("channels", partial(channels, microphone.loudest_powers, settings.audio.channel))
        if play_tone or (settings.gate.mode == "challenge" and settings.loudspeaker.enabled):
            working = microphone if len(microphone.heard) else None
            yield from check("loudspeaker", partial(_check_loudspeaker, settings, working, play_tone))


class _MicrophoneCheck:
    """This holds the open microphone between checks, with what it has recorded and each channel's highest power."""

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
        return check_level(self.heard)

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
    """Returns the level in dBFS of each 50 ms of a recording."""
    piece = SAMPLE_RATE // 20
    levels: Samples = 10 * np.log10(heard[: len(heard) // piece * piece].reshape(-1, piece).var(axis=1) + 1e-12)
    return levels


def channels(powers: list[float], chosen: int | None) -> str:
    """Shows each channel's level, and advises choosing one if mixing them could lose the voice."""
    levels = 10 * np.log10(np.add(powers, 1e-12))
    shown = ", ".join(
        f"{number}: {'silent' if level < _SILENCE else f'{level:.0f} dBFS'}" for number, level in enumerate(levels, 1)
    )
    if chosen:
        return f"{shown}; listening to {chosen}"
    if len(levels) > 2 or np.ptp(levels) > _WIDEST_CHANNEL_SPREAD:
        raise Notice(f"{shown}; they may not all carry the voice, so set [audio] channel to the one that does.")
    return f"{shown}; mixed"


def check_level(heard: Samples) -> str:
    """Checks that the loudest part of a recording is loud enough to be speech."""
    loudest = _levels(heard).max()
    if loudest < _SILENCE:
        raise VoicegateError("The microphone gives only silence; unmute it in alsamixer, or set [audio] device.")
    if loudest < _QUIETEST_SPEECH:
        raise Notice(f"{loudest:.0f} dBFS at most; if you spoke, raise the capture gain in alsamixer.")
    return f"{loudest:.0f} dBFS at the loudest"


def check_clipping(heard: Samples) -> str:
    """Checks that hardly any samples are at full scale."""
    if (share := clipped_share(heard)) > _MOST_CLIPPED:
        raise VoicegateError(f"{share:.1%} of samples clip; lower the capture gain in alsamixer.")
    return "none"


def check_noise_floor(heard: Samples) -> str:
    """Checks the background noise, which it takes from the quietest tenth of a recording."""
    quietest = np.percentile(_levels(heard), 10)
    if quietest > _LOUDEST_FLOOR:
        raise Notice(f"{quietest:.0f} dBFS is noisy; move the microphone away from fans, or closer to the speaker.")
    return f"{quietest:.0f} dBFS"


def _check_loudspeaker(settings: Settings, microphone: _MicrophoneCheck | None, play_tone: bool) -> str:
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
        during = microphone.record(tone.SECONDS + 1.5) if microphone else None
    if microphone is None or during is None or not tone.is_heard(during, microphone.heard):
        raise Notice(
            f"The microphone did not hear {found}. If you did not either, raise its volume in alsamixer, or set "
            "[loudspeaker] device. A speakerphone may cancel its own sound."
        )
    return f"{found}; the microphone hears it"
