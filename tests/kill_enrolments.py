"""Kills a write to the store 200 times, and checks the store each time:  python -m tests.kill_enrolments CONFIG"""

import json
import os
import random
import signal
import sys
import time

from voicegate import Gate

config = sys.argv[1]
with Gate.open(config) as gate:
    journal = gate.settings.store.dir / "voicegate.db-journal"
    identity, (voiceprint,) = gate.door.roster().groups[0].model.id, gate.store.voiceprints("ada")

rng, in_mid_write = random.Random(0), 0
for _ in range(200):
    if (child := os.fork()) == 0:
        try:
            store = Gate.open(config).store
            while True:
                store.enrol("ada", "replace", identity, voiceprint, 10)
        finally:
            os._exit(1)
    give_up = time.monotonic() + 10
    while not journal.exists() and time.monotonic() < give_up:
        time.sleep(0.0002)
    time.sleep(rng.choice([0, rng.uniform(0, 0.004)]))
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    in_mid_write += journal.exists()
    with Gate.open(config) as gate:
        gate.store.database.check_integrity()
        assert [len(gate.store.voiceprints(name)) for name in ("ada", "ben")] == [1, 1]
        gate.enable("ada")  # clears a journal that was begun and never used
print(json.dumps({"kills_in_mid_write": in_mid_write}))
