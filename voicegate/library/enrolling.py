"""One enrolment, from the first sample to the stored voiceprint."""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from voicegate.access.names import clean_name, name_key
from voicegate.access.permit import Permit
from voicegate.audio import recordings
from voicegate.audio.files import duration, low_rate_note
from voicegate.audio.units import Decibels, Samples, Seconds
from voicegate.audio.utterance import Utterance
from voicegate.core.attempt import is_capped
from voicegate.core.events import Verdict
from voicegate.core.listener import Listener
from voicegate.errors import MemberError
from voicegate.library.frontends import fetch_frontend, frontend_for
from voicegate.library.membership import Membership, load_roster
from voicegate.store.doors import chosen
from voicegate.store.members import How
from voicegate.voice.enrolment import LEAST_ADDED_SPEECH, LEAST_SPEECH, WANTED_SPEECH, Enrolment, clipped_share
from voicegate.voice.frontend import Frontend
from voicegate.voice.frontends import BEST
from voicegate.voice.one_voice import OneVoice, check_added, one_voice

PROMPTS = (
    "Hello, it's me at the door, and I would like to come in, please.",
    "Four, zero, seven, two, nine. Three, eight, one, six, five.",
    "The big yellow van outside should move before the market opens.",
    "We usually bring fresh bread, cheese and orange juice on Thursdays.",
    "Nine, five, two, eight, zero. Six, one, three, seven, four.",
    "Could you show me where the kitchen keys are hanging today?",
)
_PATIENCE: Seconds = 15
_DONE_AFTER_PAUSE: Seconds = 5
_WORTH_A_NOTE: Seconds = 2


@dataclass(frozen=True)
class Enrolled:
    name: str
    speech_seconds: Seconds
    frontend: str
    notes: list[str]
    """What the owner should know, such as that the voice is enrolled under another name too."""


@dataclass(frozen=True)
class Progress:
    speech_seconds: Seconds
    wanted_seconds: Seconds
    level: Decibels
    too_loud: bool


def how_to_enrol(add: bool, replace: bool) -> How:
    if add and replace:
        raise MemberError("--add and --replace exclude each other; give one.")
    return "add" if add else "replace" if replace else "new"


def check_doors(membership: Membership, doors: str | Iterable[str] | None) -> None:
    """Raises what `Enrolling.finish` would, so that nobody is recorded for nothing."""
    if doors is not None:
        chosen(membership.members().database, doors, membership.settings.gate.name)


