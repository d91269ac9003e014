"""This module derives a building's keys, and encrypts and authenticates the messages that cross the broker."""

import hashlib
from typing import TypeVar

import msgspec
from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey, PublicKey
from nacl.secret import SecretBox
from nacl.signing import SigningKey, VerifyKey

from voicegate.building.links import FollowerLink
from voicegate.building.messages import LARGEST_REPLY, LARGEST_REPORT, Hello, Reply, Report

_VERSION, _VERSION_OF_0_2 = b"\x02", b"\x01"
_PADDED_TO = 512
"""Messages are padded to a multiple of this many bytes. It was chosen to be more than names differ by."""
_KEY_BYTES, _SIGNATURE_BYTES, _LENGTH_BYTES = 32, 64, 4
"""X25519 and Ed25519 fix the first two sizes. The third is that of the length that starts each body."""
_OPENING_ERRORS = (CryptoError, msgspec.DecodeError, ValueError, RecursionError)

AnyMessage = TypeVar("AnyMessage", Report, Reply, Hello)


class Unreadable(Exception):
    """A message is forged, altered, meant for another door, or from a release with another protocol."""


class OlderRelease(Unreadable):
    """A report is the door's own, but is in the protocol of 0.2.0."""


def _derive(secret: bytes, purpose: str, detail: bytes = b"") -> bytes:
    return hashlib.blake2b(detail, key=secret, person=purpose.encode(), digest_size=_KEY_BYTES).digest()


def _pad(message: Report | Reply | Hello) -> bytes:
    """Pads a message, so that the broker cannot work out the length of a name from its size."""
    body = msgspec.msgpack.encode(message)
    return b"".join([len(body).to_bytes(_LENGTH_BYTES), body, bytes(-(len(body) + _LENGTH_BYTES) % _PADDED_TO)])


def _unpad(padded: memoryview, kind: type[AnyMessage]) -> AnyMessage:
    return msgspec.msgpack.decode(
        padded[_LENGTH_BYTES : _LENGTH_BYTES + int.from_bytes(padded[:_LENGTH_BYTES])], type=kind
    )


class Channel:
    """A channel holds the keys between one follower and its leader: `up` for reports, and `down` for replies.

    Deriving them takes both the invitation's secret and one side's private key, so a used invitation reveals nothing.
    """

    def __init__(self, door_id: str, invitation_secret: bytes, own: PrivateKey, other: bytes) -> None:
        shared = Box(own, PublicKey(other)).shared_key()
        self.up = SecretBox(_derive(invitation_secret, "report", shared))
        self.down = SecretBox(_derive(invitation_secret, "answer", shared))
        self._id = door_id

    def signed_part(self, padded: bytes | memoryview) -> bytes:
        """Returns the bytes that the leader signs.

        They include the door's id, so a reply is valid for one door only.
        """
        return b"voicegate answer " + self._id.encode() + hashlib.sha256(padded).digest()


class LeaderKeys:
    """These are all of a leader's keys. Each is derived from the one secret in its store."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._signing = SigningKey(_derive(secret, "signing"))
        self._exchange = PrivateKey(_derive(secret, "exchange"))
        self.signing_key, self.exchange_key = bytes(self._signing.verify_key), bytes(self._exchange.public_key)
        self.notes = SecretBox(_derive(secret, "notes"))
        self._hellos = SecretBox(_derive(secret, "beacons"))
        self._channels: dict[str, tuple[bytes, Channel]] = {}

    def invitation_secret(self, door_id: str) -> bytes:
        """Returns a door's secret. It is derived and not stored, so a leader from any backup can read any door."""
        return _derive(self._secret, "invitation", door_id.encode())

    def note_key(self, subject: str) -> bytes:
        """Returns the id under which a note is kept. It is a keyed hash, so followers cannot tell its subject."""
        return _derive(self._secret, "note key", subject.encode())[:12]

    def note_version(self, content: bytes) -> float:
        """Returns a keyed hash of a note's content, short enough for a float to hold it exactly."""
        return float(int.from_bytes(_derive(self._secret, "note version", content)[:6]))

    def seal_hello(self, hello: Hello) -> bytes:
        return _VERSION + self._hellos.encrypt(_pad(hello))

    def open_hello(self, sealed: bytes) -> Hello:
        try:
            return _unpad(memoryview(self._hellos.decrypt(sealed[1:])), Hello)
        except _OPENING_ERRORS as error:
            raise Unreadable from error

    def open_report(self, door_id: str, sealed: bytes) -> tuple[Report, bytes]:
        """Returns the report and its sender's public key, or raises `Unreadable`."""
        public_key = sealed[1 : 1 + _KEY_BYTES]
        if sealed[:1] not in (_VERSION, _VERSION_OF_0_2) or len(sealed) > LARGEST_REPORT:
            raise Unreadable
        try:
            known_key, channel = self._channels.get(door_id, (None, None))
            if channel is None or known_key != public_key:
                channel = Channel(door_id, self.invitation_secret(door_id), self._exchange, public_key)
            padded = channel.up.decrypt(sealed[1 + _KEY_BYTES :])
            if sealed[:1] == _VERSION_OF_0_2:
                raise OlderRelease
            report = _unpad(memoryview(padded), Report)
        except _OPENING_ERRORS as error:
            raise Unreadable from error
        self._channels[door_id] = public_key, channel
        return report, public_key

    def seal_reply(self, door_id: str, reply: Reply) -> bytes:
        """Signs and encrypts a reply, for the sender of the report that was last opened from that door."""
        channel, padded = self._channels[door_id][1], _pad(reply)
        return _VERSION + channel.down.encrypt(self._signing.sign(channel.signed_part(padded)).signature + padded)


class FollowerKeys:
    """These are a follower's keys, which come from its invitation and its own secret."""

    def __init__(self, link: FollowerLink) -> None:
        own, invitation = PrivateKey(link.secret), link.invitation
        self._public_key, self._leader = bytes(own.public_key), VerifyKey(invitation.signing_key)
        self.channel = Channel(invitation.id, invitation.secret, own, invitation.exchange_key)

    def seal_report(self, report: Report) -> bytes:
        return _VERSION + self._public_key + self.channel.up.encrypt(_pad(report))

    def open_reply(self, sealed: bytes) -> Reply:
        """Decrypts a reply and checks the leader's signature, or raises `Unreadable`."""
        if sealed[:1] != _VERSION or len(sealed) > LARGEST_REPLY:
            raise Unreadable
        try:
            signed = memoryview(self.channel.down.decrypt(sealed[1:]))
            self._leader.verify(self.channel.signed_part(signed[_SIGNATURE_BYTES:]), bytes(signed[:_SIGNATURE_BYTES]))
            return _unpad(signed[_SIGNATURE_BYTES:], Reply)
        except _OPENING_ERRORS as error:
            raise Unreadable from error
