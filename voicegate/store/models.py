"""This module stores which speaker models made the voiceprints, and any calibration that `tune` has fitted for them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec
import numpy as np

from voicegate.recognition.voice.calibration import Calibration
from voicegate.recognition.voice.model import ModelId
from voicegate.store import arrays, audit
from voicegate.store.database import Database


class StoredModel(NamedTuple):
    """This is a model's row, as a store, a backup or a leader's message holds it."""

    name: str
    frontend: str
    probe: bytes
    calibration: str | None = None
    """This is JSON. It is None for a shipped model, whose bundle has it, and for one that has not been tuned."""

    @classmethod
    def of(cls, model: ModelId) -> Self:
        return cls(model.name, model.frontend, arrays.pack({"probe": model.probe}))

    @property
    def id(self) -> ModelId:
        """A damaged probe gives an id that matches no model."""
        return ModelId(self.name, self.frontend, arrays.unpack(self.probe).get("probe", np.zeros(0, np.float32)))


def stored(database: Database) -> list[StoredModel]:
    return [StoredModel(*row) for row in database.query("SELECT name, frontend, probe, calibration FROM models")]


def in_use(database: Database) -> list[StoredModel]:
    """Returns the models of which the store holds a voiceprint."""
    names = {name for (name,) in database.query("SELECT DISTINCT model FROM voiceprints")}
    return [model for model in stored(database) if model.name in names]


def names_of(database: Database, model: ModelId) -> list[str]:
    """Returns the store's names for this model. An import from another machine can give it a second one."""
    return [each.name for each in stored(database) if each.id.matches(model)]


def add(database: Database, models: Iterable[StoredModel]) -> None:
    """Adds models. A calibration that the store has already is kept."""
    database.query_each(
        "INSERT INTO models VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET calibration = excluded.calibration"
        " WHERE calibration IS NULL AND excluded.calibration IS NOT NULL",
        models,
    )


def register(database: Database, model: ModelId) -> str:
    """Adds the model if the store does not know it, and returns the store's name for it."""
    if names := names_of(database, model):
        return names[0]
    add(database, [StoredModel.of(model)])
    return model.name


def calibration_of(models: Iterable[StoredModel], model: ModelId) -> Calibration | None:
    """Returns the tuned calibration among these rows, if they have one for that model."""
    for each in models:
        if each.calibration and each.id.matches(model):
            # With a damaged calibration the model counts as untuned, and admits nobody.
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(each.calibration, type=Calibration)
    return None


def save_calibration(database: Database, model: ModelId, calibration: Calibration) -> None:
    with audit.change(database, None, "speaker model calibrated"):
        register(database, model)
        _set_calibration(database, model, msgspec.json.encode(calibration).decode())


def follow_calibrations(database: Database, leaders: Mapping[str, str]) -> None:
    """Makes a follower score as its leader does. `leaders` has each tuned model's calibration, by the model's name."""
    for each in stored(database) if leaders else ():
        if each.name in leaders and each.calibration != leaders[each.name]:
            with audit.change(database, None, "speaker model calibrated by the leader"):
                _set_calibration(database, each.id, leaders[each.name])


def _set_calibration(database: Database, model: ModelId, text: str) -> None:
    rows = [(text, name) for name in names_of(database, model)]
    database.query_each("UPDATE models SET calibration = ? WHERE name = ?", rows)
