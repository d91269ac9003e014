"""This module makes member records from what format 2 kept, for migration 3 and for the notes that followers hold.

Format 2 has no stamps, so each rule gets one that is derived from its value. A store and its old backup then agree on
a rule that is the same in both. Where they differ they cannot be ordered, and the stricter wins.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from voicegate.audio.parameters import load_parameters
from voicegate.recognition.voice.learning import NearMissCount, NearMisses, PairCount
from voicegate.recognition.voice.model import CAMPPLUS, MFCC, ModelId
from voicegate.store import arrays
from voicegate.store.merge import Fact, MemberRecord, derived_edit

_OLD_RUNTIME_PROBE = Path(__file__).with_name("old_runtime_probe.npz")


def nameless_uid(uid: str) -> str:
    """Replaces a uid that holds a name, which has a space before it, with one that every door derives alike."""
    return hashlib.sha256(uid.encode()).hexdigest()[:24] if " " in uid else uid


def rules_record(
    uid: str, name: str, enabled: int, starts: str | None, expires: str | None, hours: str, doors: str | None
) -> MemberRecord:
    """Returns the record of a member with these columns, and no voiceprints."""
    rules = {
        "enabled": enabled == 1,
        "starts": starts,
        "expires": expires,
        "hours": tuple(hours.splitlines()),
        "doors": None if doors is None else tuple(json.loads(doors)),
    }
    facts: dict[str, Any] = {rule: Fact(value, (derived_edit(value),)) for rule, value in rules.items()}
    return MemberRecord(uid, 0, Fact(name), **facts)


def removal_record(uid: str, name: str, when: float) -> MemberRecord:
    """Returns the record of someone who was removed at that time."""
    return MemberRecord(uid, 0, Fact(name), Fact(when, (derived_edit(when),)))


def _member(columns: str, enrolled: float, lockout_cleared: float) -> str:
    row = json.loads(columns)
    digests = tuple(sorted(set(filter(None, row.pop("voiceprints")))))
    voice_stamp = tuple(derived_edit(when) for when in ["enrolled", *sorted(row.pop("voice_changes"))])
    former_names, consent = tuple(sorted(row.pop("former_names"))), row.pop("consent")
    record = replace(
        rules_record(**row),
        enrolled=enrolled,
        voiceprints=Fact(digests, voice_stamp),
        former_names=former_names,
        consent=(consent,) if consent else (),
        lockout_cleared=lockout_cleared,
    )
    return msgspec.json.encode(record).decode()


def _removal(uid: str, name: str, when: float, former_names: str) -> str:
    record = replace(removal_record(uid, name, when), former_names=tuple(sorted(json.loads(former_names))))
    return msgspec.json.encode(record).decode()


def _digest_if_whole(blob: bytes) -> str | None:
    """Returns None for a damaged voiceprint, whose digest would pass for another voice than its backup's."""
    return arrays.digest_of(blob) if arrays.unpack(blob) else None


def _model_of(frontend: str, blob: bytes) -> ModelId:
    """Identifies a voiceprint's model by the probe that formats 1 and 2 kept in each voiceprint.

    Before 1.29, onnxruntime gave CAM++ a different output for the probe, but nearly the same for speech. So voiceprints
    with that probe count as the shipped model's.
    """
    shipped, probe = (MFCC if frontend == "mfcc" else CAMPPLUS).id, arrays.unpack(blob).get("probe")
    if probe is None:
        return shipped
    model = ModelId.of_unknown(frontend, probe)
    under_old_runtime = ModelId.of_unknown("neural", load_parameters(_OLD_RUNTIME_PROBE)["probe"])
    return shipped if shipped.matches(model) or under_old_runtime.matches(model) else model


def _near_misses(blob: bytes) -> bytes:
    """Format 2 did not keep which members were near, so no removal lowers the caution that it left."""
    if (stored := arrays.unpack(blob)).keys() != {"attempts", "near_misses", "caution"}:
        return b"damaged"  # the gate then refuses to run, rather than run with less caution
    attempts, total, caution = (max(float(stored[key].sum()), 0) for key in ("attempts", "near_misses", "caution"))
    recent = NearMissCount(attempts, (PairCount(frozenset(), total),))
    return arrays.with_checksum(msgspec.json.encode(NearMisses(recent, least_caution=round(caution, 1))))


SQL_FUNCTIONS: dict[str, Callable[..., str | bytes | None]] = {
    "nameless_uid": nameless_uid,
    "near_miss_record": _near_misses,
    "member_record": _member,
    "removal_record": _removal,
    "voiceprint_digest": _digest_if_whole,
    "model_name": lambda frontend, blob: _model_of(frontend, blob).name,
    "model_probe": lambda frontend, blob: arrays.pack({"probe": _model_of(frontend, blob).probe}),
}
