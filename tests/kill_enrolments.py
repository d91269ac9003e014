"""Kills the real `enroll --replace` 200 times, and checks the store each time. Forking saves 200 start-ups."""

import contextlib
import io
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

from tests.parts import voice
from voicegate.cli.app import app
from voicegate.config.file import load_settings
from voicegate.library.membership import load_roster
from voicegate.store.database import Database
from voicegate.store.members import Members
from voicegate.voice.mfcc.frontend import Mfcc

config = sys.argv[1]
store = load_settings(Path(config)).store.dir
journal = store / "voicegate.db-journal"


def enrol():
    with contextlib.redirect_stdout(io.StringIO()):
        app(["--config", config, "enroll", "ada", str(voice("ada-enrol")), "--replace"], standalone_mode=False)


enrol()
started = time.monotonic()
enrol()
whole, rng, in_mid_write = time.monotonic() - started, random.Random(0), 0
for kill in range(200):
    if (child := os.fork()) == 0:
        try:
            while True:
                enrol()
        finally:
            os._exit(1)
    if kill % 2:
        time.sleep(rng.uniform(0, 1.2 * whole))
    else:  # the write is too short for chance alone to hit
        give_up = time.monotonic() + 10
        while not journal.exists() and time.monotonic() < give_up:
            time.sleep(0.0001)
        time.sleep(rng.choice([0, rng.uniform(0, 0.002)]))
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    in_mid_write += journal.exists()
    with Database.open(store) as database:
        database.check_integrity()
        assert load_roster(Mfcc(), Members(database)).names == ["ada", "ben"]
        with database.transaction():  # clears a journal that was begun and never used
            database.mark_changed()
print(json.dumps({"kills_in_mid_write": in_mid_write}))
