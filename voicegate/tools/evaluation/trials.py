"""Enrols a folder's speakers and prepares their recordings to be played. Nothing is stored."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from voicegate.audio import recordings
from voicegate.audio.recordings import Recording
from voicegate.audio.units import SAMPLE_RATE
from voicegate.errors import EnrolmentError, VoicegateError
from voicegate.gate.gate import Gate
from voicegate.gate.models import best_model_among, load_model, model_at_hand, with_tuning
from voicegate.recognition.voice.enrolment import LEAST_SPEECH
from voicegate.recognition.voice.model import SpeakerModel, Voiceprint
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.store import models
from voicegate.system.settings import Settings
from voicegate.tools.evaluation.corpus import Speaker
from voicegate.tools.evaluation.replay import Replay

ProgressBar = Callable[[Sequence[Any], str], Iterable[Any]]


def quietly(items: Sequence[Any], _title: str) -> Iterable[Any]:
    return items


def model_of(gate: Gate, frontend: str | None = None) -> SpeakerModel:
    """The model to measure: that of `frontend`, or the store's best, or else the one that a new store would take."""
    settings, stored = gate.settings, models.stored(gate.store.database)
    if not frontend and (in_use := models.in_use(gate.store.database)):
        return with_tuning(best_model_among(settings, in_use), stored)
    return with_tuning(load_model(settings, frontend) if frontend else model_at_hand(settings), stored)


def voiceprint_from(model: SpeakerModel, audio: Iterable[Recording]) -> Voiceprint:
    """Enrols someone at a gate of their own, so that a folder may hold more people than a store."""
    with Gate(Settings(), in_memory=True) as gate:
        enrolment = gate.begin_enrolment("someone")
        enrolment.model = model
        enrolment.add(list(audio), SAMPLE_RATE)
        return gate.store.voiceprints(enrolment.finish().name)[0]


def enrol_speakers(
    model: SpeakerModel,
    speakers: Sequence[Speaker],
    tell: Callable[[str], None],
    progress: ProgressBar = quietly,
    may_be_none: bool = False,
) -> tuple[dict[str, list[Voiceprint]], list[Speaker]]:
    """Also returns the speakers with the recordings left to try. One who cannot enrol stays on as a stranger."""
    prints, tried = {}, []
    for speaker in progress(speakers, "Enrolling"):
        if speaker.is_stranger:
            tried.append(speaker)
            continue
        split = speaker.split()
        try:
            if not split.enrol:
                raise EnrolmentError("One recording is too few.")
            prints[speaker.name] = [voiceprint_from(model, split.enrol)]
        except EnrolmentError as error:  # an unreadable file stops the run; too little speech does not
            tell(f"{speaker.name!r} counts only as a stranger. {error}")
            split = speaker
        tried.append(split)
    if not (prints or may_be_none):
        raise VoicegateError(
            f"No speaker could be enrolled; each needs {LEAST_SPEECH:.0f} s of speech and a test file."
        )
    return prints, tried


def replays_of(speakers: Sequence[Speaker], everyone: ModelGroup, progress: ProgressBar = quietly) -> Iterable[Replay]:
    tests = [(speaker.name, recording) for speaker in speakers for recording in speaker.tests]
    for name, recording in progress(tests, "Trying"):
        yield Replay(name, np.concatenate(list(recordings.stream(recording, SAMPLE_RATE))), everyone)
