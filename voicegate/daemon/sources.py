"""This module defines the interface of an audio source, and the sources for a file and for standard input."""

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

_LONGEST_STALL: Seconds = 2.0
"""After a longer wait between two reads, piped audio is too old to decide on. It was chosen, not measured."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A chunk is a piece of 16 kHz mono audio, of any length, with the time at which it was captured."""

    samples: Samples
    captured: Seconds
    """The time is that of `steady_time`."""


@dataclass(frozen=True)
class Gap:
    """A gap says that audio was lost, or dropped as too old. It interrupts the open attempt."""

    cause: str


class Source(Protocol):
    """A source gives the daemon its audio. `main.run_gate` chooses which one."""

    def read(self) -> Chunk | Gap | None:
        """Returns the next chunk, a gap, or None if nothing has come yet.

        It must wait a fraction of a second at most, since the daemon serves its sockets between reads. It raises
        EOFError at the end of the input, and `Fault` if the source has failed.
        """


class FileSource:
    """This source gives a decoded file block by block, as fast as it is read."""

    def __init__(self, chunks: Iterator[Samples]) -> None:
        self._chunks = chunks
        # The first chunk is read now, so that a bad file is refused before the gate starts.
        self._rest = next(self._chunks)

    def read(self) -> Chunk:
        while not len(self._rest):
            try:
                self._rest = next(self._chunks)
            except StopIteration:
                raise EOFError from None
        samples, self._rest = self._rest[:BLOCK], self._rest[BLOCK:]
        return Chunk(samples, steady_time())


class StdinSource:
    """This source reads raw 16 kHz mono s16le from standard input.

    A pipe carries no times, so whatever piled up in it while this process was paused is dropped.
    """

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
        if now - self._last_asked > _LONGEST_STALL and self._is_live:
            self._drop_until = now + 1
        self._last_asked = now
        samples, self._rest = self._rest[:BLOCK], self._rest[BLOCK:]
        if now < self._drop_until:
            return Gap("the gate stood still while its input went on")
        return Chunk(samples, now) if len(samples) else None


class RealtimeSource:
    """This wrapper slows another source down to real time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._due = 0.0

    def read(self) -> Chunk | Gap | None:
        chunk = self._source.read()
        if isinstance(chunk, Chunk):
            self._due = max(self._due, chunk.captured - 2 * BLOCK_SECONDS) + len(chunk.samples) / SAMPLE_RATE
            time.sleep(max(self._due - steady_time(), 0))
        return chunk
