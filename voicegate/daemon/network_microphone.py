"""This module listens to a doorbell, a camera or go2rtc over RTSP, and connects again whenever the stream is lost."""

import logging
import queue
import threading
from collections.abc import Iterator
from typing import Self

import av
import numpy as np

from voicegate.audio.resample import MOST_CHANNELS, Resampler
from voicegate.audio.units import SAMPLE_RATE, Seconds
from voicegate.audio.voice_activity import BLOCK_SECONDS
from voicegate.daemon.sources import OLDEST_AUDIO, Capture, Chunk, Gap, Source
from voicegate.daemon.stream_clock import StreamClock
from voicegate.errors import Fault
from voicegate.system.clock import steady_time
from voicegate.system.config_file import read_secret
from voicegate.system.settings import AudioSettings
from voicegate.system.stream_address import with_password

# These times were chosen, not measured on real doorbells.
_OPEN_WITHIN: Seconds = 8.0
"""go2rtc may have to wake its camera first."""
_FROZEN_AFTER: Seconds = 3.0
"""A stream that gives no usable audio for this long is dropped, and connected to again."""
FIRST_RETRY: Seconds = 0.5
_LONGEST_RETRY: Seconds = 4.0
_RETRY_AFTER_REFUSAL: Seconds = 30.0
"""Cameras lock an account after a few wrong passwords in quick succession."""
_MOST_QUEUED = 100
_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",
    # The session's description gives the codec. Probing would only hold back the first second of audio.
    "probesize": "32",
    "analyzeduration": "1",
    "protocol_whitelist": "rtp,tcp,tls,udp",
}

log = logging.getLogger(__name__)


class _Unusable(Exception):
    """The stream gives no audio that can be used. The text says why, and what to do."""


class NetworkMicrophone(Source):
    """This source receives on its own thread, so that a stuck camera cannot hold up the gate."""

    reconnects = True

    def __init__(self, settings: AudioSettings) -> None:
        assert settings.source
        self.name, self._channel = str(settings.source), settings.channel
        password = read_secret(settings.password_file) if settings.password_file else None
        self._url = settings.source if password is None else with_password(settings.source, password)
        self._queue: queue.Queue[Chunk | Gap] = queue.Queue(_MOST_QUEUED)
        self._has_overflowed = False
        self._closed = threading.Event()
        self._retry = FIRST_RETRY
        self.connections = 0
        """How many times audio has begun to arrive."""
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def read(self) -> Chunk | Gap | None:
        try:
            item = self._queue.get(timeout=0.25)
        except queue.Empty:
            return None
        # After the gate has stood still, the queue holds old audio, and may have had no room for a gap.
        if self._has_overflowed or (isinstance(item, Chunk) and steady_time() - item.captured > OLDEST_AUDIO):
            self._has_overflowed &= not self._queue.empty()
            return Gap("a backlog of old audio was dropped")
        return item

    def stall(self) -> Fault:
        return self.outage or self._lost("no audio has come yet; check the camera and the network")

    def _lost(self, cause: str) -> Fault:
        return Fault("stream_lost", f"The gate cannot hear {self.name}: {cause}.")

    def _put(self, item: Chunk | Gap) -> None:
        try:
            self._queue.put_nowait(item)
        except queue.Full:
            self._has_overflowed = True

    def _work(self) -> None:
        while not self._closed.is_set():
            self._retry = min(2 * self._retry, _LONGEST_RETRY)
            try:
                with av.open(self._url, "r", "rtsp", dict(_OPTIONS), timeout=(_OPEN_WITHIN, _FROZEN_AFTER)) as stream:
                    self._receive(stream)
                cause = "the stream ended; check the camera"
            except _Unusable as problem:
                cause = str(problem)
            except (av.FFmpegError, OSError, ValueError) as error:
                cause = self._cause_of(error)
            self.outage = self._lost(cause)
            self._put(Gap("the stream was lost", is_expected=True))
            self._closed.wait(self._retry)

    def _cause_of(self, error: Exception) -> str:
        """The error's own text is never used, because it holds the URL with its password."""
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            self._retry = _RETRY_AFTER_REFUSAL
            return "the user or the password was refused; check the source and its password_file"
        if isinstance(error, av.HTTPNotFoundError):
            return "the server has no stream at that path; check the path, and that the camera is on"
        if isinstance(error, av.ExitError | TimeoutError):
            return "it has stopped answering; check the camera and the network"
        cause = getattr(error, "strerror", None) or "its data cannot be read"
        return f"{cause.lower()}; check the address, and that the camera has RTSP and its microphone turned on"

    def _receive(self, stream: av.container.InputContainer) -> None:
        """Passes on one connection's audio, in chunks of up to a block."""
        clock, last_used, is_heard = StreamClock(), steady_time(), False
        converter: _Converter | None = None
        for frame in _frames(stream):
            if self._closed.is_set():
                return
            arrival = steady_time()
            captured = clock.date(frame.samples / frame.rate, frame.time, arrival)
            if isinstance(captured, Gap):
                if arrival - last_used > _FROZEN_AFTER * (1 if clock.late_since else 6):
                    raise _Unusable(f"{captured.cause}; check the network and the camera's load")
                if converter:  # one gap is enough for a run of dropped frames
                    self._put(captured)
                converter = None
                continue
            if not is_heard:
                self._note_connection(frame)
            converter = converter if converter and converter.fits(frame) else _Converter(frame, self._channel)
            last_used, is_heard = arrival, True
            if chunk := converter.push(frame, captured):
                self._put(chunk)

    def _note_connection(self, frame: av.AudioFrame) -> None:
        self.outage, self._retry, self.connections = None, FIRST_RETRY, self.connections + 1
        advice = " That is a narrow band, so enrol through it, and not from memos." * (frame.rate < SAMPLE_RATE)
        log.info("Listening to %s, at %d Hz.%s", self.name, frame.rate, advice)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(0.5)


