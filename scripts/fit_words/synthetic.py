"""Digit strings in audiobook voices. Without them the classifier takes a clean, wide band for other speech."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np
import soxr
from huggingface_hub import hf_hub_download

from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.words.vocabulary import DIGIT_NAMES

VOICE_REPO = "rhasspy/piper-voices"
VOICES = (
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "en/en_US/john/medium/en_US-john-medium.onnx",
    "en/en_GB/cori/high/en_GB-cori-high.onnx",
)
STRINGS_PER_VOICE = 12


def synthetic_strings() -> Iterator[tuple[Samples, str]]:
    """Recordings and their words."""
    piper = import_module("piper")
    rng = np.random.default_rng(0)
    repeatable = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    for path in VOICES:
        voice = piper.PiperVoice.load(hf_hub_download(VOICE_REPO, path), hf_hub_download(VOICE_REPO, path + ".json"))
        for take in range(STRINGS_PER_VOICE):
            words = rng.permutation([*DIGIT_NAMES, "oh"])[:7].tolist()
            text = (" ", ", ", ". ")[take % 3].join(words) + "."
            audio = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text, repeatable)])
            yield soxr.resample(audio, voice.config.sample_rate, SAMPLE_RATE), " ".join(words)
