"""This script makes the German, Spanish and French prompts with Kokoro, from the texts in the catalogues.

    python -m fitting.synthesise_prompts VOICES

`VOICES` is the folder of that name in the npm package kokoro-js. Kokoro has no German voice, so an Italian one reads
German phonemes. Listen to the result, or have a recogniser transcribe it, since a lone word can come out garbled.
"""

import json
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper.phonemize_espeak import EspeakPhonemizer

from fitting.digits.synthetic import RATE, REPO
from voicegate.audio.units import SAMPLE_RATE, Samples
from voicegate.daemon.prompts import PHRASES, PROMPTS
from voicegate.daemon.recorded_prompts import as_clip
from voicegate.recognition.onnx import open_session
from voicegate.system.language import translation

VOICES = {"de": "if_sara", "es": "ef_dora", "fr": "ff_siwis"}
NEAREST_PHONEMES = str.maketrans({"ʏ": "y", "-": None})  # noqa: RUF001 (phonetic letters)
"""Kokoro lacks these signs of espeak's."""


class Kokoro:
    """This is the synthesiser, with one voice and its language."""

    def __init__(self, voice: Path, language: str) -> None:
        self._model = open_session(Path(hf_hub_download(REPO, "onnx/model.onnx")))
        self._tokens = json.loads(Path(hf_hub_download(REPO, "tokenizer.json")).read_bytes())["model"]["vocab"]
        self._styles, self._language = np.fromfile(voice, np.float32).reshape(-1, 256), language

    def say(self, text: str) -> Samples:
        sentences = EspeakPhonemizer().phonemize(self._language, text.rstrip(":.\N{NO-BREAK SPACE}") + ".")
        phonemes = " ".join("".join(each) for each in sentences).translate(NEAREST_PHONEMES)
        tokens = [self._tokens[sign] for sign in phonemes if sign in self._tokens]
        feeds = {"input_ids": [[0, *tokens, 0]], "style": self._styles[len(tokens)][None], "speed": np.ones(1, "f4")}
        return soxr.resample(self._model.run(None, feeds)[0][0], RATE, SAMPLE_RATE)


def main(voices: Path) -> None:
    for language, voice in VOICES.items():
        kokoro, folder = Kokoro(voices / f"{voice}.bin", language), PROMPTS / language
        folder.mkdir(exist_ok=True)
        for name, text in PHRASES.items():
            clip = as_clip(name, kokoro.say(translation(language).gettext(text)))
            soundfile.write(folder / f"{name}.ogg", clip, SAMPLE_RATE, subtype="VORBIS", compression_level=0.6)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
