"""Checks of the speaker model and of the members' voices."""

from collections.abc import Callable

from voicegate.config.settings import Settings
from voicegate.errors import VoicegateError
from voicegate.library.frontends import frontend_at_hand, frontend_for, require_tuned
from voicegate.library.gate import Gate


def _model(settings: Settings) -> str:
    with Gate(settings) as gate:
        identity = gate.store.identity()
    if identity is None and not (settings.voice.model or settings.voice.frontend):
        return "the first enrolment chooses the front end"
    frontend = frontend_for(settings, identity) if identity else frontend_at_hand(settings)
    require_tuned(frontend, settings)
    threshold = settings.decision.threshold
    if frontend.calibration and threshold is not None and threshold < 2:
        raise VoicegateError(f"A threshold of {threshold} lets many strangers in; take it out, or raise it past 3.")
    return frontend.identity.frontend + ("" if frontend.calibration else ", tuned by hand")


CHECKS: dict[str, Callable[[Settings], str]] = {"model": _model}
