"""What a door keeps of its decisions: the log, the lockout and what it learns. Only the daemon's session keeps any."""

import time
from contextlib import AbstractContextManager, nullcontext

from voicegate.audio.units import Vectors
from voicegate.audio.utterance import Utterance
from voicegate.decision.events import Observation, Verdict
from voicegate.decision.lockout import Lockout
from voicegate.errors import Fault
from voicegate.gate.door import StoredDoor
from voicegate.gate.lockouts import stored_allowances
from voicegate.gate.moving import draft_from_answer
from voicegate.protocol.events import BARRING_REASONS, round_score
from voicegate.recognition.playback.reference import LiveSpectrum
from voicegate.recognition.voice.learning import LearntVoice
from voicegate.store import audit, learnt, lockouts, records
from voicegate.store.merge import HERE

_RECOGNISED = ("match", "playback", *BARRING_REASONS)
"""The reasons for which the log may name the best-scoring member. With any other it would name a guess."""
_ACCEPTS_PER_REVISION = 16


class Recorder:
    """A recorder that keeps nothing, for the library's sessions."""

    def writing(self) -> AbstractContextManager[object]:
        """Holds the members still, and keeps all that is written inside or none of it."""
        return nullcontext()

    def load(self, lockout: Lockout) -> None:
        """Brings the lockout in line with what was kept, which the owner may have cleared."""

    def keep(self, verdict: Verdict, lockout: Lockout) -> list[Fault]:
        """Keeps a final verdict, and the lockout as it stands after it. Returns what to alert of."""
        return []

    def keep_allowances(self, lockout: Lockout) -> None:
        """Keeps what is left of the door's allowances."""

    def try_writing(self) -> None:
        """Raises the fault that `keep` would."""


class StoreRecorder(Recorder):
    """Writes to the one store file that the gate started with."""

    def __init__(self, door: StoredDoor) -> None:
        self._door, self._database = door, door.members(create=True).database
        self._revision: object = object()
        self._answers: list[tuple[str, set[str], Utterance]] = []

    def require_store_in_place(self) -> None:
        """An open file outlives its name, and would go on admitting the members of a store that was deleted."""
        if not self._database.is_in_place():
            raise Fault("store_replaced", f"The store {self._database.path} was removed or replaced; restart the gate.")

    def writing(self) -> AbstractContextManager[None]:
        self.require_store_in_place()
        return self._database.transaction()

    def load(self, lockout: Lockout) -> None:
        if self._revision != self._door.revision:
            lockout.follow(lockouts.stored(self._database))
            lockout.follow_spent(stored_allowances(self._database))
            self._revision = self._door.revision

    def keep(self, verdict: Verdict, lockout: Lockout) -> list[Fault]:
        if verdict.answered:
            lockouts.save(self._database, verdict.claim, lockout.failures(verdict.claim))
        if verdict.share or verdict.prepaid_share:
            self.keep_allowances(lockout)
        name = verdict.best if verdict.reason in _RECOGNISED else verdict.claim
        kind: audit.Kind = "accept" if verdict.accepted else "reject"
        audit.record(
            self._database,
            kind,
            name,
            verdict.reason,
            score=round_score(verdict.score),
            live=verdict.live,
            nearest=None if verdict.accepted else verdict.nearest,
            threshold=round_score(verdict.threshold),
            snr=verdict.rounded_snr,
            speech_seconds=verdict.speech_seconds,
        )
        return self.learn_from(verdict) if self._door.settings.decision.learn else []

    def keep_allowances(self, lockout: Lockout) -> None:
        lockouts.save_allowances(self._database, lockout.spent())

    def try_writing(self) -> None:
        with self.writing():
            self._database.set_setting("write_test", repr(time.time()))

    def learn_from(self, verdict: Verdict) -> list[Fault]:
        """Counts a near miss, and adapts the member's codebook to a clear, live accept. Returns what to alert of."""
        if (observation := verdict.observation) is None:
            return []
        # An accept in listen mode may be a recording, chosen to pull the voiceprint towards someone else.
        if verdict.live and verdict.speaker:
            if self._database.door == HERE:  # another gate's microphone would pull the voiceprint away from this one's
                self._learn_voice(verdict.speaker, observation)
            if observation.band_levels is not None:
                self._learn_spectrum(verdict.speaker, observation.band_levels)
        return [] if observation.near_both is None else self._count_attempt(observation.near_both)

    def _count_attempt(self, near_both: frozenset[str]) -> list[Fault]:
        database = self._database
        uids = frozenset(record.uid for name in near_both if (record := records.by_name(database, name)))
        before = learnt.near_misses(database)
        learnt.save_near_misses(database, after := before.after(uids if len(uids) == 2 else None))
        if after.caution <= before.caution:
            return []
        commonest = (records.by_uid(database, uid) for uid in after.recent.commonest_pair)
        one, other, *_ = [*sorted(record.name.value for record in commonest if record), None, None]
        audit.record(database, "change", one, f"caution raised to {after.caution}", nearest=other)
        database.mark_changed()
        if self._door.rules.threshold is not None:  # the owner's own threshold does not follow the caution
            return []
        effect = f"Too many voices come near two members at once, so the threshold is now {after.caution} higher."
        advice = " `voicegate log` names the two most often confused; if they are one person, remove one name."
        return [Fault("threshold_raised", effect + advice if other else effect)]

    def _learn_voice(self, name: str, observation: Observation) -> None:
        database = self._database
        if observation.embedding is not None:
            known = learnt.voices(database, name).get(name)
            voice = known.after(observation.embedding) if known else LearntVoice(observation.embedding)
            learnt.save_voice(database, name, voice)
            # Each accept counts for less than the one before, and a new revision makes a leader's sync do work.
            if voice.accepts.bit_count() == 1 or voice.accepts % _ACCEPTS_PER_REVISION == 0:
                database.mark_changed()
        if observation.speech and (record := records.by_name(database, name)):
            self._answers = [(record.uid, records.digests_of(database, record.uid), observation.speech)]

    def _learn_spectrum(self, name: str, levels: Vectors) -> None:
        database, roster = self._database, self._door.last_roster
        assert roster
        known = learnt.live_spectrum(database, name) or LiveSpectrum(levels, roster.references[name].levels, 0)
        learnt.save_live_spectrum(database, name, spectrum := known.after(levels))
        if spectrum.differs_from(known):
            database.mark_changed()

    def catch_up(self) -> None:
        """Does the learning that is too slow to come before a decision is published."""
        while self._answers:
            draft_from_answer(self._door, *self._answers.pop())
