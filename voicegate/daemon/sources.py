"""This module defines the interface of an audio source, and the sources for a file and for standard input."""

import os
import select
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voicegate.audio.resample import Resampler
from voicegate.audio.units import SAMPLE_RATE, Samples, Seconds
from voicegate.audio.voice_activity import BLOCK, BLOCK_SECONDS
from voicegate.errors import Fault
from voicegate.system.clock import steady_time

OLDEST_AUDIO: Seconds = 1.5
"""Older audio is dropped, so that the door does not open for someone who has already left."""
_LONGEST_STALL: Seconds = 2.0
"""After a longer wait between two reads, piped audio is too old to decide on. It was chosen, not measured."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A chunk is a piece of 16 kHz mono audio, of any length, with the time at which it was captured."""

    samples: Samples
    captured: Seconds
    """The time is that of `steady_time`."""


@dataclass(frozen=True, slots=True)
class Capture(Chunk):
    """A capture is a chunk from a microphone, with the levels by which `doctor` checks its channels."""

    powers: list[float]
    """The power of each channel, used or not. It is empty if there is only one."""

    @classmethod
    def of(cls, frames: NDArray[np.float32], resampler: Resampler, used: slice, captured: Seconds) -> Self:
        """`frames` has a column for each channel, of which those in `used` are mixed."""
        powers = frames.var(axis=0).tolist() if frames.shape[1] > 1 else []
        return cls(resampler.convert(np.ascontiguousarray(frames[:, used])), captured, powers)


@dataclass(frozen=True)
class Gap:
    """A gap says that audio was lost, or dropped as too old. It interrupts the open attempt."""

    cause: str
    is_expected: bool = False
    """Whether the source reports the cause in its own way, so that the gap needs no alert."""


class Source(ABC):
    """A source gives the daemon its audio. `main.run_gate` chooses which one."""

    name = "the input"
    """What the owner would call it."""
    is_live = True
    """Whether audio should come all the time. The gate then reports a fault if none does, or only zeros."""
    reconnects = False
    """Whether it mends itself, so that restarting the gate would not help."""
    outage: Fault | None = None
    """Why it has no audio just now, if it knows that it has none."""

    def stall(self) -> Fault:
        """Returns the fault to report when no audio has come for a while."""
        return Fault("input_stalled", f"No audio comes from {self.name}; check the program that feeds it.")

    @abstractmethod
    def read(self) -> Chunk | Gap | None:
        """Returns the next chunk, a gap, or None if nothing has come yet.

        It must wait a fraction of a second at most, since the daemon serves its sockets between reads. It raises
        EOFError at the end of the input, and `Fault` if the source has failed.
        """


class FileSource(Source):
    """This source gives a decoded file block by block, as fast as it is read."""

    is_live = False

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


class StdinSource(Source):
    """This source reads raw 16 kHz mono s16le from standard input.

    A pipe carries no times, so whatever piled up in it while this process was paused is dropped.
    """

    name = "standard input"

    def __init__(self) -> None:
        self._odd_byte = b""
        self._rest: Samples = np.zeros(0, np.float32)
        self._last_asked, self._drop_until = float("inf"), 0.0
        self.is_live = not stat.S_ISREG(os.fstat(0).st_mode)

    def read(self) -> Chunk | Gap | None:
        if not len(self._rest) and select.select([0], [], [], BLOCK_SECONDS)[0]:
            if not (received := os.read(0, 20 * BLOCK)):
                raise EOFError
            pcm = self._odd_byte + received
            self._odd_byte = pcm[len(pcm) & ~1 :]
            self._rest = np.frombuffer(pcm, "<i2", len(pcm) // 2) * np.float32(1 / 32768)
        now = steady_time()
        if now - self._last_asked > _LONGEST_STALL and self.is_live:
            self._drop_until = now + 1
        self._last_asked = now
        samples, self._rest = self._rest[:BLOCK], self._rest[BLOCK:]
        if now < self._drop_until:
            return Gap("the gate stood still while its input went on")
        return Chunk(samples, now) if len(samples) else None


class RealtimeSource(Source):
    """This wrapper slows another source down to real time."""

    def __init__(self, source: Source) -> None:
        self._source, self.name, self.is_live = source, source.name, source.is_live
        self._due = 0.0

    def read(self) -> Chunk | Gap | None:
        chunk = self._source.read()
        if isinstance(chunk, Chunk):
            self._due = max(self._due, chunk.captured - 2 * BLOCK_SECONDS) + len(chunk.samples) / SAMPLE_RATE
            time.sleep(max(self._due - steady_time(), 0))
        return chunk
