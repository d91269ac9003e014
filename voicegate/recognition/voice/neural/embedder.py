"""Speaker embeddings from an ONNX model that takes Kaldi filter banks."""

from collections.abc import Sequence
from pathlib import Path

import kaldi_native_fbank
import numpy as np

from voicegate.audio.units import SAMPLE_RATE, Samples, Vectors
from voicegate.audio.utterance import Block
from voicegate.errors import ModelError
from voicegate.recognition.onnx import open_session
from voicegate.recognition.voice.codebook import unit

BANDS = 80
_CONTEXT_BLOCKS = 3
"""The model needs some of the room around the words to discount it. This is as much as an utterance's pre-roll."""


class FilterBanks:
    """The log mel filter banks of a growing piece of audio. No frame is computed twice."""

    def __init__(self) -> None:
        options = kaldi_native_fbank.FbankOptions()
        options.frame_opts.dither = 0
        options.mel_opts.num_bins = BANDS
        self._online = kaldi_native_fbank.OnlineFbank(options)
        self._rows: list[Vectors] = []

    def extend(self, samples: Samples) -> Vectors:
        """Returns every frame so far."""
        self._online.accept_waveform(SAMPLE_RATE, samples.tolist())
        self._rows += map(self._online.get_frame, range(len(self._rows), self._online.num_frames_ready))
        return np.array(self._rows, np.float32)


def near_speech(blocks: Sequence[Block], start: int = 0) -> list[int]:
    """The blocks from `start` on that are speech or close to it. Digital silence is no part of any room."""
    return [
        index
        for index in range(start, len(blocks))
        if any(block.speech for block in blocks[max(index - _CONTEXT_BLOCKS, 0) : index + _CONTEXT_BLOCKS + 1])
        and (blocks[index].speech or np.count_nonzero(blocks[index].samples) > len(blocks[index].samples) // 2)
    ]


class Embedder:
    """A speaker network. `probe` is its output on a fixed input, by which a `ModelId` recognises it."""

    def __init__(self, model: Path) -> None:
        self._session = open_session(model)
        self._input = self._session.get_inputs()[0].name
        time, band = np.ogrid[:100, :BANDS]
        try:
            self.probe = self._run(np.asarray(3 * np.sin(time / 7 + band / 5) * np.cos(time * band / 90), np.float32))
            usable = self.probe.ndim == 1 and np.isfinite(self.probe).all()
        except Exception:  # onnxruntime's errors share no narrower base
            usable = False
        if not usable:
            raise ModelError(f"{model} is no speaker model with input [batch, frames, {BANDS}]; correct [voice] model.")

    def embed(self, filter_banks: Vectors) -> Vectors:
        """The embedding, with a length of 1."""
        return unit(self.output(filter_banks))

    def output(self, filter_banks: Vectors) -> Vectors:
        """The embedding as the network gives it."""
        return self._run(filter_banks - filter_banks.mean(axis=0))

    def _run(self, features: Vectors) -> Vectors:
        return np.asarray(self._session.run(None, {self._input: features[None]})[0][0], np.float32)
