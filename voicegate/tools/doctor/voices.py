"""These checks look at the speaker model, how often a stranger would get in, look-alikes, playback and language."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voicegate.daemon import recorded_prompts
from voicegate.daemon.recorded_prompts import VoiceOfPrompts
from voicegate.errors import ModelError, VoicegateError
from voicegate.gate.door import StoredDoor
from voicegate.gate.gate import Gate
from voicegate.gate.models import model_at_hand, usable_model
from voicegate.gate.moving import built_in_model_advice
from voicegate.gate.warnings import NO_LOW_END
from voicegate.protocol.names import join_names
from voicegate.recognition.voice.learning import NearMisses
from voicegate.store import learnt, models
from voicegate.system.settings import Settings
from voicegate.tools.doctor.findings import Notice

_PAIRS_SHOWN = 5
_LOWEST_SANE_THRESHOLD = 2
"""A score is the log10 of its rarity among strangers, so a lower threshold admits over one stranger in 100."""
_TOLERATED_EXCESS = 3
"""The estimate may be this many times `false_accept_rate`. This was chosen, because the estimate is rough."""
_UNKNOWN = "not known until someone is enrolled with a calibrated model"


@dataclass(frozen=True)
class _StrangerRate:
    """This is an estimate of how often a stranger gets in at this door, with the facts that it rests on."""

    rate: float
    """This is the chance that one attempt by a stranger is accepted."""
    threshold: float
    members: int
    member_similarity: float | None
    """This is the mean cosine between different members' enrolments, or None if no two members share a model."""
    near_misses: NearMisses
    learnt_voices: int
    confusable: list[tuple[str, str]]
    """These pairs of members may pass as each other. The most alike come first."""


def _estimate_stranger_rate(door: StoredDoor) -> _StrangerRate | None:
    """Estimates the rate from the threshold and from the door's near misses. Returns None if nobody is enrolled."""
    roster, database = door.roster(), door.members().database
    if roster is None:
        return None
    count, near_misses = len(roster.names), learnt.near_misses(database)
    threshold = door.rules.threshold_for(count, roster.caution)
    # Near misses may only raise the estimate, because anyone can lower their share by making attempts that are far off.
    rate = min(count * 10**-threshold * max(near_misses.recent.excess or 1, 1), 1)
    similarities, confusable = [], []
    for group in roster.groups:
        firsts, seconds = np.triu_indices(len(group.names), 1)
        pairs = group.member_similarity[firsts, seconds]
        close = np.argsort(-pairs)[: np.count_nonzero(pairs >= group.model.calibration.confusable)]
        confusable += [(group.names[firsts[pair]], group.names[seconds[pair]]) for pair in close]
        similarities += pairs.tolist()
    mean = float(np.mean(similarities)) if similarities else None
    return _StrangerRate(rate, threshold, count, mean, near_misses, len(learnt.voice_blobs(database)), confusable)


def _check_model(settings: Settings) -> str:
    """Checks that the speaker model loads and suits the threshold, and notes members who are on an earlier model."""
    with Gate(settings) as gate:
        roster, threshold = gate.door.roster(), settings.decision.threshold
        if fault := gate.door.model_fault():
            raise fault
        if threshold is not None and threshold < _LOWEST_SANE_THRESHOLD:
            raise VoicegateError(f"A threshold of {threshold} lets many strangers in; take it out, or raise it past 3.")
        if roster is None and not (settings.voice.model or settings.voice.frontend):
            return "the first enrolment chooses the front end"
        if roster is None:
            return usable_model(settings, model_at_hand(settings).id, models.stored(gate.store.database))[0].id.frontend
        if advice := built_in_model_advice(gate.door):
            raise Notice(advice)
    first, *older = roster.groups
    if older:
        names = [name for group in older for name in group.names]
        raise Notice(
            f"Still on an earlier model: {join_names(names)}; `voicegate enroll NAME --neural` moves a member."
        )
    return first.model.id.frontend + ("" if first.model.bundle else ", calibrated by `voicegate tune`")


