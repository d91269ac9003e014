"""These checks listen to the microphone for a few seconds, and can play a tone through the loudspeaker."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Decibels, Samples, Seconds
from voicegate.audio.utterance import utterances_in
from voicegate.daemon.command_loudspeaker import CommandLoudspeaker, require_player
from voicegate.daemon.devices import find_device, list_devices, sound_library, working_rate
from voicegate.daemon.echo import LATEST_ECHO
from voicegate.daemon.shared_microphone import open_microphone, readings
from voicegate.daemon.sources import Capture
from voicegate.errors import Fault, VoicegateError
from voicegate.recognition.voice.enrolment import clipped_share
from voicegate.system.endpoints import local_path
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
_STEADY: Decibels = 6
"""A channel whose level rises by less than this, while another's rises by twice as much, does not carry the voice."""
_NARROW_BY: Decibels = 35
"""Speech and room noise have less than this much less power above 4.5 kHz than near 3 kHz."""
_WHERE = "in alsamixer or the doorbell's app"


def examine_sound(settings: Settings, play_tone: bool) -> Iterator[Finding]:
    """Lists the sound devices and checks the microphone. It checks the loudspeaker if that is needed or asked for."""
    speaks = play_tone or (settings.gate.mode == "challenge" and settings.loudspeaker.enabled)
    if not settings.audio.source:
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
                yield from check("band", partial(check_band, microphone.heard))
            if microphone.powers:
                yield from check("channels", partial(channels, microphone.powers, settings.audio.channel))
        if speaks:
            working = microphone if len(microphone.heard) else None
            test = _check_command if settings.loudspeaker.command else _check_loudspeaker
            yield from check("loudspeaker", partial(test, settings, working, play_tone))


class _MicrophoneCheck:
    """This holds the open microphone between checks, with what it has recorded and each channel's power over time."""

    def __init__(self, settings: Settings, stack: contextlib.ExitStack) -> None:
        self._settings, self._stack = settings, stack
        self.heard: Samples = np.zeros(0, np.float32)
        self.powers: list[list[float]] = []

    def open(self) -> str:
        self._source = source = self._stack.enter_context(open_microphone(self._settings))
        next(readings(source))  # a stream shows only now whether it works
        return source.name

    def listen(self) -> str:
        self.heard = self.record(_LISTEN_SECONDS)
        return check_level(self.heard)

    def record(self, seconds: Seconds) -> Samples:
        pieces = []
        for chunk in readings(self._source):
            pieces.append(chunk.samples)
            if isinstance(chunk, Capture) and chunk.powers:
                self.powers.append(chunk.powers)
            if sum(map(len, pieces)) >= seconds * SAMPLE_RATE:
                break
        return np.concatenate(pieces)


def _levels(heard: Samples) -> Samples:
    """Returns the level in dBFS of each 50 ms of a recording."""
    piece = SAMPLE_RATE // 20
    levels: Samples = 10 * np.log10(heard[: len(heard) // piece * piece].reshape(-1, piece).var(axis=1) + 1e-12)
    return levels


def channels(powers: list[list[float]], chosen: int | None) -> str:
    """Shows each channel's level, and advises choosing one if mixing them could lose the voice.

    `powers` has a row for each moment, and a column for each channel.
    """
    quiet, levels = 10 * np.log10(np.percentile(powers, [10, 100], axis=0) + 1e-12)
    rises, best = levels - quiet, int((levels - quiet).argmax())
    is_noise = (rises < _STEADY) & (levels >= _SILENCE) & (rises[best] > 2 * _STEADY)
    shown = ", ".join(
        f"{number}: {'silent' if level < _SILENCE else f'{level:.0f} dBFS'}" for number, level in enumerate(levels, 1)
    )
    if len(noisy := [str(at + 1) for at in np.flatnonzero(is_noise) if chosen in (None, at + 1)]):
        raise Notice(f"{shown}; channel {' and '.join(noisy)} is only noise, so set [audio] channel = {best + 1}.")
    if chosen:
        return f"{shown}; listening to {chosen}"
    if len(levels) > 2 or np.ptp(levels) > _WIDEST_CHANNEL_SPREAD:
        raise Notice(f"{shown}; they may not all carry the voice, so set [audio] channel to the one that does.")
    return f"{shown}; mixed"


def check_level(heard: Samples) -> str:
    """Checks that the loudest part of a recording is loud enough to be speech."""
    loudest = _levels(heard).max()
    if loudest < _SILENCE:
        raise VoicegateError(f"The microphone gives only silence; unmute it {_WHERE}, or choose another.")
    if loudest < _QUIETEST_SPEECH:
        raise Notice(f"{loudest:.0f} dBFS at most; if you spoke, raise the capture gain {_WHERE}.")
    if not any(each.is_talk for each in utterances_in(heard)):
        raise Notice(f"{loudest:.0f} dBFS, but only noise; if you spoke, check the microphone and [audio] channel.")
    return f"{loudest:.0f} dBFS at the loudest"


def check_band(heard: Samples) -> str:
    """Checks that the microphone passes more than a telephone does."""
    powers, hertz = (
        np.abs(np.fft.rfft(heard * np.hanning(len(heard)))) ** 2,
        np.fft.rfftfreq(len(heard), 1 / SAMPLE_RATE),
    )
    high, middle = powers[(hertz > 4500) & (hertz < 7000)].mean(), powers[(hertz > 2000) & (hertz < 3300)].mean()
    if high < middle * 10 ** (-_NARROW_BY / 10):
        raise Notice("It passes nothing above 4 kHz, like a telephone; enrol through it, and not from voice memos.")
    return "wide"


def check_clipping(heard: Samples) -> str:
    """Checks that hardly any samples are at full scale."""
    if (share := clipped_share(heard)) > _MOST_CLIPPED:
        raise VoicegateError(f"{share:.1%} of samples clip; lower the capture gain {_WHERE}.")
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
    return _heard_or_notice(found, microphone, during, "raise its volume in alsamixer, or set [loudspeaker] device")


def _check_command(settings: Settings, microphone: _MicrophoneCheck | None, play_tone: bool) -> str:
    require_player(command := settings.loudspeaker.command)
    found = f"the command {command[0]!r}"
    if not play_tone:
        return f"{found}; --tone tries it"
    (beside := Path(f"{local_path(settings.local_endpoint)}.doctor")).parent.mkdir(0o750, parents=True, exist_ok=True)
    with contextlib.closing(CommandLoudspeaker(command, beside)) as loudspeaker:
        loudspeaker.play(tone.notes(SAMPLE_RATE))
        seconds = tone.SECONDS + LATEST_ECHO + 0.5
        during = microphone.record(seconds) if microphone else None
        time.sleep(0 if microphone else seconds)
        if loudspeaker.problem:
            raise VoicegateError(loudspeaker.problem)
    return _heard_or_notice(found, microphone, during, "run the command by hand on a WAV file")


def _heard_or_notice(found: str, microphone: _MicrophoneCheck | None, during: Samples | None, remedy: str) -> str:
    if microphone is None or during is None or not tone.is_heard(during, microphone.heard):
        raise Notice(
            f"The microphone did not hear {found}. If you did not either, {remedy}. "
            "A speakerphone or a doorbell may cancel its own sound."
        )
    return f"{found}; the microphone hears it"
