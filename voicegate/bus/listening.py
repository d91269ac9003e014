"""The door's microphone for enrolment and checks, whether or not a gate is running."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from voicegate.audio.units import Samples
from voicegate.bus.lending import BorrowedMicrophone, gate_is_running
from voicegate.config.settings import Settings
from voicegate.errors import VoicegateError
from voicegate.sound.microphone import Microphone
from voicegate.sound.sources import Chunk, Source
from voicegate.system.clock import steady_time
from voicegate.wire.endpoints import admin_endpoint


class NamedSource(Source, Protocol):
    name: str


def open_microphone(settings: Settings) -> AbstractContextManager[NamedSource]:
    """A running gate holds the device, and would accept the member in mid-enrolment, so go through it."""
    admin = admin_endpoint(settings.local_endpoint)
    return BorrowedMicrophone(admin) if gate_is_running(admin) else Microphone(settings.audio)


def chunks(source: Source) -> Iterator[Samples]:
    return (chunk.samples for chunk in readings(source))


def readings(source: Source) -> Iterator[Chunk]:
    last = steady_time()
    while True:
        if isinstance(item := source.read(), Chunk):
            yield item
            last = steady_time()
        elif steady_time() - last > 6:
            raise VoicegateError("No audio arrives from the microphone; run `voicegate doctor`.")
