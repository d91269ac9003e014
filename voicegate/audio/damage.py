"""This module decodes a sound track past its bad packets, and measures how much of the audio they cost."""

from __future__ import annotations  # PyAV's packets are generic only to the type checker

import re
from collections.abc import Iterable, Iterator

import av

from voicegate.audio.units import Seconds

# A file is refused once it has lost more than both of these. They were chosen, not measured: a glitch should not cost
# someone their recording, but a recording with much of it missing should not be judged.
_TOLERATED_SECONDS: Seconds = 1.0
_TOLERATED_SHARE = 0.1

# In a pause, AMR sends 20 ms packets of at most 6 bytes, which FFmpeg's older decoders refuse.
_AMR_PAUSE_BYTES = 6
_AMR_PACKETS_PER_SECOND = 50
# The damaged parts of these fail a checksum and are dropped without an error, so only a gap in the time stamps shows
# them. In other codecs, such as Opus, a gap may be a pause.
_CODECS_WITHOUT_PAUSES = ("flac", "vorbis")

_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)
_APE_HEADER = re.compile(rb"APETAGEX.{4}(.{4}).{7}[\xa0\xe0].{8}", re.DOTALL)


def _end_of_tags(data: bytes) -> int:
    """Returns the offset at which the last tag that starts in `data` ends, or 0. It may lie past the end of `data`."""
    ends = [0]
    for header in _ID3_HEADER.finditer(data):
        ends.append(header.end() + sum(byte << 7 * place for place, byte in enumerate(reversed(header[1]))))
    for header in _APE_HEADER.finditer(data):
        ends.append(header.end() + int.from_bytes(header[1], "little"))
    return max(ends)


class Decoder:
    """Decodes one sound track. Once `frames` has ended, `kept` and `lost` say what became of its audio."""

    def __init__(self, sound: av.AudioStream) -> None:
        self._sound, self._codec = sound, sound.codec_context
        self.kept: Seconds = 0.0
        self.bad_packets = 0
        self._kept_bytes = 0
        self._bad_seconds: Seconds = 0.0
        self._bad_bytes = 0
        self._bad_bytes_between_frames = 0
        self._start: Seconds | None = None
        self._span: Seconds = 0.0

    @property
    def lost(self) -> Seconds:
        """The seconds of audio that were lost, by the largest of three estimates, since each fails in some formats.

        An MP3 has no index, so seconds of damage may come as one packet that claims a few milliseconds. Only its size
        shows the loss. Bytes after the last frame are left out, because a recorder that is cut off may leave padding.
        """
        by_size = self._bad_bytes_between_frames * self.kept / max(self._kept_bytes, 1)
        return max(self._bad_seconds, by_size, self._span - self.kept)

    @property
    def lost_too_much(self) -> bool:
        return self.lost > max(_TOLERATED_SECONDS, _TOLERATED_SHARE * (self.kept + self.lost))

    def frames(self, packets: Iterable[av.Packet[av.AudioStream]]) -> Iterator[av.AudioFrame]:
        """Yields the frames that can be decoded, and counts the packets that cannot."""
        # Files that were joined end to end have their tags, with any cover picture, in among the packets.
        tag_bytes_left = 0
        for packet in packets:
            if packet.size and tag_bytes_left > 0:
                tag_bytes_left -= packet.size
                continue
            frames = self._decode(packet)
            if frames:
                self._count_good(packet, frames)
                yield from frames
            elif self._codec.name.startswith("mp") and (end := _end_of_tags(bytes(packet))):
                tag_bytes_left = end - packet.size
            elif frames is None:
                self._count_bad(packet)

    def _decode(self, packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame] | None:
        """Returns None for a packet that cannot be decoded."""
        try:
            return self._sound.decode(packet)
        except av.FFmpegError:
            is_pause = self._codec.name.startswith("amr") and 0 < packet.size <= _AMR_PAUSE_BYTES
            return [self._silence(self._codec.sample_rate // _AMR_PACKETS_PER_SECOND)] if is_pause else None

    def _silence(self, samples: int) -> av.AudioFrame:
        frame = av.AudioFrame("fltp", self._codec.layout.name, samples)
        frame.rate = self._codec.sample_rate
        for plane in frame.planes:
            plane.update(bytes(plane.buffer_size))
        return frame

    def _count_good(self, packet: av.Packet[av.AudioStream], frames: list[av.AudioFrame]) -> None:
        self._kept_bytes += packet.size
        self._bad_bytes_between_frames = self._bad_bytes
        for frame in frames:
            seconds = frame.samples / max(frame.rate, 1)
            self.kept += seconds
            if frame.time is not None and self._codec.name in _CODECS_WITHOUT_PAUSES:
                self._start = frame.time if self._start is None else self._start
                self._span = frame.time + seconds - self._start

    def _count_bad(self, packet: av.Packet[av.AudioStream]) -> None:
        self.bad_packets += 1
        self._bad_bytes += packet.size
        if packet.duration and packet.time_base:
            self._bad_seconds += float(packet.duration * packet.time_base)
