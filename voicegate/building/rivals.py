"""This module detects a second leader of a building, as when a backup is restored while the first leader still runs.

Each leader sends a hello through the broker, on the topic that leaders listen to. It repeats the nonces of the other
hellos that its sender has just heard. Only a running leader can repeat a fresh nonce, so no replay passes for one.
"""

import math
import os
from collections import deque

from voicegate.audio.units import Seconds
from voicegate.building.encryption import LeaderKeys
from voicegate.building.messages import Hello
from voicegate.system.clock import steady_time

HELLO_ID = "leader"
"""This takes the place of a door's id in the topic of the hellos."""
# These values were chosen, not measured, so that a second leader shows within seconds and a lost hello does no harm.
_SEND_EVERY: Seconds = 2.0
_REMEMBERED = 4
"""After this many hellos a nonce is no longer fresh, and a rival who has fallen silent is forgotten."""
_HEAD_START: Seconds = 5.0
"""How much longer than its rival a leader must have run, to be sure that the rival sees it the same way."""


class RivalDetector:
    """A detector makes one leader's hellos, and works out from those that it hears whether there is another leader."""

    def __init__(self, keys: LeaderKeys) -> None:
        self._keys, self._id, self._started = keys, os.urandom(8), steady_time()
        self._sent: deque[bytes] = deque(maxlen=_REMEMBERED)
        self._to_repeat: deque[bytes] = deque(maxlen=16)
        self._due: Seconds = 0.0
        self._rival_until = self._yield_until = -math.inf
        self._unreturned_hellos = 0

    def hello_if_due(self) -> bytes | None:
        """Returns the sealed hello to send now, if any."""
        if (now := steady_time()) < self._due:
            return None
        self._due = now + _SEND_EVERY
        self._sent.append(os.urandom(16))
        self._unreturned_hellos += 1
        repeated, self._to_repeat = list(self._to_repeat), deque(maxlen=self._to_repeat.maxlen)
        return self._keys.seal_hello(Hello(self._id, self._sent[-1], repeated, now - self._started))

    def hear(self, sealed: bytes) -> None:
        """Takes a hello. Raises `Unreadable` for anything that no leader of this building sent."""
        hello, now = self._keys.open_hello(sealed), steady_time()
        if hello.sender == self._id:
            self._unreturned_hellos = 0
            return
        self._to_repeat.append(hello.nonce)
        if any(nonce in self._sent for nonce in hello.repeated):
            self._rival_until = now + _REMEMBERED * _SEND_EVERY
            if now - self._started < hello.running_for + _HEAD_START:
                self._yield_until = self._rival_until

    @property
    def has_rival(self) -> bool:
        return steady_time() < self._rival_until

    @property
    def must_yield(self) -> bool:
        """Whether this leader must leave the doors to one that was there first, or that started at the same time."""
        return steady_time() < self._yield_until

    @property
    def is_dropped_by_broker(self) -> bool:
        """Whether the broker takes this leader's hellos and does not even hand them back."""
        return self._unreturned_hellos > 2
