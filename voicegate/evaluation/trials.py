"""Enrols a folder's speakers and takes in their recordings. Nothing is stored."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from voicegate.audio import recordings
from voicegate.audio.recordings import Recording
from voicegate.audio.units import SAMPLE_RATE
from voicegate.config.settings import Settings
from voicegate.errors import EnrolmentError, VoicegateError
from voicegate.evaluation.corpus import Speaker
from voicegate.evaluation.replay import Take
from voicegate.library.frontends import frontend_at_hand, frontend_for, load_frontend
from voicegate.library.gate import Gate
from voicegate.voice.enrolment import LEAST_SPEECH
from voicegate.voice.frontend import Frontend, Roster, Voiceprint

Progress = Callable[[Sequence[Any], str], Iterable[Any]]


def quietly(items: Sequence[Any], _title: str) -> Iterable[Any]:
    return items


def frontend_of(gate: Gate, wanted: str | None = None) -> Frontend:
    """The store's, or else the one that a new store would take without a download."""
    if wanted:
        return load_frontend(gate.settings, wanted)
    identity = gate.store.identity()
    return frontend_for(gate.settings, identity) if identity else frontend_at_hand(gate.settings)


def voiceprint_from(frontend: Frontend, audio: Iterable[Recording]) -> Voiceprint:
    """At a gate of its own, so that a folder may hold more people than a store."""
    with Gate(Settings(), in_memory=True) as gate:
        enrolling = gate.begin_enrolment("someone")
        enrolling.frontend = frontend
        enrolling.add(list(audio), SAMPLE_RATE)
        return gate.store.voiceprints(enrolling.finish().name)[0]


def enrol_speakers(
    frontend: Frontend,
    speakers: Sequence[Speaker],
    tell: Callable[[str], None],
    progress: Progress = quietly,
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
            prints[speaker.name] = [voiceprint_from(frontend, split.enrol)]
        except EnrolmentError as error:  # an unreadable file stops the run; too little speech does not
            tell(f"{speaker.name!r} counts only as a stranger. {error}")
            split = speaker
        tried.append(split)
    if not (prints or may_be_none):
        raise VoicegateError(
            f"No speaker could be enrolled; each needs {LEAST_SPEECH:.0f} s of speech and a test file."
        )
    return prints, tried


def take_in(speakers: Sequence[Speaker], everyone: Roster, progress: Progress = quietly) -> Iterable[Take]:
    tests = [(speaker.name, recording) for speaker in speakers for recording in speaker.tests]
    for name, recording in progress(tests, "Trying"):
        yield Take(name, np.concatenate(list(recordings.stream(recording, SAMPLE_RATE))), everyone)
