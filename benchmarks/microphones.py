"""`office` again, enrolled and tried through one poor microphone. Whatever it does to all voices makes them alike."""

import io

import numpy as np
import soundfile
import soxr

from benchmarks.rooms import add_noise
from voicegate.audio.files import read_file
from voicegate.audio.units import SAMPLE_RATE
from voicegate.evaluation.corpus import find_speakers
from voicegate.evaluation.replay import Take
from voicegate.voice.enrolment import Enrolment
from voicegate.voice.frontend import Roster


def filtered(samples, hertz, decibels):
    spectrum = np.fft.rfft(samples)
    gain = np.interp(np.linspace(0, SAMPLE_RATE / 2, len(spectrum)), hertz, decibels)
    return np.fft.irfft(spectrum * 10 ** (gain / 20), len(samples)).astype(np.float32)


def compress(samples):
    """Through MP3 at a low bit rate."""
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, SAMPLE_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.88)
    encoded.seek(0)
    return soundfile.read(encoded, dtype="float32")[0]


def hissing(samples):
    rng = np.random.default_rng(len(samples))
    return add_noise(samples, rng.standard_normal(len(samples), np.float32), 15, rng)


MICROPHONES = {
    "sampled at 8 kHz": lambda samples: soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE),
    "400 Hz to 4.5 kHz": lambda samples: filtered(samples, [0, 200, 450, 4200, 6000, 8000], [-50, -24, 0, 0, -22, -60]),
    "peaks and dips of 12 dB": lambda samples: filtered(
        samples, [0, 300, 900, 2000, 3500, 6000], [-6, 6, -12, 12, -12, 6]
    ),
    "low-rate MP3": compress,
    "hiss at 15 dB": hissing,
}


def office_through(root, frontend, microphone):
    """Gives the names and the takes."""
    speakers, prints = find_speakers(root / "office"), {}
    for speaker in speakers:
        enrolment = Enrolment()
        for path in speaker.enrol:
            enrolment.add_recording([microphone(read_file(path))])
        prints[speaker.name] = [frontend.voiceprint(enrolment.utterances(least=4))]
    roster = Roster(frontend, prints)
    return roster.names, [
        Take(each.name, microphone(read_file(path)), roster) for each in speakers for path in each.tests
    ]
