"""Chooses and loads the front end that the settings and the store call for."""

import copy
import functools
from collections.abc import Callable
from pathlib import Path

from voicegate.config.settings import Settings
from voicegate.core.rules import HIGHEST_COSINE
from voicegate.errors import ConfigError, ModelError
from voicegate.models import hub
from voicegate.voice.frontend import Frontend, Identity
from voicegate.voice.frontends import BEST, BUILT_IN, FRONTENDS


def speaker_model(settings: Settings) -> Path:
    return settings.voice.model or hub.SPEAKER.paths(settings.store.models)[0]


def load_frontend(settings: Settings, name: str) -> Frontend:
    """Never downloads."""
    if name not in FRONTENDS:
        raise ModelError(f"This release has no front end called {name!r}; use {' or '.join(FRONTENDS)}, or upgrade.")
    model = speaker_model(settings)
    if not FRONTENDS[name].needs_model:
        return _loaded(name, Path(), 0)
    if not model.is_file():
        remedy = "correct [voice] model" if settings.voice.model else "run `voicegate model`"
        raise ModelError(f"The speaker model {model} is missing; {remedy}.", "model_missing")
    return _loaded(name, model, model.stat().st_mtime_ns)


@functools.lru_cache(len(FRONTENDS))
def _loaded(name: str, model: Path, _modified: int) -> Frontend:
    """A front end holds no state, so the gates of one process share it."""
    return FRONTENDS[name].load(model)


def frontend_for(settings: Settings, identity: Identity, holder: str = "This store") -> Frontend:
    """The front end that made some voiceprints, or an error. Never another one."""
    if settings.voice.frontend not in (None, identity.frontend):
        raise ConfigError(
            f"{holder} belongs to the {identity.frontend} front end, but [voice] frontend is "
            f"{settings.voice.frontend}; take that key out, and see `voicegate migrate --help` to change."
        )
    frontend = load_frontend(settings, identity.frontend)
    if not identity.matches(frontend.identity):
        raise ModelError(
            f"{holder} was made with another {identity.frontend} model than the one configured; "
            "set [voice] model to that one, or enrol again in a new [store] dir."
        )
    threshold = settings.decision.threshold
    if identity.is_miscomputed and threshold is not None and threshold <= HIGHEST_COSINE:
        # The old runtime hid the calibrated model, so this threshold was tuned as a cosine. Read as a score, it would
        # let most strangers in. New voiceprints take on the store's probe, so that this outlives the first members.
        frontend = copy.copy(frontend)
        frontend.identity, frontend.calibration = identity, None
    return frontend


def frontend_at_hand(settings: Settings) -> Frontend:
    """The one that a new store would take without a download."""
    present = settings.voice.model or speaker_model(settings).is_file()
    return load_frontend(settings, settings.voice.frontend or (BEST if present else BUILT_IN).name)


def fetch_frontend(settings: Settings, wanted: str | None, tell: Callable[[str], None]) -> Frontend:
    """The front end for a new store: `wanted`, or else the best if its model is here or can be fetched."""
    kind = FRONTENDS[wanted] if wanted else BEST
    if kind.needs_model and settings.voice.model is None:
        try:
            hub.SPEAKER.fetch(settings.store.models)
        except ModelError as error:
            if wanted:
                raise
            kind = BUILT_IN
            tell(f"{error} Using the built-in {kind.name} front end, which turns away more members.")
    return load_frontend(settings, kind.name)


def require_tuned(frontend: Frontend, settings: Settings) -> None:
    if frontend.calibration is None and settings.decision.threshold is None:
        raise ModelError(
            f"{speaker_model(settings)} is not the calibrated speaker model, so it cannot accept anyone yet; "
            "run `voicegate tune DIR --write`."
        )
    require_on_scale(frontend.calibration is not None, settings)


def require_on_scale(is_calibrated: bool, settings: Settings) -> None:
    """Refuses a threshold that was meant for another model. A cosine read as a score would let strangers in."""
    threshold = settings.decision.threshold
    if threshold is None:
        return
    if is_calibrated and threshold <= HIGHEST_COSINE:
        problem = f"this model takes a score above {HIGHEST_COSINE}, such as 3.6, and no cosine; take the key out, or"
    elif not is_calibrated and not 0 < threshold <= HIGHEST_COSINE:
        problem = f"this model is not calibrated, and takes a cosine above 0 and at most {HIGHEST_COSINE};"
    else:
        return
    raise ModelError(
        f"[decision] threshold = {threshold:g} is on the wrong scale: {problem} run `voicegate tune DIR --write`.",
        "bad_threshold",
    )


def require_on_scale_of_new_store(settings: Settings) -> None:
    """Checks the threshold before anyone is enrolled. Only a model that the owner names can be uncalibrated."""
    if settings.decision.threshold is not None:
        require_on_scale(not settings.voice.model or frontend_at_hand(settings).calibration is not None, settings)
