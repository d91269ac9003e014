"""Finds and loads the speaker models that the settings and the store call for."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

from voicegate.errors import ModelError
from voicegate.recognition import download
from voicegate.recognition.voice.mfcc.model import MfccModel
from voicegate.recognition.voice.model import CAMPPLUS, ModelId, SpeakerModel
from voicegate.recognition.voice.neural.model import load_neural_model
from voicegate.store import models
from voicegate.store.models import StoredModel
from voicegate.system.settings import Frontend, Settings

_RANK_OF_BUILT_IN = 3
"""It comes after every neural model, unless `[voice] frontend` asks for it."""


def configured_network(settings: Settings) -> Path:
    """The ONNX file that new neural voiceprints are made with."""
    return settings.voice.model or download.network_path(settings.store.models)


def load_model(settings: Settings, frontend: str) -> SpeakerModel:
    """The configured model of that front end. This never downloads."""
    if frontend not in get_args(Frontend):
        raise ModelError(f"This release has no front end called {frontend!r}; use mfcc or neural, or upgrade.")
    if frontend == "mfcc":
        return _built_in()
    if not (path := configured_network(settings)).is_file():
        remedy = "correct [voice] model" if settings.voice.model else "run `voicegate model`"
        raise ModelError(f"The speaker model {path} is missing; {remedy}.", "model_missing")
    return _network(path, path.stat().st_mtime_ns)


_built_in = functools.cache(MfccModel)


@functools.lru_cache(3)
def _network(path: Path, _modified: int) -> SpeakerModel:
    return load_neural_model(path)


def find_model(settings: Settings, wanted: ModelId) -> tuple[SpeakerModel, int]:
    """The model that made some voiceprints, and its rank. Of their models, a member uses the lowest in rank."""
    if wanted.frontend != "neural":
        if not (model := load_model(settings, wanted.frontend)).id.matches(wanted):
            raise ModelError(f"The voiceprints were made with another {wanted.frontend} model; upgrade voicegate.")
        return model, -1 if settings.voice.frontend == wanted.frontend else _RANK_OF_BUILT_IN
    paths = [configured_network(settings), settings.voice.previous_model, download.network_path(settings.store.models)]
    for rank, path in enumerate(paths):
        if path and path.is_file() and (model := _network(path, path.stat().st_mtime_ns)).id.matches(wanted):
            return model, rank
    load_model(settings, "neural")  # if the file is missing, that is the better message
    remedy = "run `voicegate model`" if wanted.matches(CAMPPLUS.id) else "name its file in [voice] previous_model"
    raise ModelError(f"The voiceprints were made with another neural model than the one configured; {remedy}.")


def best_model_among(settings: Settings, candidates: Iterable[StoredModel]) -> SpeakerModel:
    """The best of these models that is here. It raises `ModelError` if none is."""
    found, problems = [], []
    for each in candidates:
        try:
            found.append(find_model(settings, each.id))
        except ModelError as error:
            problems.append(error)
    if not found:
        raise problems[0]
    return min(found, key=lambda choice: choice[1])[0]


def model_at_hand(settings: Settings) -> SpeakerModel:
    """The model that a new member would be enrolled with, if nothing were downloaded."""
    is_present = settings.voice.model or configured_network(settings).is_file()
    return load_model(settings, settings.voice.frontend or ("neural" if is_present else "mfcc"))


def fetch_model(settings: Settings, frontend: str | None, tell: Callable[[str], None]) -> SpeakerModel:
    """The configured model of that front end, fetched if need be. With None it is the best that can be had."""
    if frontend != "mfcc" and settings.voice.model is None and not configured_network(settings).is_file():
        try:
            download.fetch_network(settings.store.models)
        except ModelError as error:
            if frontend:
                raise
            tell(f"{error} Using the built-in mfcc front end for now, which turns away more members.")
            return load_model(settings, "mfcc")
    return load_model(settings, frontend or "neural")


def with_tuning(model: SpeakerModel, stored: Iterable[StoredModel]) -> SpeakerModel:
    """The model with the calibration that `tune` has stored for it, if it needs one and there is one."""
    calibration = None if model.bundle else models.calibration_of(stored, model.id)
    return model.with_calibration(calibration) if calibration else model


def usable_model(settings: Settings, wanted: ModelId, stored: Iterable[StoredModel]) -> tuple[SpeakerModel, int]:
    """As `find_model`, but it also raises for a model that has no calibration, and so may accept nobody."""
    model, rank = find_model(settings, wanted)
    if not (model := with_tuning(model, stored)).calibration.is_fitted:
        raise ModelError(
            "The configured speaker model is not calibrated, so it cannot accept anyone yet; "
            "let `voicegate tune` write its calibration."
        )
    return model, rank
