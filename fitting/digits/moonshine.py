"""This module fetches Moonshine tiny (Useful Sensors, MIT licence), whose weights the fit starts from, and runs it."""

import json
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from voicegate.audio.units import Samples
from voicegate.recognition.onnx import open_session

REPO = "onnx-community/moonshine-tiny-ONNX"
REVISION = "a6da1241cd305dcd64eab1edbd615f2bb9aabb95"
ENCODER = "onnx/encoder_model.onnx"
START, END = 1, 2
"""These are the tokens that start and end a transcript in Moonshine's vocabulary."""

DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
DIGIT_OF_WORD = {name: str(digit) for digit, name in enumerate(DIGIT_NAMES)} | {"oh": "0", "o": "0"}


def fetch(name: str) -> Path:
    return Path(hf_hub_download(REPO, name, revision=REVISION))


class Transcriber:
    """A transcriber runs the whole of Moonshine, with greedy decoding."""

    def __init__(self) -> None:
        self._encoder = open_session(fetch(ENCODER))
        self._decoder = open_session(fetch("onnx/decoder_model_merged.onnx"))
        vocabulary = json.loads(fetch("tokenizer.json").read_bytes())["model"]["vocab"]
        self._pieces = {token: piece for piece, token in vocabulary.items() if not piece.startswith("<")}

    def words(self, samples: Samples) -> list[str]:
        """Returns the words in lower case. Each numeral becomes the name of its digit."""
        levelled = (samples * 0.05 / samples.std()).astype(np.float32)
        frames = self._encoder.run(None, {"input_values": levelled[None]})[0]
        cache = {
            feed.name: np.zeros((1, feed.shape[1], 0, feed.shape[3]), np.float32)
            for feed in self._decoder.get_inputs()
            if feed.name.startswith("past_key_values")
        }
        token, text = START, ""
        for step in range(4 + frames.shape[1] // 6):
            feeds = {"input_ids": [[token]], "encoder_hidden_states": frames, "use_cache_branch": [step > 0]}
            logits, *tensors = self._decoder.run(None, {name: np.asarray(feeds[name]) for name in feeds} | cache)
            if not step:
                # Moonshine often favours an empty transcript, even for clear speech, so that is ruled out.
                logits[0, -1, END] = -np.inf
            if (token := int(logits[0, -1].argmax())) == END:
                break
            text += self._pieces.get(token, "")
            cache |= {name: new for name, new in zip(cache, tensors, strict=True) if ".decoder." in name or not step}
        return [DIGIT_NAMES[int(word)] if word.isdigit() else word for word in re.findall(r"\d|[a-z']+", text.lower())]
