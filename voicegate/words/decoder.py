"""Reads digits from encoder frames by beam search. It is never told the code, so it cannot lean towards it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from voicegate.audio.units import Vectors
from voicegate.models.onnx import open_session
from voicegate.words.vocabulary import Vocabulary

START_TOKEN = 1
END_TOKEN = 2
BEAM_SIZE = 4
BEAM_DEPTH = 6.0
"""Paths this far below the best log probability are dropped."""
MAX_SEPARATORS_IN_A_ROW = 2
MAX_STEPS = 40
"""Room for twelve digits spelt at their longest, as in " 1, 2, 3"."""


class _Path(NamedTuple):
    log_probability: float
    digits: str
    separators_in_a_row: int
    last_token: int
    parent: int


class DigitDecoder:
    def __init__(self, path: Path, vocabulary: Vocabulary) -> None:
        self._session = open_session(path)
        self._vocabulary = vocabulary
        self._empty_cache = {
            feed.name: np.zeros((1, feed.shape[1], 0, feed.shape[3]), np.float32)
            for feed in self._session.get_inputs()
            if feed.name.startswith("past_key_values")
        }

    def read(self, frames: Vectors, floor: float) -> dict[str, float]:
        """The likely digit strings and their log probabilities, summed over spellings such as "4" and "four".

        Probabilities are shares of the whole vocabulary, so other words leave every string unlikely.
        The search gives up on paths below `floor`.
        """
        readings: dict[str, float] = {}
        paths = [_Path(0.0, "", 0, START_TOKEN, 0)]
        cache = dict(self._empty_cache)
        for step in range(MAX_STEPS):
            feeds = {
                "input_ids": np.array([[path.last_token] for path in paths], np.int64),
                "encoder_hidden_states": frames[None],
                "use_cache_branch": np.array([step > 0]),
            }
            logits, *new_cache = self._session.run(None, feeds | cache)
            next_token = logits[:, -1] - logits[:, -1].max(axis=1, keepdims=True)
            next_token -= np.log(np.exp(next_token).sum(axis=1, keepdims=True))

            for path, end in zip(paths, next_token[:, END_TOKEN], strict=True):
                # The model often favours an empty transcript, even for clear speech.
                if path.digits and not self._vocabulary.is_mid_word(path.last_token):
                    so_far = readings.get(path.digits, -np.inf)
                    readings[path.digits] = float(np.logaddexp(so_far, path.log_probability + end))

            paths = self._best_extensions(paths, next_token)
            best = max([paths[0].log_probability, *readings.values()])
            paths = [path for path in paths if path.log_probability > max(best - BEAM_DEPTH, floor)]
            if not paths:
                break
            for name, tensor in zip(self._empty_cache, new_cache, strict=True):
                if ".decoder." in name:
                    cache[name] = tensor[[path.parent for path in paths]]
                elif step == 0:  # the audio's keys and values are computed once and shared by all paths
                    cache[name] = tensor
        return readings

    def _best_extensions(self, paths: list[_Path], next_token: Vectors) -> list[_Path]:
        extensions = [
            _Path(
                path.log_probability + float(next_token[parent, token]),
                path.digits + digit,
                0 if digit else path.separators_in_a_row + 1,
                token,
                parent,
            )
            for parent, path in enumerate(paths)
            for token, digit in self._vocabulary.after(path.last_token).items()
            if digit or path.separators_in_a_row < MAX_SEPARATORS_IN_A_ROW
        ]
        return sorted(extensions, reverse=True)[:BEAM_SIZE]