class Enrolling:
    """Made by `Gate.begin_enrolment`. Nothing is stored before `finish`, and audio never is."""

    def __init__(self, membership: Membership, name: str, how: How, for_best_frontend: bool) -> None:
        self._membership, self._how, self._for_best = membership, how, for_best_frontend
        self.name = clean_name(name)
        members = membership.members()
        self._identity = members.identity()
        self.staged = bool(for_best_frontend and self._identity and self._identity.frontend != BEST.name)
        """Whether the voiceprint will wait for `Gate.migrate`."""
        members.check_enrolment(self.name, how, self.staged)
        self._uid = self._present_uid()
        self._least = LEAST_ADDED_SPEECH if how == "add" else LEAST_SPEECH
        self._enrolment = Enrolment()
        self._notes: list[str] = []

    @functools.cached_property
    def frontend(self) -> Frontend:
        """For a new store, this fetches the speaker model if it can."""
        settings = self._membership.settings
        if self._identity and not self.staged:
            return frontend_for(settings, self._identity)
        return fetch_frontend(settings, BEST.name if self._for_best else settings.voice.frontend, self._notes.append)

    def add(self, audio: recordings.Recordings, rate: float | None = None) -> None:
        for recording in recordings.each_of(audio):
            self._enrolment.add_recording(recordings.stream(recording, rate))
            if (file := recordings.as_file(recording)) is not None and (note := low_rate_note(file)):
                self._notes.append(note)

    def listen(self, chunks: Iterable[Samples]) -> Iterator[Progress]:
        """Follows someone who reads `PROMPTS` aloud, until there is enough or they have stopped."""
        pause = heard = 0.0
        for samples in filter(len, chunks):
            self._enrolment.feed(samples)
            before, heard = heard, self._enrolment.speech_seconds
            pause = 0.0 if heard > before else pause + duration(samples)
            level = 10 * math.log10(float(np.var(samples)) + 1e-10)
            yield Progress(heard, WANTED_SPEECH, level, clipped_share(samples) > 0.005)
            enough = heard >= WANTED_SPEECH and (self._enrolment.is_paused or heard >= 2 * WANTED_SPEECH)
            if enough or pause >= (_DONE_AFTER_PAUSE if heard >= self._least else _PATIENCE):
                return

    def finish(
        self, consent: str | None = None, permit: Permit | None = None, doors: str | Iterable[str] | None = None
    ) -> Enrolled:
        """Stores the member and their limits in one step, so that they are never let in without them."""
        utterances = self._enrolment.utterances(self._least)  # bad recordings are refused before any download
        frontend, voice = self.frontend, self._one_voice(utterances)
        voiceprint, seconds = voice.voiceprint, voice.speech_seconds
        if voice.left_out >= _WORTH_A_NOTE:
            self._notes.append(
                f"Note: {voice.left_out:.1f} s of speech was left out, as it was far quieter than the rest or unlike "
                "it. If someone else spoke, record again alone and use --replace."
            )
        self._notes += self._look_alikes(voice.utterances)
        members = self._membership.members(create=True)
        with members.database.transaction():
            # Or replacing the voice of someone who was removed meanwhile would bring them back, without their limits.
            if self._uid and self._uid != self._present_uid():
                raise MemberError(f"{self.name!r} has been removed or renamed meanwhile; nothing was stored.")
            members.enrol(self.name, self._how, frontend.identity, voiceprint, seconds, self.staged)
            if consent:
                members.add_consent(self.name, consent)
            if permit is not None:
                members.set_permit(self.name, permit)
            if doors is not None:
                members.set_doors(self.name, doors, self._membership.settings.gate.name)
            self.name = members.get(self.name).name
        if frontend.calibration is None and self._membership.settings.decision.threshold is None:
            self._notes.append(
                "This is not the calibrated speaker model. It accepts nobody until "
                "you run `voicegate tune DIR --write`."
            )
        return Enrolled(self.name, seconds, frontend.identity.frontend, self._notes)

    def _present_uid(self) -> str | None:
        member = self._membership.members().find(self.name)
        return member.uid if member else None

    def _one_voice(self, utterances: list[Utterance]) -> OneVoice:
        if self._how != "add":
            return one_voice(self.frontend, utterances)
        members = self._membership.members()
        name = members.get(self.name).name
        firsts = {it.name: first for it in members.all() for first in members.voiceprints(it.name, self.staged)[:1]}
        voice = one_voice(self.frontend, utterances, firsts.get(name))
        if name in firsts:  # a member has none yet for the front end that the store is moving to
            check_added(self.frontend, name, voice.voiceprint, firsts)
        return voice

    def _look_alikes(self, utterances: list[Utterance]) -> list[str]:
        if (roster := load_roster(self.frontend, self._membership.members(), self.staged)) is None:
            return []
        sample = Utterance()
        for block in (block for utterance in utterances for block in utterance.blocks):
            if not is_capped(sample):
                sample.append(block)
        threshold = self._membership.rules.threshold_at(roster)
        return [
            f"Warning: this voice sounds like {other!r}, who is already enrolled (score {score:.1f}). "
            "The gate rejects a voice that fits two members; if they are one person, remove one name."
            for other, score in zip(roster.names, roster.begin().scores(sample), strict=True)
            if score >= threshold and name_key(other) != name_key(self.name)
        ]

    def try_out(self, chunks: Iterable[Samples]) -> Verdict:
        """After `finish`: judges the next sentence, and keeps nothing of it."""
        roster = load_roster(self.frontend, self._membership.members(), self.staged)
        listener = Listener(roster, replace(self._membership.rules, require_claim=False))
        verdict = None
        for samples in chunks:
            events = listener.feed(samples)
            verdict = verdict or next((event for event in events if isinstance(event, Verdict)), None)
            # Wait out the sentence, or a gate that gets its microphone back would hear the rest.
            if (verdict and not listener.segmenter.utterance) or listener.now > _PATIENCE * (2 if verdict else 1):
                break
        return verdict or Verdict("no_speech")