def _estimate_or_none(settings: Settings) -> _StrangerRate | None:
    with Gate(settings) as gate:
        try:
            return _estimate_stranger_rate(gate.door)
        except ModelError:
            return None  # The check of the model has already reported the cause.


def _check_stranger_rate(settings: Settings) -> str:
    if (estimate := _estimate_or_none(settings)) is None:
        return _UNKNOWN
    heard, caution = estimate.near_misses.recent, estimate.near_misses.caution
    grounds = [
        "no two enrolments to compare, so the door assumes that voices here are very alike"
        if estimate.member_similarity is None
        else f"{estimate.members} enrolments with a mean similarity of {estimate.member_similarity:.2f}",
        "too few attempts heard to add to that"
        if heard.excess is None
        else f"about {heard.attempts:.0f} recent attempts, {heard.total:.0f} of them near two members",
    ]
    line = (
        f"The door is set to let in about 1 stranger's visit in {float(f'{1 / estimate.rate:.2g}'):,.0f}, at a "
        f"threshold of {estimate.threshold:.1f}. That rests on the model's calibration; {'; and '.join(grounds)}."
    )
    if estimate.learnt_voices:
        line += f" Voiceprints that have learnt from live accepts: {estimate.learnt_voices}."
    if caution and settings.decision.threshold is None:
        raise Notice(
            f"{line} The door has raised its threshold by {caution}. Remove any double enrolment. If the "
            "threshold stays raised, `voicegate unlearn` resets it."
        )
    if estimate.rate > _TOLERATED_EXCESS * settings.decision.false_accept_rate:
        raise Notice(f"{line} That is more than false_accept_rate allows; run `voicegate tune DIR`.")
    return line


def _check_look_alikes(settings: Settings) -> str:
    if (estimate := _estimate_or_none(settings)) is None:
        return _UNKNOWN
    if not (pairs := estimate.confusable):
        return "no two members are easily confused"
    shown = "; ".join(f"{one!r} and {other!r}" for one, other in pairs[:_PAIRS_SHOWN])
    more = f"; {len(pairs) - _PAIRS_SHOWN} more pairs" if len(pairs) > _PAIRS_SHOWN else ""
    raise Notice(f"Easily confused: {shown}{more}. Remove a double enrolment, or have them claim their names.")


def _check_playback(settings: Settings) -> str:
    if _estimate_or_none(settings) is None:
        return _UNKNOWN
    with Gate(settings) as gate:
        gate.door.roster()
        state = gate.door.playback_check
    if state == "off":
        raise Notice("A voice that is played from a phone is not noticed, since [decision] check_playback is false.")
    if state == "no_low_end":
        raise Notice(NO_LOW_END)
    return "members' voices have a low end, so a small loudspeaker shows"


def _check_language(settings: Settings) -> str:
    """Members who have not enrolled their digits are understood only in English, whatever the gate speaks."""
    recorded = recorded_prompts.load(settings)
    spoken = "recorded prompts" if recorded else settings.gate.language
    with Gate(settings) as gate:
        if recorded and (roster := gate.door.roster()) and (fault := VoiceOfPrompts(recorded).fault_at(roster)):
            raise fault
        lacking = [member.name for member in gate.members() if not gate.has_digits(member.name)]
    if lacking and spoken != "en" and settings.gate.mode == "challenge":
        raise Notice(
            f"{join_names(lacking)} can answer only in English; `voicegate enroll NAME --add` takes their digits."
        )
    return spoken


CHECKS: dict[str, Callable[[Settings], str]] = {
    "model": _check_model,
    "strangers": _check_stranger_rate,
    "look-alikes": _check_look_alikes,
    "playback": _check_playback,
    "language": _check_language,
}
"""These are the checks by title, in the order in which doctor runs them."""
