"""One enrolment, from the first sample to the stored voiceprint."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from voicegate.audio import recordings
from voicegate.audio.units import Samples, Seconds, duration
from voicegate.audio.utterance import Utterance
from voicegate.decision.events import Verdict
from voicegate.decision.evidence import is_capped
from voicegate.errors import MemberError, ModelError
from voicegate.gate.door import FixedDoor, StoredDoor
from voicegate.gate.enrolment_audio import CheckedAudio, EnrolmentAudio
from voicegate.gate.guide import GIVE_UP_AFTER, Guide, Progress
from voicegate.gate.models import best_model_among, fetch_model, with_tuning
from voicegate.gate.session import RecordingSession
from voicegate.protocol.names import clean_name, name_key
from voicegate.recognition.digits.own.codebook import latest_digit_arrays
from voicegate.recognition.voice.enrolment import (
    LEAST_ADDED_SPEECH,
    LEAST_SPEECH,
)
from voicegate.recognition.voice.model import SpeakerModel
from voicegate.recognition.voice.single_speaker import SingleSpeaker, check_added, voiceprint_of
from voicegate.store import access, doors, models, records
from voicegate.store.access import AccessChange
from voicegate.store.members import EnrolmentMode, check_consent

_WORTH_A_NOTE: Seconds = 2
"""The owner is told when this much speech was left out."""
_THROUGH_THE_DOORBELL = (
    "Note: this gate listens through a network microphone, and most of those pass a narrow band. Unless the recordings "
    "were made through it, enrol at the doorbell itself, or the member will often be turned away."
)


@dataclass(frozen=True)
class Enrolled:
    """The result of an enrolment."""

    name: str
    speech_seconds: Seconds
    frontend: str
    notes: list[str]
    """What the owner should know, such as that the voice is enrolled under another name too."""
    has_digits: bool = False
    """Whether this enrolment made digit codebooks, so that the member can answer codes in its language."""


def how_to_enrol(add: bool, replace: bool) -> EnrolmentMode:
    if add and replace:
        raise MemberError("Adding to a member and replacing them exclude each other; choose one.")
    return "add" if add else "replace" if replace else "new"


class Enrolment:
    """One person's enrolment. Nothing is stored before `finish`, and audio never is."""

    def __init__(self, door: StoredDoor, name: str, how: EnrolmentMode, for_move: bool) -> None:
        """With `for_move`, it is for the configured neural model, and the member keeps their other voiceprints."""
        self._door, self._how, self._for_move = door, how, for_move
        self.name = clean_name(name)
        self._least = LEAST_ADDED_SPEECH if how == "add" else LEAST_SPEECH
        self._audio = EnrolmentAudio()
        self._notes = self._audio.notes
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

    def add(
        self, audio: recordings.Recordings, rate: float | None = None, digits: str | Sequence[str | None] | None = None
    ) -> None:
        """Takes whole recordings: paths, open files or arrays, or a list of them. Arrays need their `rate`.

        `digits` says which digits each recording holds, in any language. None among them marks other speech.
        """
        self._audio.add(audio, rate, digits)
        if self._door.settings.audio.source and _THROUGH_THE_DOORBELL not in self._notes:
            self._notes.append(_THROUGH_THE_DOORBELL)

    def listen(self, chunks: Iterable[Samples]) -> Iterator[Progress]:
        """Follows someone who does as each `Progress.step` says, in 16 kHz mono float32, until they are done."""
        return Guide(chunks, self._audio, self._how != "add", self._door.settings.gate.language).run()

    def check(self, consent: str | None, limits: AccessChange) -> None:
        """Raises what `finish` would for these, so that nobody is recorded for nothing."""
        database = self._door.members().database
        record = records.person(database, self.name) or records.new_record(self.name)
        access.checked_edit(database, record, limits, self._door.settings.first_gate)
        check_consent(consent or "")

    def finish(self, consent: str | None = None, limits: AccessChange | None = None) -> Enrolled:
        """Stores the member and their limits in one step, so that they are never let in without them."""
        audio = self._audio.checked(self._least)  # bad recordings are refused before any download
        voice, changed = self._voices(audio)
        if voice.left_out >= _WORTH_A_NOTE:
            self._notes.append(
                f"Note: {voice.left_out:.1f} s of speech was left out, as it was far quieter than the rest or unlike "
                "it. If someone else spoke, record again alone, to replace this."
            )
        look_alikes = self._look_alikes(voice.utterances)
        self._notes += [
            f"Warning: this voice sounds like {other!r}, who is already enrolled (score {score:.1f}). "
            "The gate rejects a voice that fits two members; if they are one person, remove one name."
            for other, score in look_alikes.items()
        ]
        members, older = self._door.members(create=True), self._older_model_for_followers()
        # Someone who moves to another model keeps their digits, since `migrate` erases the old voiceprints.
        kept = members.voiceprints(self.name) if self._for_move else []
        digits = latest_digit_arrays([*kept, voice.voiceprint])
        older_voiceprint = older and voiceprint_of(older, voice.utterances) | digits
        with members.database.transaction():
            # Replacing the voice of someone who was removed meanwhile would bring them back, without their limits.
            if self._uid and self._uid != self._present_uid():
                raise MemberError(f"{self.name!r} has been removed or renamed meanwhile; nothing was stored.")
            how, for_move = self._how, self._for_move
            if older and older_voiceprint:
                members.enrol(self.name, how, older.id, older_voiceprint, voice.speech_seconds)
                how, for_move = "new", True
            members.enrol(self.name, how, self.model.id, voice.voiceprint | digits, voice.speech_seconds, for_move)
            for title, each in changed.items():
                what = f"extended with a {title}"
                members.enrol(self.name, "add", self.model.id, each.voiceprint, each.speech_seconds, for_move, what)
            if consent:
                members.add_consent(self.name, consent)
            if limits:
                members.change_access(self.name, limits, self._door.settings.first_gate)
            records.note_look_alikes(members.database, self.name, look_alikes)
            self.name = members.get(self.name).name
        if not with_tuning(self.model, models.stored(members.database)).calibration.is_fitted:
            self._notes.append("This speaker model accepts nobody until `voicegate tune` has written its calibration.")
        seconds = round(sum(each.speech_seconds for each in (voice, *changed.values())), 2)
        return Enrolled(self.name, seconds, self.model.id.frontend, self._notes, audio.digits is not None)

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
        record = records.person(self._door.members().database, self.name)
        return record.uid if record else None

    def _voices(self, audio: CheckedAudio) -> tuple[SingleSpeaker, dict[str, SingleSpeaker]]:
        """The usual voice, and the changed ones by their titles."""
        members, name, firsts = self._door.members(), self.name, {}
        if self._how == "add":
            name, model = members.get(name).name, self.model.id
            firsts = {it.name: first for it in members.all() for first in members.voiceprints(it.name, model)[:1]}
        voice, changed = audio.voices(self.model, firsts.get(name))
        if name in firsts:  # a member has none yet of the model that they are moving to
            check_added(self.model, name, voice.voiceprint, firsts)
        self._notes += [
            f"Note: the {title} was left out, as it did not sound enough like the rest."
            for title, each in changed.items()
            if each is None
        ]
        return voice, {title: each for title, each in changed.items() if each}

    def _look_alikes(self, utterances: list[Utterance]) -> dict[str, float]:
        """The score of each other member who would be let in on this speech."""
        try:
            roster = self._door.roster()
        except ModelError:  # a gate that cannot decide yet can still enrol
            return {}
        if roster is None:
            return {}
        sample = Utterance()
        for block in (block for utterance in utterances for block in utterance.blocks):
            if not is_capped(sample):
                sample.append(block)
        threshold = self._door.rules.threshold_for(len(roster.names), roster.caution)
        return {
            other: float(score)
            for group in roster.groups
            for other, score in zip(group.names, group.begin()(sample).scores, strict=True)
            if score >= threshold and name_key(other) != name_key(self.name)
        }

    def try_out(self, chunks: Iterable[Samples]) -> Verdict:
        """After `finish`, judges the voice of the next sentence, whatever the member's rules. It keeps nothing."""
        session, heard = RecordingSession(FixedDoor(self._door.roster(), self._door.rules)), 0.0
        for samples in chunks:
            session.hear(samples)
            heard += duration(samples)
            is_judged = session.outcome.verdict.reason != "no_speech"
            # It waits out the sentence, or a gate that gets its microphone back would hear the rest.
            if (is_judged and session.is_idle) or heard > GIVE_UP_AFTER * (2 if is_judged else 1):
                break
        return session.outcome.verdict