def _frames(stream: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    """Skips a packet that cannot be decoded. If much is lost in that way, the timestamps show it."""
    if not stream.streams.audio or stream.streams.audio[0].codec_context is None:
        raise _Unusable("it has no sound that can be decoded; turn on the camera's microphone, as AAC or G.711")
    last_frame = steady_time()
    for packet in stream.demux(stream.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames = []
        last_frame = steady_time() if frames else last_frame
        if steady_time() - last_frame > _FROZEN_AFTER:
            raise _Unusable("its sound cannot be decoded; set the camera to AAC or G.711")
        yield from frames


class _Converter:
    """This gathers a run of decoded frames into 16 kHz mono chunks."""

    def __init__(self, first: av.AudioFrame, channel: int | None) -> None:
        self._format, self._channels = _format_of(first), first.layout.nb_channels
        if not (channel or 1) <= self._channels <= MOST_CHANNELS:
            raise _Unusable(f"it has {self._channels} channels; change or take out the setting channel")
        self._used = slice(channel - 1, channel) if channel else slice(None)
        self._as_floats, self._resampler = av.AudioResampler("flt"), Resampler(first.rate)
        self._held: list[np.typing.NDArray[np.float32]] = []

    def fits(self, frame: av.AudioFrame) -> bool:
        return _format_of(frame) == self._format

    def push(self, frame: av.AudioFrame, captured: Seconds) -> Capture | None:
        converted = (np.asarray(each.to_ndarray(), np.float32) for each in self._as_floats.resample(frame))
        self._held += (each.reshape(-1, self._channels) for each in converted)
        if sum(map(len, self._held)) < frame.rate * BLOCK_SECONDS / 2:
            return None
        frames, self._held = np.nan_to_num(np.concatenate(self._held)).clip(-1, 1), []
        return Capture.of(frames, self._resampler, self._used, captured)


def _format_of(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.rate, frame.layout.name, frame.format.name
