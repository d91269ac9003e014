"""This module synthesises the ten digits that the visitor says in the guest.

Each digit is a clip of its own, because the codes are random. The gate's own prompts cannot serve, because it ignores
their voice.
"""

from pathlib import Path

import numpy as np
import soundfile

from fitting.synthesise_audio import DEMO_LEVEL, DIGIT_NAMES, MOST_TAKES, load_voice, speak
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.audio.utterance import blocks_of
from voicegate.recognition.digits.english.reader import DigitRecogniser


def _in_a_row(words: list[Samples]) -> Samples:
    """Joins words with short pauses, and adds a faint hiss as a microphone would."""
    row = np.pad(np.concatenate([np.pad(word, (0, 1200)) for word in words]), 8000)
    return (row + np.random.default_rng(0).normal(0, 1.4e-4, len(row))).astype(np.float32)


def _clear_digits() -> list[Samples]:
    """Returns a take of each digit that the recogniser can read. Piper often garbles a lone word, so it retries."""
    voice, recogniser, digits = load_voice("ben"), DigitRecogniser(), []
    for digit, name in enumerate(DIGIT_NAMES):
        for _ in range(MOST_TAKES):
            take, reader = speak(voice, f"{name}.", DEMO_LEVEL), recogniser.begin(3)
            row = _in_a_row([take] * 3)
            *_, heard = (reader.push(block) for block in blocks_of(row))
            if len(take) < 0.65 * SAMPLE_RATE and heard.digits == str(digit) * 3:
                digits.append(take)
                break
        else:
            raise SystemExit(f'No clear take of "{name}" in {MOST_TAKES}; run this again.')
    return digits


def write_speech(folder: Path) -> None:
    """Writes the digits into a folder as 0.raw to 9.raw, in 16-bit PCM."""
    for digit, samples in enumerate(_clear_digits()):
        soundfile.write(folder / f"{digit}.raw", samples, SAMPLE_RATE, "PCM_16")
