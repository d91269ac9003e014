"""Keeps the CURVE keys of a running gate in step with the store."""

from voicegate.bus.publisher import Curve
from voicegate.errors import Fault
from voicegate.library.gate import Gate
from voicegate.store import keys


class Keyring:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._curve: Curve | None = None

    def current(self) -> Curve | None:
        """None for an endpoint without CURVE."""
        if not self._gate.settings.publish.uses_curve:
            return None
        database = self._gate.store.database
        try:
            with database.transaction("DEFERRED"):
                secret, allowed = database.setting(keys.GATE_SECRET), frozenset(keys.allowed_clients(database).values())
        except Fault as fault:
            if fault.name != "store_busy" or self._curve is None:
                raise
            return self._curve
        if not secret or not (allowed or self._curve):
            endpoint = self._gate.settings.publish.endpoint
            raise Fault("no_keys", f"{endpoint} needs CURVE and an allowed client; run `voicegate keys add NAME`.")
        self._curve = Curve(secret, allowed)
        return self._curve
