"""Checks of the speaker model and of the members' voices."""

from collections.abc import Callable

from voicegate.errors import ModelError, VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.models import model_at_hand, usable_model
from voicegate.gate.moving import built_in_model_advice
from voicegate.protocol.names import listed
from voicegate.store import models
from voicegate.system.settings import Settings
from voicegate.tools.doctor.findings import Notice
from voicegate.tools.doctor.stranger_rate import StrangerRate, estimate_stranger_rate

_PAIRS_SHOWN = 5
_UNKNOWN = "not known until someone is enrolled with a calibrated model"


def _model(settings: Settings) -> str:
    with Gate(settings) as gate:
        roster, threshold = gate.door.roster(), settings.decision.threshold
        if fault := gate.door.model_fault():
            raise fault
        if threshold is not None and threshold < 2:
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
        raise Notice(f"Still on an earlier model: {listed(names)}; `voicegate enroll NAME --neural` moves a member.")
    return first.model.id.frontend + ("" if first.model.bundle else ", calibrated by `voicegate tune`")


def _estimate(settings: Settings) -> StrangerRate | None:
    with Gate(settings) as gate:
        try:
            return estimate_stranger_rate(gate.door)
        except ModelError:
            return None  # the model's own check has said why


def _strangers(settings: Settings) -> str:
    if (estimate := _estimate(settings)) is None:
        return _UNKNOWN
    heard = estimate.near_misses
    grounds = [
        "no two enrolments to compare, so the door assumes that voices here are very alike"
        if estimate.member_similarity is None
        else f"{estimate.members} enrolments with a mean similarity of {estimate.member_similarity:.2f}",
        "too few attempts heard to add to that"
        if heard.excess is None
        else f"about {heard.attempts:.0f} recent attempts, {heard.count:.0f} of them near two members",
    ]
    line = (
        f"The door is set to let in about 1 stranger's attempt in {float(f'{1 / estimate.rate:.2g}'):,.0f}, at a "
        f"threshold of {estimate.threshold:.1f}. That rests on the model's calibration; {'; and '.join(grounds)}."
    )
    if estimate.learnt_voices:
        line += f" Voiceprints that have learnt from live accepts: {estimate.learnt_voices}."
    if heard.caution and settings.decision.threshold is None:
        raise Notice(f"{line} The door has raised its threshold by {heard.caution}; `voicegate unlearn` undoes that.")
    if estimate.rate > 3 * settings.decision.false_accept_rate:
        raise Notice(f"{line} That is more than false_accept_rate allows; run `voicegate tune DIR`.")
    return line


def _look_alikes(settings: Settings) -> str:
    if (estimate := _estimate(settings)) is None:
        return _UNKNOWN
    if not (pairs := estimate.confusable):
        return "no two members are easily confused"
    shown = "; ".join(f"{one!r} and {other!r}" for one, other in pairs[:_PAIRS_SHOWN])
    more = f"; {len(pairs) - _PAIRS_SHOWN} more pairs" if len(pairs) > _PAIRS_SHOWN else ""
    raise Notice(f"Easily confused: {shown}{more}. Remove a double enrolment, or have them claim their names.")


CHECKS: dict[str, Callable[[Settings], str]] = {"model": _model, "strangers": _strangers, "look-alikes": _look_alikes}
