"""This module enrols a folder's speakers in memory, and prepares their recordings to be played."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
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
from voicegate.tools.evaluation.cached_recording import CachedRecording
from voicegate.tools.evaluation.corpus import Speaker

ProgressBar = Callable[[Sequence[Any], str], Iterable[Any]]
"""A progress bar takes some items and a title, and yields the items while it shows the progress."""


def no_progress(items: Sequence[Any], _title: str) -> Iterable[Any]:
    """This is the progress bar that shows nothing."""
    return items


def model_to_measure(gate: Gate, frontend: str | None = None) -> SpeakerModel:
    """Returns the model to measure: that of `frontend`, or the store's best, or the one that a new store would take."""
    settings, stored = gate.settings, models.stored(gate.store.database)
    if not frontend and (in_use := models.in_use(gate.store.database)):
        return with_tuning(best_model_among(settings, in_use), stored)
    return with_tuning(load_model(settings, frontend) if frontend else model_at_hand(settings), stored)


def voiceprints_from(model: SpeakerModel, audio: Iterable[Recording]) -> list[Voiceprint]:
    """Enrols one person at a temporary gate of their own, because a folder may hold more people than a store can."""
    with Gate(Settings(), in_memory=True) as gate:
        enrolment = gate.begin_enrolment("someone")
        enrolment.model = model
        enrolment.add(list(audio), SAMPLE_RATE)
        return gate.store.voiceprints(enrolment.finish().name)


def enrol_speakers(
    model: SpeakerModel,
    speakers: Sequence[Speaker],
    tell: Callable[[str], None],
    progress: ProgressBar = no_progress,
    allow_empty: bool = False,
) -> tuple[dict[str, list[Voiceprint]], list[Speaker]]:
    """Returns the voiceprints by name, and the speakers with the recordings that are left to test with.

    A speaker who cannot be enrolled stays as a stranger, and has the reason as `refusal`.
    If nobody can be, it raises unless `allow_empty` is set.
    """
    voiceprints, tried = {}, []
    for speaker in progress(speakers, "Enrolling"):
        if speaker.is_stranger:
            tried.append(speaker)
            continue
        split = speaker.split()
        try:
            if not split.enrol:
                raise EnrolmentError("too_short", "One recording is too few.")
            voiceprints[speaker.name] = voiceprints_from(model, split.enrol)
        except EnrolmentError as error:  # An unreadable file raises AudioError instead, which stops the run.
            tell(f"{speaker.name!r} counts only as a stranger. {error}")
            split = replace(speaker, refusal=str(error))
        tried.append(split)
    if not (voiceprints or allow_empty):
        raise VoicegateError(
            f"No speaker could be enrolled; each needs {LEAST_SPEECH:.0f} s of speech and a test file."
        )
    return voiceprints, tried


def cached_recordings(
    speakers: Sequence[Speaker], everyone: ModelGroup, progress: ProgressBar = no_progress
) -> Iterable[CachedRecording]:
    """Yields each test recording, ready to be played. Each is read only when its turn comes, to save memory."""
    tests = [(speaker.name, recording) for speaker in speakers for recording in speaker.tests]
    for name, recording in progress(tests, "Trying"):
        yield CachedRecording(name, np.concatenate(list(recordings.stream(recording, SAMPLE_RATE))), everyone)
