"""Whether a door can use the voiceprints that its leader makes."""

import numpy as np

from voicegate.building.messages import Maker
from voicegate.config.settings import Settings
from voicegate.library.frontends import frontend_for, require_tuned
from voicegate.store.members import Members
from voicegate.voice.frontend import Identity


def maker_of(members: Members) -> Maker | None:
    identity = members.identity()
    return Maker(identity.frontend, identity.probe.ravel().tolist(), identity.probe.shape) if identity else None


def _identity(maker: Maker) -> Identity:
    return Identity(maker.frontend, np.array(maker.probe, np.float32).reshape(maker.shape))


def is_same(one: Maker | None, other: Maker) -> bool:
    return one is not None and _identity(one).matches(_identity(other))


def require_usable(maker: Maker, settings: Settings) -> None:
    """Loads the model."""
    require_tuned(frontend_for(settings, _identity(maker), "The leader's roster"), settings)
