"""Takes a model's measurements of each population once, for `calibrate`. Empty the cache when a model changes."""

import contextlib
import pickle
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fitting.english_answers import scored_speech, strings_of
from fitting.populations import speakers_of, through
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE, Samples, Vectors
from voicegate.audio.utterance import Utterance, utterances_in
from voicegate.errors import EnrolmentError
from voicegate.recognition.digits.english.reader import DigitRecogniser
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.enrolment import EnrolmentSpeech
from voicegate.recognition.voice.model import Measurements, SpeakerModel, Voiceprint
from voicegate.recognition.voice.roster import ModelGroup
from voicegate.tools.evaluation.corpus import find_speakers
from voicegate.tools.evaluation.trials import cached_recordings

Result = TypeVar("Result")
_ANSWERS = "answers of "


@dataclass
class Measured:
    """One population's voiceprints, and the measurements of every look that could accept."""

    voiceprints: dict[str, list[Voiceprint]]
    speakers: NDArray[np.str_]
    """Who made each attempt."""
    attempts: NDArray[np.intp]
    """The attempt that each look belongs to."""
    measurements: Measurements


def cached(path: Path, make: Callable[[], Result]) -> Result:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def _whole_voiceprint(model: SpeakerModel, recordings: Iterable[Samples]) -> Voiceprint | None:
    """Nothing is left out as another voice, since the calibration must also cover the voiceprints of format 1."""
    speech = EnrolmentSpeech()
    for samples in recordings:
        speech.add_recording([samples])
    with contextlib.suppress(EnrolmentError):
        return model.voiceprint(speech.utterances())


def measured(root: Path, model: SpeakerModel, population: str, cache: Path) -> Measured:
    """A population whose name starts with "answers of " says its English digits in challenge mode."""
    if population.startswith(_ANSWERS):
        return _measured_answers(root, model, population.removeprefix(_ANSWERS), cache)

    def make() -> Measured:
        speakers = list(speakers_of(root, population))
        voiceprints = {each.name: [made] for each in speakers if (made := _whole_voiceprint(model, each.enrol))}
        recordings = list(cached_recordings(speakers, ModelGroup.of_voiceprints(model, voiceprints)))
        heard = [each.measurements for each in recordings if each.measurements]
        attempts = np.repeat(range(len(recordings)), [len(each.measurements.get("seconds", ())) for each in recordings])
        return Measured(voiceprints, np.array([each.speaker for each in recordings]), attempts, stacked(heard))

    return cached(cache / f"{model.id.name} {population}.pickle", make)


def _measured_answers(root: Path, model: SpeakerModel, population: str, cache: Path) -> Measured:
    """An answer has one look, at the speech that carried its digits."""
    name, _, channel = population.partition(">")

    def make() -> Measured:
        voiceprints, recogniser = measured(root, model, name, cache).voiceprints, DigitRecogniser()
        scorer, speakers, heard = ModelGroup.of_voiceprints(model, voiceprints).scorer, [], []
        for speaker, code, samples in strings_of(root, name, find_speakers(root / name)):
            for extra in range(3 if channel else 1):  # another length draws another noise
                room_tone = np.random.default_rng(0).normal(
                    0, samples.std() / 200, len(samples) + 2 * SAMPLE_RATE + extra
                )
                padded = np.pad(samples, (SAMPLE_RATE, SAMPLE_RATE + extra)) + room_tone.astype(np.float32)
                speech = scored_speech(recogniser, code, through(channel, padded, root))
                if speech and speech.speech_seconds >= model.least_speech:
                    speakers.append(speaker)
                    heard.append(scorer.begin()(speech))
        return Measured(voiceprints, np.array(speakers), np.arange(len(heard)), stacked(heard))

    return cached(cache / f"{model.id.name} answers of {population}.pickle", make)


def stacked(looks: Sequence[Measurements]) -> Measurements:
    return {name: np.concatenate([each[name] for each in looks]) for name in looks[0]}


def background(root: Path, model: SpeakerModel, channel: str, cache: Path) -> Vectors:
    """A unit vector for each speaker. Through a channel, a third of the Speech Commands speakers will do."""

    def make() -> Vectors:
        vectors, scorer = [], None
        for index, path in enumerate(sorted(root.glob("background/*.flac"))):
            if channel and path.name.startswith("commands") and (index + zlib.crc32(channel.encode())) % 3:
                continue
            samples = through(channel, read_file(path)[: 5 * SAMPLE_RATE], root)
            talk = Utterance(block for part in utterances_in(samples) if part.is_talk for block in part.blocks)
            if talk.speech_seconds >= 1.2:
                # A scorer needs a codebook, though the vector does not depend on it.
                scorer = scorer or model.scorer(model.codebooks([model.voiceprint([talk])]))
                vectors.append(scorer.begin()(talk)["vector"][0])
        return unit(np.array(vectors))

    return cached(cache / f"{model.id.name} background+{channel}.pickle", make)
