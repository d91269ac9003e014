"""Takes a front end's measures of each population once, for `calibrate`. Empty the cache when a front end changes."""

import contextlib
import pickle
import zlib
from dataclasses import dataclass

import numpy as np

from fitting.populations import speakers_of, through
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE
from voicegate.audio.utterance import Utterance, utterances_in
from voicegate.errors import EnrolmentError
from voicegate.gate.enrolment import Enrolment
from voicegate.recognition.voice.codebook import unit
from voicegate.recognition.voice.roster import Roster
from voicegate.tools.evaluation.trials import replays_of


@dataclass
class Measured:
    prints: dict
    speakers: np.ndarray
    """Of each attempt."""
    attempts: np.ndarray
    """Of each look that could accept."""
    measures: dict


def _cached(cache, frontend, name, make):
    path = cache / f"{frontend.identity.frontend} {name}.pickle"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def _whole(frontend, recordings):
    """With nothing left out as another voice, which is how the oldest stores were made."""
    enrolment = Enrolment()
    for samples in recordings:
        enrolment.add_recording([samples])
    with contextlib.suppress(EnrolmentError):
        return frontend.voiceprint(enrolment.utterances())


def measured(root, frontend, population, cache):
    def make():
        speakers = list(speakers_of(root, population))
        prints = {each.name: [voiceprint] for each in speakers if (voiceprint := _whole(frontend, each.enrol))}
        takes = list(replays_of(speakers, Roster(frontend, prints)))
        heard = [take.measures for take in takes if take.measures]
        measures = {name: np.concatenate([each[name] for each in heard]) for name in heard[0]}
        attempts = np.repeat(range(len(takes)), [len(take.measures.get("seconds", ())) for take in takes])
        return Measured(prints, np.array([take.speaker for take in takes]), attempts, measures)

    return _cached(cache, frontend, population, make)


def background(root, frontend, channel, cache):
    """A unit vector for each speaker. Through a channel, a third of the Speech Commands speakers will do."""

    def make():
        vectors, voices = [], None
        for index, path in enumerate(sorted(root.glob("background/*.flac"))):
            if channel and path.name.startswith("commands") and (index + zlib.crc32(channel.encode())) % 3:
                continue
            samples = through(channel, read_file(path)[: 5 * SAMPLE_RATE], root)
            talk = Utterance(block for part in utterances_in(samples) if part.is_talk for block in part.blocks)
            if talk.speech_seconds >= 1.2:
                voices = voices or frontend.prepare([[frontend.voiceprint([talk])]], [None])
                vectors.append(voices.begin()(talk)["vector"][0])
        return unit(np.array(vectors))

    return _cached(cache, frontend, f"background+{channel}", make)
