"""The keys, and the sealed form in which messages cross the broker."""

import hashlib
from typing import TypeVar

import msgspec
from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey, PublicKey
from nacl.secret import SecretBox
from nacl.signing import SigningKey, VerifyKey

from voicegate.building.links import Following
from voicegate.building.messages import LARGEST_ANSWER, LARGEST_REPORT, Beacon, Reply, Report

_VERSION = b"\x02"
_PADDED_TO = 512
_KEY, _SIGNATURE, _LENGTH = 32, 64, 4
_FLAWS = (CryptoError, msgspec.DecodeError, ValueError, RecursionError)

AnyMessage = TypeVar("AnyMessage", Report, Reply, Beacon)


class Unreadable(Exception):
    """A message is forged, altered, meant for another, or from a release that speaks otherwise."""


def _derive(secret: bytes, purpose: str, detail: bytes = b"") -> bytes:
    return hashlib.blake2b(detail, key=secret, person=purpose.encode(), digest_size=_KEY).digest()


def _pad(message: Report | Reply | Beacon) -> bytes:
    """Pads a message, so that the broker cannot work out the length of a name from its size."""
    body = msgspec.msgpack.encode(message)
    return b"".join([len(body).to_bytes(_LENGTH), body, bytes(-(len(body) + _LENGTH) % _PADDED_TO)])


def _unpad(padded: memoryview, kind: type[AnyMessage]) -> AnyMessage:
    return msgspec.msgpack.decode(padded[_LENGTH : _LENGTH + int.from_bytes(padded[:_LENGTH])], type=kind)


class Channel:
    """The keys between one follower and its leader. They take both the invitation and one side's own secret."""

    def __init__(self, door_id: str, invitation_secret: bytes, own: PrivateKey, other: bytes) -> None:
        shared = Box(own, PublicKey(other)).shared_key()
        self.up = SecretBox(_derive(invitation_secret, "report", shared))
        self.down = SecretBox(_derive(invitation_secret, "answer", shared))
        self._id = door_id

    def signed_part(self, padded: bytes | memoryview) -> bytes:
        return b"voicegate answer " + self._id.encode() + hashlib.sha256(padded).digest()


class LeaderKeys:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._signing = SigningKey(_derive(secret, "signing"))
        self._exchange = PrivateKey(_derive(secret, "exchange"))
        self.signing_key, self.exchange_key = bytes(self._signing.verify_key), bytes(self._exchange.public_key)
        self.notes = SecretBox(_derive(secret, "notes"))
        self._beacons = SecretBox(_derive(secret, "beacons"))
        self._channels: dict[str, tuple[bytes, Channel]] = {}

    def invitation_secret(self, door_id: str) -> bytes:
        """Derived and not stored, so that a leader restored from any backup can read any of its doors."""
        return _derive(self._secret, "invitation", door_id.encode())

    def note_key(self, subject: str) -> bytes:
        return _derive(self._secret, "note key", subject.encode())[:12]

    def note_version(self, content: bytes) -> float:
        """A keyed hash of a note's content, short enough for a float to hold it exactly."""
        return float(int.from_bytes(_derive(self._secret, "note version", content)[:6]))

    def seal_beacon(self, beacon: Beacon) -> bytes:
        return _VERSION + self._beacons.encrypt(_pad(beacon))

    def open_beacon(self, sealed: bytes) -> Beacon:
        try:
            return _unpad(memoryview(self._beacons.decrypt(sealed[1:])), Beacon)
        except _FLAWS as error:
            raise Unreadable from error

    def open_report(self, door_id: str, sealed: bytes) -> tuple[Report, bytes]:
        """Also returns the sender's public key."""
        public_key = sealed[1 : 1 + _KEY]
        if sealed[:1] != _VERSION or len(sealed) > LARGEST_REPORT:
            raise Unreadable
        try:
            known_key, channel = self._channels.get(door_id, (None, None))
            if channel is None or known_key != public_key:
                channel = Channel(door_id, self.invitation_secret(door_id), self._exchange, public_key)
            report = _unpad(memoryview(channel.up.decrypt(sealed[1 + _KEY :])), Report)
        except _FLAWS as error:
            raise Unreadable from error
        self._channels[door_id] = public_key, channel
        return report, public_key

    def seal_answer(self, door_id: str, answer: Reply) -> bytes:
        """For the sender of the report last opened from that door."""
        channel, padded = self._channels[door_id][1], _pad(answer)
        return _VERSION + channel.down.encrypt(self._signing.sign(channel.signed_part(padded)).signature + padded)


class FollowerKeys:
    def __init__(self, link: Following) -> None:
        own, invitation = PrivateKey(link.secret), link.invitation
        self._public_key, self._leader = bytes(own.public_key), VerifyKey(invitation.signing_key)
        self.channel = Channel(invitation.id, invitation.secret, own, invitation.exchange_key)

    def seal_report(self, report: Report) -> bytes:
        return _VERSION + self._public_key + self.channel.up.encrypt(_pad(report))

    def open_answer(self, sealed: bytes) -> Reply:
        if sealed[:1] != _VERSION or len(sealed) > LARGEST_ANSWER:
            raise Unreadable
        try:
            signed = memoryview(self.channel.down.decrypt(sealed[1:]))
            self._leader.verify(self.channel.signed_part(signed[_SIGNATURE:]), bytes(signed[:_SIGNATURE]))
            return _unpad(signed[_SIGNATURE:], Reply)
        except _FLAWS as error:
            raise Unreadable from error
