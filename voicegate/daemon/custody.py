"""A running gate keeps to the one store file that it started with."""

from contextlib import AbstractContextManager

from voicegate.audio.units import Seconds
from voicegate.errors import Fault
from voicegate.library.frontends import load_frontend, require_on_scale_of_new_store
from voicegate.library.gate import Gate
from voicegate.library.record import StoreRecord

_LOCK_PATIENCE: Seconds = 0.7
"""Longer than a command's write takes, and short enough that the audio stays fresh."""


class Custody(StoreRecord):
    def __init__(self, gate: Gate) -> None:
        super().__init__(gate.membership)
        members = gate.membership.members(create=True)
        gate.membership.follows_file = False
        self._database = members.database
        self._database.check_integrity()
        if not members.identity():  # a missing model or a wrong threshold shows now, and not at enrolment
            if gate.settings.voice.frontend:
                load_frontend(gate.settings, gate.settings.voice.frontend)
            require_on_scale_of_new_store(gate.settings)
        gate.membership.refresh()
        self._database.wait_for_locks(_LOCK_PATIENCE)

    def check(self) -> None:
        if not self._database.is_in_place():
            raise Fault("store_replaced", f"The store {self._database.path} was removed or replaced; restart the gate.")

    def writing(self) -> AbstractContextManager[None]:
        self.check()
        return super().writing()
