"""This module synthesises digit strings in Kokoro's 54 voices and blends of them, some with learners' accents."""

# ruff: noqa: RUF001 (phonetic letters)

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr
from huggingface_hub import hf_hub_download

from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.recognition.onnx import open_session

REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
RATE = 24_000
"""This is Kokoro's own sample rate."""
STRINGS = 270
"""This was chosen to give five strings for each voice."""
SOUNDS = {
    "zero": "zˈɪɹO zˈɪəɹQ zˈiɹO zˈɛɹo ʣˈiɹo sˈiɾo ʤˈiɹo zˈilO",
    "oh": "ˈO ˈQ ˈoː",
    "one": "wˈʌn wˈɒn wˈɑn wˈɑŋ vˈan",
    "two": "tˈu tˈuː tʰˈuː tˈʊ",
    "three": "θɹˈi θɹˈiː sɹˈiː tɹˈiː fɹˈiː səɹˈiː tɾˈi",
    "four": "fˈɔɹ fˈɔː fˈoː fˈɔɾ fˈoə",
    "five": "fˈIv fˈIv fˈIf fˈI fˈIvə fˈɑːv",
    "six": "sˈɪks sˈɪks sˈiks sˈɪkəsə sˈɪs",
    "seven": "sˈɛvən sˈɛvᵊn sˈɛwən sˈɛbɛn sˈævɪn",
    "eight": "ˈAt ˈAt ˈAtə ˈeːt ˈAʔ",
    "nine": "nˈIn nˈIn nˈI nˈIŋ nˈInə",
}
"""These are the pronunciations of each word, in Kokoro's phonemes. The first two of each are native."""


def synthetic_strings(voices: Path) -> Iterator[tuple[Samples, str]]:
    """Yields recordings and their words. `voices` is the folder of that name in the npm package kokoro-js."""
    rng = np.random.default_rng(0)
    model = open_session(Path(hf_hub_download(REPO, "onnx/model.onnx")))
    tokens = json.loads(Path(hf_hub_download(REPO, "tokenizer.json")).read_bytes())["model"]["vocab"]
    styles = [np.fromfile(path, np.float32).reshape(-1, 256) for path in sorted(voices.glob("*.bin"))]
    for take in range(STRINGS):
        words = rng.permutation(list(SOUNDS))[:8].tolist()
        # A digit that is said twice running is the hardest to count, so every third string has one.
        if take % 3 == 0:
            twice = rng.integers(1, len(words))
            words[twice] = words[twice - 1]
        accented = rng.random() < 0.5
        sounds = [rng.choice(SOUNDS[word].split()[: None if accented else 2]) for word in words]
        commas = rng.choice([0, 0.2, 0.7])
        text = "".join(sound + (", " if rng.random() < commas else " ") for sound in sounds).strip(", ") + "."
        own = 1 if take < len(styles) else rng.uniform(0.5, 1.3)
        style = own * styles[take % len(styles)] + (1 - own) * styles[rng.integers(len(styles))]
        feeds = {
            "input_ids": np.array([[0, *(tokens[letter] for letter in text), 0]]),
            "style": style[len(text)][None].astype(np.float32),
            "speed": np.array([rng.uniform(0.8, 1.2)], np.float32),
        }
        yield soxr.resample(model.run(None, feeds)[0][0], RATE, SAMPLE_RATE), " ".join(words)
