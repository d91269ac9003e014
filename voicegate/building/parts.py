"""Cuts a message into parts that fit through the broker, and joins them again.

A part is not authenticated. One that is forged only spoils its message, which then fails to open.
"""

import os
import struct

_HEADER = struct.Struct(">8sII")
"""The message's random id, the number of this part, and how many parts there are."""
_MOST_SENDERS = 256


def split(message: bytes, largest: int) -> list[bytes]:
    """Parts of at most `largest` bytes each."""
    message_id, size = os.urandom(8), largest - _HEADER.size
    starts = range(0, max(len(message), 1), size)
    return [_HEADER.pack(message_id, number, len(starts)) + message[at : at + size] for number, at in enumerate(starts)]


class Joiner:
    """Holds at most one unfinished message for each sender, and `most_bytes` in all. MQTT keeps parts in order."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._unfinished: dict[str, tuple[bytes, int, bytearray]] = {}
        """By sender, oldest first: the message's id, the number of its next part, and its bytes so far."""

    def take(self, sender: str, part: bytes) -> bytes | None:
        """Returns the message that this part completes, if any. A message that misses a part is dropped."""
        if len(part) < _HEADER.size:
            return None
        message_id, number, count = _HEADER.unpack_from(part)
        expected_id, expected_number, message = self._unfinished.pop(sender, (b"", 0, bytearray()))
        if number == 0:
            message = bytearray()
        elif (message_id, number) != (expected_id, expected_number):
            return None
        message += part[_HEADER.size :]
        if number + 1 == count:
            return bytes(message)
        self._unfinished[sender] = message_id, number + 1, message
        while len(self._unfinished) > _MOST_SENDERS or self._held_bytes() > self._most_bytes:
            del self._unfinished[next(iter(self._unfinished))]
        return None

    def _held_bytes(self) -> int:
        return sum(len(message) for _, _, message in self._unfinished.values())
