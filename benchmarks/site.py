"""One population, enrolled at once, from which any door can be cut."""

import contextlib
import copy
from dataclasses import replace

import numpy as np

from voicegate.audio.units import SAMPLE_RATE
from voicegate.decision.events import Verdict
from voicegate.decision.rules import Rules
from voicegate.errors import EnrolmentError
from voicegate.gate.gate import Gate
from voicegate.recognition.voice.roster import Roster
from voicegate.system.settings import Settings, VoiceSettings
from voicegate.tools.evaluation.doors import Trial, cut_doors
from voicegate.tools.evaluation.trials import enrol_speakers, replays_of

RULES = Rules()
DRAWS_OF_20 = 10


class Site:
    def __init__(self, frontend, speakers, model):
        self.prints, speakers = enrol_speakers(frontend, speakers, print)
        self.everyone = Roster(frontend, self.prints)
        self.takes = list(replays_of(speakers, self.everyone))
        self._settings = Settings(voice=VoiceSettings(model=model))

    def doors(self, size):
        names, rng = self.everyone.names, np.random.default_rng(0)
        if size < 20:
            return [self.everyone.of(door) for door in cut_doors(names, size)]
        draws = DRAWS_OF_20 if len(names) > size else 0
        return [self.everyone.of(sorted(map(str, rng.choice(names, size, replace=False)))) for _ in range(draws)]

    def play(self, doors, takes=None):
        return [
            Trial(take.speaker, take.speaker in door.names, _verdict(take, door))
            for door in doors
            for take in takes or self.takes
        ]

    def extended(self, name, recordings):
        """The member's voiceprints after `enroll --add`, which may refuse."""
        with self._gate([name]) as gate:
            with contextlib.suppress(EnrolmentError):
                gate.enroll(name, recordings, SAMPLE_RATE, add=True)
            return gate.store.voiceprints(name)

    def _gate(self, names):
        gate = Gate(self._settings, in_memory=True)
        for name in names:
            gate.store.enrol(name, "new", self.everyone.frontend.identity, self.prints[name][0], 0)
        return gate

    def teach(self, door, attempts):
        """`attempts` pairs each take with whether it is a live answer. Returns the door as it is afterwards."""
        frontend = door.frontend
        at_the_end = copy.copy(frontend)
        at_the_end.looks = ()  # as an answer to a challenge is judged
        with self._gate(door.names) as gate:

            def now(judge):
                roster = copy.copy(gate.membership.refresh())
                if not frontend.learns:  # its takes are measured against everyone's codebooks
                    roster.voices, roster.door = door.voices, door.door
                roster.frontend = judge
                return roster

            for take, live in attempts:
                verdict = take.play(RULES, now(at_the_end if live else frontend)).verdict
                learn_from(replace(verdict, answered=live), gate.store.database)
            return now(frontend)


def _verdict(take, door):
    """Streams the take, unless none of its looks comes near the threshold."""
    if take.peak_scores(door).max() < RULES.threshold_at(door) - 0.1:
        return Verdict("no_match")
    return take.play(RULES, door).verdict
