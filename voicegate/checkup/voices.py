"""Checks of the speaker model and of the members' voices."""

from collections.abc import Callable

from voicegate.checkup.findings import Caution
from voicegate.config.settings import Settings
from voicegate.errors import ConfigError, ModelError, VoicegateError
from voicegate.library.frontends import frontend_at_hand, frontend_for, require_on_scale_of_new_store, require_tuned
from voicegate.library.gate import Gate
from voicegate.library.outlook import Outlook, outlook_of

_PAIRS_SHOWN = 5
_UNKNOWN = "not known until someone is enrolled with a calibrated model"


def _model(settings: Settings) -> str:
    with Gate(settings) as gate:
        identity = gate.store.identity()
    if identity is None and not (settings.voice.model or settings.voice.frontend):
        require_on_scale_of_new_store(settings)
        return "the first enrolment chooses the front end"
    frontend = frontend_for(settings, identity) if identity else frontend_at_hand(settings)
    require_tuned(frontend, settings)
    threshold = settings.decision.threshold
    if frontend.calibration and threshold is not None and threshold < 2:
        raise VoicegateError(f"A threshold of {threshold} lets many strangers in; take it out, or raise it past 3.")
    return frontend.identity.frontend + ("" if frontend.calibration else ", tuned by hand")


def _outlook(settings: Settings) -> Outlook | None:
    with Gate(settings) as gate:
        try:
            return outlook_of(gate.membership)
        except (ConfigError, ModelError):
            return None  # the model's own check has said why


def _strangers(settings: Settings) -> str:
    if (outlook := _outlook(settings)) is None:
        return _UNKNOWN
    wariness = outlook.wariness
    grounds = [
        "one enrolment, so the door assumes that voices here are very alike"
        if outlook.likeness is None
        else f"{outlook.members} enrolments with a mean likeness of {outlook.likeness:.2f}",
        "too few attempts heard to add to that"
        if wariness.excess is None
        else f"about {wariness.attempts:.0f} recent attempts, {wariness.near_misses:.0f} of them near two members",
    ]
    line = (
        f"At most about 1 attempt in {float(f'{1 / outlook.rate:.2g}'):,.0f} gets in, at a threshold of "
        f"{outlook.threshold:.1f}. That rests on the shipped calibration; {'; and '.join(grounds)}."
    )
    if outlook.taught:
        line += f" Voiceprints that have learnt from live accepts: {len(outlook.taught)}."
    if wariness.caution and settings.decision.threshold is None:
        raise Caution(
            f"{line} The door has raised its threshold by {wariness.caution}; `voicegate unlearn` undoes that."
        )
    if outlook.rate > 3 * settings.decision.false_accept_rate:
        raise Caution(f"{line} That is more than false_accept_rate allows; run `voicegate tune DIR`.")
    return line


def _look_alikes(settings: Settings) -> str:
    if (outlook := _outlook(settings)) is None:
        return _UNKNOWN
    if not (pairs := outlook.confusable):
        return "no two members are easily confused"
    shown = "; ".join(f"{one!r} and {other!r}" for one, other in pairs[:_PAIRS_SHOWN])
    more = f"; {len(pairs) - _PAIRS_SHOWN} more pairs" if len(pairs) > _PAIRS_SHOWN else ""
    raise Caution(f"Easily confused: {shown}{more}. Remove a double enrolment, or have them claim their names.")


CHECKS: dict[str, Callable[[Settings], str]] = {"model": _model, "strangers": _strangers, "look-alikes": _look_alikes}
