"""All that one enrolment has heard, and the voiceprints of one person alone that are made from it."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from voicegate.audio import recordings
from voicegate.audio.files import low_rate_note
from voicegate.audio.units import Samples, Seconds
from voicegate.audio.utterance import Utterance
from voicegate.errors import EnrolmentError
from voicegate.recognition.digits.own.rows import (
    EnrolledDigits,
    RecordedRow,
    check_takes,
    clean_digits,
    enrol_digits,
    rows_in,
)
from voicegate.recognition.voice.enrolment import EnrolmentSpeech
from voicegate.recognition.voice.model import SpeakerModel, Voiceprint
from voicegate.recognition.voice.raised_voice import calm_and_raised
from voicegate.recognition.voice.single_speaker import SingleSpeaker, like_the_rows, single_speaker, voiceprint_of


@dataclass(frozen=True)
class CheckedAudio:
    """An enrolment's audio that has passed every check which needs no speaker model."""

    utterances: list[Utterance]
    digits: EnrolledDigits | None
    changed_voices: dict[str, list[Utterance]]

    def voices(
        self, model: SpeakerModel, enrolled: Voiceprint | None
    ) -> tuple[SingleSpeaker, dict[str, SingleSpeaker | None]]:
        """Returns the usual voice and, by their titles, the changed ones. One that may be someone else's is None.

        `enrolled` is the member's first voiceprint, if this enrolment adds to it.
        """
        if enrolled is None and (parts := calm_and_raised(self.utterances)):
            with contextlib.suppress(EnrolmentError):  # the whole is then judged as one recording
                usual = self._usual_voice(model, parts[0], None)
                if raised := _changed_voice(model, usual, parts[1]):
                    return usual, {"raised voice": raised, **self._changed_voices(model, usual)}
        usual = self._usual_voice(model, self.utterances, enrolled)
        return usual, self._changed_voices(model, usual)

    def _usual_voice(self, model: SpeakerModel, speech: list[Utterance], enrolled: Voiceprint | None) -> SingleSpeaker:
        if self.digits is None:
            return single_speaker(model, speech, enrolled)
        voice = like_the_rows(model, self.digits.utterances, speech)
        return replace(voice, voiceprint=voice.voiceprint | self.digits.codebooks.arrays())

    def _changed_voices(self, model: SpeakerModel, usual: SingleSpeaker) -> dict[str, SingleSpeaker | None]:
        voices = {title: SingleSpeaker(voiceprint_of(model, it), it, 0) for title, it in self.changed_voices.items()}
        return {title: each if _is_same_person(model, usual, each) else None for title, each in voices.items()}


def _changed_voice(model: SpeakerModel, usual: SingleSpeaker, speech: list[Utterance]) -> SingleSpeaker | None:
    voice = single_speaker(model, speech, usual.voiceprint)
    return voice if _is_same_person(model, usual, voice) else None


def _is_same_person(model: SpeakerModel, usual: SingleSpeaker, changed: SingleSpeaker) -> bool:
    return model.same_speaker_margin(usual.voiceprint, changed.voiceprint) > 0


@dataclass
class EnrolmentAudio:
    """The audio of one enrolment, from recordings or from a microphone. It lives in memory alone."""

    speech: EnrolmentSpeech = field(default_factory=EnrolmentSpeech)
    """Ordinary speech."""
    rows: list[RecordedRow] = field(default_factory=list)
    changed_voices: dict[str, list[Utterance]] = field(default_factory=dict)
    """Speech in another state of the voice, by what a note would call it."""
    notes: list[str] = field(default_factory=list)
    """What the owner should know."""
    _fingerprints: set[int] = field(default_factory=set)
    """This holds a hash of each recording of digits, so that one which is given twice is noticed."""

    def add(self, audio: recordings.Recordings, rate: float | None, digits: str | Sequence[str | None] | None) -> None:
        """Takes whole recordings. `digits` says what each holds, with None for other speech."""
        each = recordings.each_of(audio)
        said = _digits_of_each(digits, len(each))
        check_takes([*(row.said.digits for row in self.rows), *filter(None, said)], is_all=False)
        for number, (recording, row) in enumerate(zip(each, said, strict=True), 1):
            chunks, file = recordings.stream(recording, rate), recordings.as_file(recording)
            if row is None:
                self.speech.add_recording(chunks)
            else:
                name = getattr(file, "name", None)
                title = f"The recording {name!r}" if isinstance(name, str) else f"Recording {number}"
                self._add_rows(title, row, np.concatenate([np.zeros(0, np.float32), *chunks]))
            if file is not None and (note := low_rate_note(file)):
                self.notes.append(note)

    def _add_rows(self, title: str, digits: str, samples: Samples) -> None:
        self.rows += rows_in(title, digits, samples)
        if (fingerprint := hash(samples.tobytes())) in self._fingerprints:
            self.notes.append(
                f"Note: {title[0].lower()}{title[1:]} repeats another, so the digits will be read less well. "
                "Record each row afresh."
            )
        self._fingerprints.add(fingerprint)

    def checked(self, least: Seconds) -> CheckedAudio:
        """Raises `EnrolmentError` with what is wrong. Without rows of digits, it needs so many seconds of speech."""
        if not self.rows:
            return CheckedAudio(self.speech.utterances(least), None, self.changed_voices)
        utterances = self.speech.utterances(0) if self.speech.speech_seconds else []
        return CheckedAudio(utterances, enrol_digits(self.rows), self.changed_voices)


def _digits_of_each(digits: str | Sequence[str | None] | None, count: int) -> list[str | None]:
    if digits is None:
        return [None] * count
    each = list(digits) if isinstance(digits, Iterable) and not isinstance(digits, str) else [digits]
    if len(each) != count:
        raise EnrolmentError(
            "bad_digits",
            f"There are {count} recordings and {len(each)} entries of digits; give one entry for each, in order.",
        )
    return [None if text is None else clean_digits(text) for text in each]
