"""One enrolment, from the first sample to the stored voiceprint."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from voicegate.audio import recordings
from voicegate.audio.files import duration, low_rate_note
from voicegate.audio.units import Decibels, Samples, Seconds
from voicegate.audio.utterance import Utterance
from voicegate.decision.events import Verdict
from voicegate.decision.evidence import is_capped
from voicegate.errors import MemberError, ModelError
from voicegate.gate.door import FixedDoor, StoredDoor
from voicegate.gate.models import best_model_among, fetch_model, with_tuning
from voicegate.gate.session import RecordingSession
from voicegate.protocol.names import clean_name, name_key
from voicegate.recognition.voice.enrolment import (
    LEAST_ADDED_SPEECH,
    LEAST_SPEECH,
    WANTED_SPEECH,
    EnrolmentSpeech,
    clipped_share,
)
from voicegate.recognition.voice.model import SpeakerModel
from voicegate.recognition.voice.single_speaker import SingleSpeaker, check_added, single_speaker, voiceprint_of
from voicegate.store import doors, models
from voicegate.store.members import EnrolmentMode
from voicegate.store.permit import Permit

PROMPTS = (
    "Hello, it's me at the door, and I would like to come in, please.",
    "Four, zero, seven, two, nine. Three, eight, one, six, five.",
    "The big yellow van outside should move before the market opens.",
    "We usually bring fresh bread, cheese and orange juice on Thursdays.",
    "Nine, five, two, eight, zero. Six, one, three, seven, four.",
    "Could you show me where the kitchen keys are hanging today?",
)
_GIVE_UP_AFTER: Seconds = 15
"""Recording ends after this much silence, if there is not yet enough speech."""
_DONE_AFTER_PAUSE: Seconds = 5
"""Recording ends after this much silence, once there is enough speech."""
_WORTH_A_NOTE: Seconds = 2
"""The owner is told when this much speech was left out."""
_TOO_LOUD = 0.005
"""The share of clipped samples at which the meter warns. It is a quarter of what is refused."""


@dataclass(frozen=True)
class Enrolled:
    """The result of an enrolment."""

    name: str
    speech_seconds: Seconds
    frontend: str
    notes: list[str]
    """What the owner should know, such as that the voice is enrolled under another name too."""


@dataclass(frozen=True)
class Progress:
    """How far an enrolment at a microphone has got, after one chunk of audio."""

    speech_seconds: Seconds
    wanted_seconds: Seconds
    level: Decibels
    too_loud: bool


def how_to_enrol(add: bool, replace: bool) -> EnrolmentMode:
    if add and replace:
        raise MemberError("--add and --replace exclude each other; give one.")
    return "add" if add else "replace" if replace else "new"


def check_doors(door: StoredDoor, names: str | Iterable[str] | None) -> None:
    """Raises what `Enrolment.finish` would, so that nobody is recorded for nothing."""
    if names is not None:
        doors.chosen(door.members().database, names, door.settings.gate.name)


class Enrolment:
    """One person's enrolment. Nothing is stored before `finish`, and audio never is."""

    def __init__(self, door: StoredDoor, name: str, how: EnrolmentMode, for_move: bool) -> None:
        """With `for_move`, it is for the configured neural model, and the member keeps their other voiceprints."""
        self._door, self._how, self._for_move = door, how, for_move
        self.name = clean_name(name)
        self._least = LEAST_ADDED_SPEECH if how == "add" else LEAST_SPEECH
        self._speech = EnrolmentSpeech()
        self._notes: list[str] = []
        self._uid = self._present_uid()
        door.members().check_enrolment(self.name, how, self.model.id if for_move or how == "add" else None, for_move)

    @functools.cached_property
    def model(self) -> SpeakerModel:
        """The model that will make the voiceprint. The first use may fetch it."""
        settings, members = self._door.settings, self._door.members()
        stored = models.in_use(members.database)
        if self._how == "add" and not self._for_move:
            own = members.get(self.name).models
            return best_model_among(settings, [each for each in stored if each.name in own])
        # Only a store that has nothing better falls back on the built-in model.
        has_neural = any(each.frontend == "neural" for each in stored)
        frontend = "neural" if self._for_move else settings.voice.frontend or ("neural" if has_neural else None)
        return fetch_model(settings, frontend, self._notes.append)

    def add(self, audio: recordings.Recordings, rate: float | None = None) -> None:
        """Takes whole recordings: paths, open files or arrays, or a list of them. Arrays need their `rate`."""
        for recording in recordings.each_of(audio):
            self._speech.add_recording(recordings.stream(recording, rate))
            if (file := recordings.as_file(recording)) is not None and (note := low_rate_note(file)):
                self._notes.append(note)

    def listen(self, chunks: Iterable[Samples]) -> Iterator[Progress]:
        """Follows someone who reads `PROMPTS` aloud, in 16 kHz mono float32, until there is enough or they stop."""
        pause = heard = 0.0
        for samples in filter(len, chunks):
            self._speech.feed(samples)
            before, heard = heard, self._speech.speech_seconds
            pause = 0.0 if heard > before else pause + duration(samples)
            level = 10 * math.log10(float(np.var(samples)) + 1e-10)
            yield Progress(heard, WANTED_SPEECH, level, clipped_share(samples) > _TOO_LOUD)
            enough = heard >= WANTED_SPEECH and (self._speech.is_paused or heard >= 2 * WANTED_SPEECH)
            if enough or pause >= (_DONE_AFTER_PAUSE if heard >= self._least else _GIVE_UP_AFTER):
                return

    def finish(
        self, consent: str | None = None, permit: Permit | None = None, doors: str | Iterable[str] | None = None
    ) -> Enrolled:
        """Stores the member and their limits in one step, so that they are never let in without them."""
        utterances = self._speech.utterances(self._least)  # bad recordings are refused before any download
        voice = self._single_speaker(utterances)
        if voice.left_out >= _WORTH_A_NOTE:
            self._notes.append(
                f"Note: {voice.left_out:.1f} s of speech was left out, as it was far quieter than the rest or unlike "
                "it. If someone else spoke, record again alone and use --replace."
            )
        self._notes += self._look_alikes(voice.utterances)
        members, older = self._door.members(create=True), self._older_model_for_followers()
        older_voiceprint = older and voiceprint_of(older, voice.utterances)
        with members.database.transaction():
            # Replacing the voice of someone who was removed meanwhile would bring them back, without their limits.
            if self._uid and self._uid != self._present_uid():
                raise MemberError(f"{self.name!r} has been removed or renamed meanwhile; nothing was stored.")
            how, for_move = self._how, self._for_move
            if older and older_voiceprint:
                members.enrol(self.name, how, older.id, older_voiceprint, voice.speech_seconds)
                how, for_move = "new", True
            members.enrol(self.name, how, self.model.id, voice.voiceprint, voice.speech_seconds, for_move)
            if consent:
                members.add_consent(self.name, consent)
            if permit is not None:
                members.set_permit(self.name, permit)
            if doors is not None:
                members.set_doors(self.name, doors, self._door.settings.gate.name)
            self.name = members.get(self.name).name
        if not with_tuning(self.model, models.stored(members.database)).calibration.is_fitted:
            self._notes.append("This speaker model accepts nobody until you run `voicegate tune DIR --write`.")
        return Enrolled(self.name, voice.speech_seconds, self.model.id.frontend, self._notes)

    def _older_model_for_followers(self) -> SpeakerModel | None:
        """The model that a building is moving from. Until `migrate`, some followers may have no other."""
        database = self._door.members().database
        if self._for_move or self._how == "add" or doors.role(database) != "leader":
            return None
        others = [each for each in models.in_use(database) if not each.id.matches(self.model.id)]
        if not others or self._door.settings.voice.frontend == "mfcc":  # every door has the built-in model
            return None
        try:
            return best_model_among(self._door.settings, others)
        except ModelError:
            return None

    def _present_uid(self) -> str | None:
        member = self._door.members().find(self.name)
        return member.uid if member else None

    def _single_speaker(self, utterances: list[Utterance]) -> SingleSpeaker:
        if self._how != "add":
            return single_speaker(self.model, utterances)
        members = self._door.members()
        name = members.get(self.name).name
        firsts = {it.name: first for it in members.all() for first in members.voiceprints(it.name, self.model.id)[:1]}
        voice = single_speaker(self.model, utterances, firsts.get(name))
        if name in firsts:  # a member has none yet of the model that they are moving to
            check_added(self.model, name, voice.voiceprint, firsts)
        return voice

    def _look_alikes(self, utterances: list[Utterance]) -> list[str]:
        try:
            roster = self._door.roster()
        except ModelError:  # a gate that cannot decide yet can still enrol
            return []
        if roster is None:
            return []
        sample = Utterance()
        for block in (block for utterance in utterances for block in utterance.blocks):
            if not is_capped(sample):
                sample.append(block)
        threshold = self._door.rules.threshold_for(len(roster.names), roster.caution)
        return [
            f"Warning: this voice sounds like {other!r}, who is already enrolled (score {score:.1f}). "
            "The gate rejects a voice that fits two members; if they are one person, remove one name."
            for group in roster.groups
            for other, score in zip(group.names, group.begin()(sample).scores, strict=True)
            if score >= threshold and name_key(other) != name_key(self.name)
        ]

    def try_out(self, chunks: Iterable[Samples]) -> Verdict:
        """After `finish`, judges the voice of the next sentence, whatever the member's rules. It keeps nothing."""
        session, heard = RecordingSession(FixedDoor(self._door.roster(), self._door.rules)), 0.0
        for samples in chunks:
            session.hear(samples)
            heard += duration(samples)
            is_judged = session.outcome.verdict.reason != "no_speech"
            # It waits out the sentence, or a gate that gets its microphone back would hear the rest.
            if (is_judged and session.is_idle) or heard > _GIVE_UP_AFTER * (2 if is_judged else 1):
                break
        return session.outcome.verdict
