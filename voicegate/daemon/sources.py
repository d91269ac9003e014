"""Audio for the daemon from a file or standard input, and what every source has in common."""

import os
import select
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.audio.voice_activity import BLOCK, BLOCK_SECONDS
from voicegate.system.clock import steady_time

_STALL: Seconds = 2.0


@dataclass(frozen=True, slots=True)
class Chunk:
    samples: Samples
    captured: Seconds
    """By `steady_time`."""


@dataclass(frozen=True)
class Gap:
    """Audio was lost, or dropped as too old."""

    cause: str


class Source(Protocol):
    def read(self) -> Chunk | Gap | None:
        """Waits a fraction of a second at most. Raises EOFError at the end, and `Fault` if the source has failed."""


class FileSource:
    def __init__(self, seconds: Iterator[Samples]) -> None:
        self._seconds = seconds
        self._rest = next(self._seconds)  # so that a bad file is refused before the gate starts

    def read(self) -> Chunk:
        while not len(self._rest):
            try:
                self._rest = next(self._seconds)
            except StopIteration:
                raise EOFError from None
        samples, self._rest = self._rest[:BLOCK], self._rest[BLOCK:]
        return Chunk(samples, steady_time())


class StdinSource:
    """16 kHz mono s16le. It carries no times, so whatever piled up while this process stood still is dropped."""

    def __init__(self) -> None:
        self._odd_byte = b""
        self._rest: Samples = np.zeros(0, np.float32)
        self._last_asked, self._drop_until = float("inf"), 0.0
        self._is_live = not stat.S_ISREG(os.fstat(0).st_mode)

    def read(self) -> Chunk | Gap | None:
        if not len(self._rest) and select.select([0], [], [], BLOCK_SECONDS)[0]:
            if not (received := os.read(0, 20 * BLOCK)):
                raise EOFError
            pcm = self._odd_byte + received
            self._odd_byte = pcm[len(pcm) & ~1 :]
            self._rest = np.frombuffer(pcm, "<i2", len(pcm) // 2) * np.float32(1 / 32768)
        now = steady_time()
        if now - self._last_asked > _STALL and self._is_live:
            self._drop_until = now + 1
        self._last_asked = now
        samples, self._rest = self._rest[:BLOCK], self._rest[BLOCK:]
        if now < self._drop_until:
            return Gap("the gate stood still while its input went on")
        return Chunk(samples, now) if len(samples) else None


class Paced:
    """Holds a source back to the speed of speech."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._due = 0.0

    def read(self) -> Chunk | Gap | None:
        chunk = self._source.read()
        if isinstance(chunk, Chunk):
            self._due = max(self._due, chunk.captured - 2 * BLOCK_SECONDS) + len(chunk.samples) / SAMPLE_RATE
            time.sleep(max(self._due - steady_time(), 0))
        return chunk
